"""Actions and observations, to and from their messages."""

import math
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from freespeed_client.errors import RefusedError
from freespeed_client.v1 import speed_control_pb2 as pb

Observation = Mapping[str, Any]
"""A flat dictionary of strings and of anything that `numpy.asarray` makes numbers of."""

MAX_ENTRIES = 256
MAX_AXES = 8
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
    return np.atleast_2d(rows)


def write_observation(observation: Observation, message: pb.Observation) -> None:
    """Put `observation` into `message`."""
    message.SetInParent()
    for name, value in observation.items():
        if not isinstance(name, str):
            raise RefusedError("bad_request", f"observation key {name!r} is not a string")
        if isinstance(value, str):
            message.values[name].text = value
            continue
        try:
            array = np.asarray(value)
        except ValueError:
            array = np.asarray(None)
        if not _NUMERIC.fullmatch(array.dtype.str):
            raise RefusedError(
                "bad_request",
                f"observation {name!r} is neither a string nor an array of numbers; "
                "nested dictionaries must be flattened",
            )
        tensor = message.values[name].tensor
        tensor.dtype, tensor.data = array.dtype.str, array.tobytes()
        tensor.shape.extend(array.shape)


def read_observation(message: pb.Observation) -> dict[str, Any]:
    """The strings and writable arrays in `message`."""
    if len(message.values) > MAX_ENTRIES:
        raise RefusedError("too_large", f"an observation may have {MAX_ENTRIES} entries")
    return {
        name: value.text if value.HasField("text") else _read_tensor(name, value.tensor)
        for name, value in message.values.items()
    }


def _read_tensor(name: str, tensor: pb.Tensor) -> NDArray[Any]:
    where = f"observation {name!r:.80}"
    if not _NUMERIC.fullmatch(tensor.dtype):
        raise RefusedError("bad_request", f"{where} has the type {tensor.dtype!r:.20}, not numbers")
    if len(tensor.shape) > MAX_AXES:
        raise RefusedError("too_large", f"{where} has more than {MAX_AXES} axes")
    dtype, shape, data = np.dtype(tensor.dtype), tuple(tensor.shape), bytearray(tensor.data)
    if math.prod(shape) * dtype.itemsize != len(data) or math.prod(filter(None, shape)) >> 32:
        raise RefusedError("bad_request", f"{where} has {len(data)} bytes for the shape {shape}")
    return np.frombuffer(data, dtype).reshape(shape)
