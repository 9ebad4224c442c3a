"""openpi's messages, in both directions: a server can use this as well as a client."""

from collections.abc import Mapping
from typing import Any

from numpy.typing import NDArray

from freespeed.adapters.packing import pack, unpack
from freespeed.adapters.wire import Record, malformed, numeric_dtype, read_array


class Verbatim(dict[str, Any]):
    """An observation that still says just what `frame` does, which can be sent on as it is."""

    frame: bytes


def encode(message: Mapping[str, object]) -> bytes:
    """Encode metadata, an observation or a reply."""
    return pack(dict(message), _record)


def decode(payload: bytes) -> dict[str, Any]:
    """Decode one binary frame. Arrays are read-only, and numpy scalars become plain numbers."""
    message = unpack(payload, _revive)
    if not isinstance(message, dict) or not all(isinstance(key, str) for key in message):
        raise malformed("the message is not a map with string keys")
    return message


def _record(array: NDArray[Any]) -> Record:
    return {
        b"__ndarray__": True,
        b"data": array.ravel().data,  # A view, if the array is in C order already.
        b"dtype": array.dtype.str,
        b"shape": array.shape,
    }


def _revive(record: Record) -> Any:
    if b"__ndarray__" in record:
        return read_array(record[b"data"], record[b"dtype"], record[b"shape"])
    if b"__npgeneric__" in record:
        numeric_dtype(record[b"dtype"])
        return record[b"data"]
    return record
