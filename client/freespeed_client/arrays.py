"""Actions and observations, to and from their messages."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from google.protobuf.wrappers_pb2 import BytesValue
from numpy.typing import ArrayLike, NDArray

from freespeed_client.connection import MAX_MESSAGE_BYTES
from freespeed_client.errors import RefusedError
from freespeed_client.v1 import speed_control_pb2 as pb

Observation = Mapping[str, Any]
"""A flat dictionary of strings and of anything that `numpy.asarray` makes numbers of."""

MAX_ENTRIES = 256
MAX_AXES = 8
# The rest of a message is for the names, the shapes and the measured state.
MAX_OBSERVATION_BYTES = MAX_MESSAGE_BYTES - (1 << 20)
MAX_NAME_LENGTH = 256
_NUMERIC = re.compile(r"\|b1|\|[iu]1|[<>][iuf][248]")


def to_rows(actions: ArrayLike, what: str = "a chunk") -> NDArray[np.float64]:
    """`actions` as rows. One row may stand alone, and a leading batch axis of 1 is dropped."""
    try:
        rows = np.asarray(actions).astype(np.float64, casting="same_kind", copy=False)
    except (TypeError, ValueError):
        raise RefusedError(
            "wrong_shape", f"{what} must be rows of real numbers, all of one length"
        ) from None
    if rows.ndim == 3 and len(rows) == 1:
        rows = rows[0]
    if rows.ndim not in (1, 2):
        raise RefusedError(
            "wrong_shape", f"{what} must have the shape (rows, columns), not {rows.shape}"
        )
    return rows if rows.ndim == 2 else rows[None]


def write_actions(
    rows: NDArray[np.float64], request: pb.SubmitChunkRequest | pb.StreamChunksRequest
) -> None:
    """Put `rows` into `request`, without making a Python number of each."""
    if rows.size:
        # On the wire, packed doubles are a field of bytes. Only its tag, the first byte, differs.
        packed = BytesValue(value=rows.astype("<f8", copy=False).tobytes()).SerializeToString()
        tag = request.ACTIONS_FIELD_NUMBER << 3 | packed[0] & 7
        request.MergeFromString(bytes([tag]) + memoryview(packed)[1:])
    request.width = rows.shape[1]


def write_observation(observation: Observation, message: pb.Observation) -> None:
    """Put `observation` into `message`, or raise RefusedError."""
    if not isinstance(observation, Mapping):
        raise RefusedError("bad_request", "an observation must be a dictionary")
    message.SetInParent()
    _check_entries(len(observation))
    size = 0
    for name, value in observation.items():
        if not isinstance(name, str):
            raise RefusedError("bad_request", f"observation key {name!r:.80} is not a string")
        _check_name(name)
        entry = value if isinstance(value, str) else _to_array(name, value)
        size += len(entry.encode(errors="replace")) if isinstance(entry, str) else entry.nbytes
        if size > MAX_OBSERVATION_BYTES:
            raise RefusedError(
                "too_large", f"an observation may hold {MAX_OBSERVATION_BYTES >> 20} MiB"
            )
        if isinstance(entry, str):
            message.values[name].text = entry
        else:
            tensor = message.values[name].tensor
            tensor.dtype, tensor.data = entry.dtype.str, entry.tobytes()
            tensor.shape.extend(entry.shape)


def check_observation(message: pb.Observation) -> None:
    """Raise RefusedError unless `read_observation` can read `message`."""
    _check_entries(len(message.values))
    for name, value in message.values.items():
        _check_name(name)
        if not value.HasField("text"):
            tensor = value.tensor
            _check_tensor(name, tensor.dtype, tensor.shape, len(tensor.data))


def read_observation(message: pb.Observation) -> dict[str, Any]:
    """The strings and writable arrays in `message`, or a RefusedError."""
    _check_entries(len(message.values))
    return {
        name: value.text if value.HasField("text") else _read_tensor(name, value.tensor)
        for name, value in message.values.items()
    }


def _to_array(name: str, value: Any) -> NDArray[Any]:
    try:
        array = np.asarray(value)
    except (TypeError, ValueError):
        array = np.asarray(None)
    if not _NUMERIC.fullmatch(array.dtype.str):
        raise RefusedError(
            "bad_request",
            f"observation {name!r:.80} is neither a string nor an array of numbers; "
            "nested dictionaries must be flattened",
        )
    _check_tensor(name, array.dtype.str, array.shape, array.nbytes)
    return array


def _read_tensor(name: str, tensor: pb.Tensor) -> NDArray[Any]:
    data = bytearray(tensor.data)
    _check_tensor(name, tensor.dtype, tensor.shape, len(data))
    return np.frombuffer(data, tensor.dtype).reshape(tuple(tensor.shape))


def _check_entries(count: int) -> None:
    if count > MAX_ENTRIES:
        raise RefusedError(
            "too_large", f"the observation has {count} entries; the limit is {MAX_ENTRIES}"
        )


def _check_name(name: str) -> None:
    if len(name) > MAX_NAME_LENGTH:
        raise RefusedError(
            "too_large", f"an observation's key may have {MAX_NAME_LENGTH} characters"
        )


def _check_tensor(name: str, dtype: str, shape: Sequence[int], size: int) -> None:
    if not _NUMERIC.fullmatch(dtype):
        reason, flaw = "bad_request", f"the type {dtype[:20]!r}, not numbers"
    elif len(shape) > MAX_AXES:
        reason, flaw = "too_large", f"more than {MAX_AXES} axes"
    elif math.prod(shape) * int(dtype[2]) != size or math.prod(filter(None, shape)) >> 32:
        reason, flaw = "bad_request", f"{size} bytes for the shape {tuple(shape)}"
    else:
        return
    raise RefusedError(reason, f"observation {name!r:.80} has {flaw}")
