"""The engine's structs as protobuf messages and back, field by field under the same names."""

import math
from collections.abc import Sized
from functools import cache
from typing import Any, TypeVar, get_args

import numpy as np
from msgspec import Struct, structs
from numpy.typing import ArrayLike

from freespeed.motion.space import Array
from freespeed.service.wire import NUMBERS_AT_ONCE
from freespeed_client.v1 import recording_pb2 as pb

_Struct = TypeVar("_Struct", bound=Struct)

OMITTED: Array = np.empty(0)
"""Stands for input that cannot be kept. The engine refuses it, as it did the input."""
UNRECORDED = ("checked",)


def write(message: Any, value: Struct) -> None:
    """Put `value` into `message`. A struct inside it that has no field of its own is spread out."""
    message.SetInParent()
    for name, inner in _fields(type(value)):
        if (part := getattr(value, name)) is None:
            continue
        if isinstance(part, Struct):
            write(getattr(message, name, message), part)
        elif isinstance(field := getattr(message, name), pb.RecordedNumbers):
            _write_numbers(field, part)
        elif inner:
            for each in part:
                write(field.add(), each)
        elif isinstance(part, tuple):
            field.extend(part)
        else:
            setattr(message, name, part)


def read(kind: type[_Struct], message: Any) -> _Struct:
    """What `write` put into `message`."""
    values: dict[str, Any] = {}
    for name, inner in _fields(kind):
        field, part = message.DESCRIPTOR.fields_by_name.get(name), getattr(message, name, message)
        if field and field.has_presence and not message.HasField(name):
            values[name] = None
        elif inner and isinstance(part, Sized):
            values[name] = tuple(read(inner, each) for each in getattr(message, name))
        elif inner:
            values[name] = read(inner, part)
        elif isinstance(part, pb.RecordedNumbers):
            values[name] = read_numbers(part)
        else:
            values[name] = part if isinstance(part, int | float | str) else tuple(part)
    return kind(**values)


def numbers_of(numbers: ArrayLike, most: int) -> Any:
    """An array that nothing changes any more; OMITTED unless it is up to `most` real numbers."""
    try:
        array = np.asarray(numbers)
    except (TypeError, ValueError):
        return OMITTED
    if array.size > most or array.dtype.kind not in "biuf":
        return OMITTED
    return array.copy() if array.flags.writeable else array


def read_numbers(message: pb.RecordedNumbers) -> Array:
    """The array that was recorded."""
    if message.omitted or math.prod(message.shape) != len(message.values):
        return OMITTED
    return np.array(message.values[:], np.float64).reshape(message.shape[:])


def _write_numbers(message: pb.RecordedNumbers, array: Array) -> None:
    message.omitted = array is OMITTED
    message.shape.extend(array.shape)
    flat = array.ravel()
    # In pieces, between which another thread can take the interpreter.
    for start in range(0, flat.size, NUMBERS_AT_ONCE):
        message.values.extend(flat[start : start + NUMBERS_AT_ONCE].astype(np.float64).tolist())


@cache
def _fields(kind: type[Struct]) -> list[tuple[str, type[Struct] | None]]:
    """Each field's name, and its type if that is a struct or a tuple of them."""
    found = []
    for field in structs.fields(kind):
        choices = (field.type, *get_args(field.type))
        inner = [c for c in choices if isinstance(c, type(Struct))]
        if field.name not in UNRECORDED:
            found.append((field.name, inner[0] if inner else None))
    return found
