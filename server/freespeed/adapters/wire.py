"""Decoding that every protocol shares. Bad bytes raise `PolicyServerError` and nothing else."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from freespeed.adapters.base import PolicyServerError, failing_as

MAX_BYTES = 32 * 2**20
MAX_DEPTH = 16
MAX_AXES = 8

Record = dict[Any, Any]
Reviver = Callable[[Record], Any]
"""Returns the array that a map stands for, or else the same map."""

_Model = TypeVar("_Model", bound=msgspec.Struct)
_CONTAINERS = frozenset([dict, list])
_CODES = ["b1", "f2", "f4", "f8", *(kind + size for kind in "iu" for size in "1248")]
_NUMERIC = {
    name: np.dtype(name)
    for code in _CODES
    for name in (code, np.dtype(code).name, *(order + code for order in "<>|="))
}


def malformed(detail: str) -> PolicyServerError:
    return PolicyServerError("malformed", detail)


def decoding() -> AbstractContextManager[None]:
    """Parsers raise an open-ended set of exceptions on bad bytes; all mean the same here."""
    return failing_as("malformed", "cannot decode the message", Exception)


def check_size(size: int, limit: int = MAX_BYTES) -> None:
    if size > limit:
        raise malformed(f"the message is larger than {limit // 2**20} MiB")


def numeric_dtype(name: object) -> np.dtype[Any]:
    """Object arrays travel as pickles, so numpy sees no name but those of plain numbers."""
    if not isinstance(name, str) or name not in _NUMERIC:
        raise malformed(f"refused an array of type {name}: only booleans and real numbers are read")
    return _NUMERIC[name]


def read_array(data: object, dtype: object, shape: object) -> NDArray[Any]:
    """A read-only view of C-order bytes, which must be exactly as many as `shape` needs."""
    item = numeric_dtype(dtype)
    if (
        not isinstance(shape, list | tuple)
        or len(shape) > MAX_AXES
        or not all(type(length) is int and length >= 0 for length in shape)
    ):
        raise malformed(f"an array's shape must be at most {MAX_AXES} lengths")
    size = math.prod(shape) * item.itemsize
    if not isinstance(data, bytes) or len(data) != size:
        raise malformed(f"an array of {item} and shape {tuple(shape)} must have {size} bytes")
    return np.frombuffer(data, item).reshape(shape)


def revive(value: Any, reviver: Reviver, depth: int = 0) -> Any:
    """Replace the array records in a parsed message by arrays, in place."""
    kind = type(value)
    if kind not in _CONTAINERS:
        return value
    if value and depth >= MAX_DEPTH:
        raise malformed(f"the message is nested more than {MAX_DEPTH} deep")
    for key, item in value.items() if kind is dict else enumerate(value):
        if type(item) in _CONTAINERS:
            value[key] = revive(item, reviver, depth + 1)
    return reviver(value) if kind is dict else value


def parse(model: type[_Model], value: object, what: str) -> _Model:
    """Check a decoded message against `model`."""
    with failing_as("malformed", f"{what} is not as expected", msgspec.ValidationError):
        return msgspec.convert(value, model)
