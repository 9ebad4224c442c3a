"""LeRobot 0.7's messages: an envelope of ids around a body."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, structs
from numpy.typing import NDArray

from freespeed.adapters.packing import pack, unpack
from freespeed.adapters.wire import Record, malformed, numeric_dtype, parse, read_array

SEGMENT = r"[A-Za-z0-9][A-Za-z0-9_.-]{0,127}"
"""A name that is safe inside a Zenoh key: no separator and no wildcard."""

_TYPE = "__lerobot_type__"
_Id = Annotated[str, Meta(pattern=rf"^({SEGMENT})?\Z")]


class Envelope(Struct, kw_only=True):
    version: Literal[1] = 1
    message_type: str
    instance_id: _Id
    session_id: _Id
    generation: int
    request_id: str
    body: dict[str, Any]


def encode(envelope: Envelope) -> bytes:
    return pack(structs.asdict(envelope), _tensor_record)


def decode(payload: bytes) -> Envelope:
    return parse(Envelope, unpack(payload, _revive), "the envelope")


def image_record(image: NDArray[Any]) -> Record:
    """An RGB image, which is sent raw so that the policy sees the camera's own pixels."""
    return {
        _TYPE: "rgb",
        "encoding": "raw",
        "channel_order": "RGB",
        "dtype": "uint8",
        "shape": image.shape,
        "data": image.tobytes(),
    }


def _tensor_record(array: NDArray[Any]) -> Record:
    return {
        _TYPE: "tensor",
        "endianness": "little",
        "dtype": array.dtype.name,
        "shape": array.shape,
        "data": array.astype(array.dtype.newbyteorder("<")).tobytes(),
    }


def _revive(record: Record) -> Any:
    if _TYPE not in record:
        return record
    if record[_TYPE] != "tensor" or record["endianness"] != "little":
        raise malformed("a reply's arrays must be little-endian tensors")
    dtype = numeric_dtype(record["dtype"]).newbyteorder("<")
    return read_array(record["data"], dtype.str, record["shape"])
