"""Bounded msgpack, which most of the protocols fill with their own array records."""

from collections.abc import Callable, Sized
from typing import Any, NoReturn

import msgpack
import numpy as np
from numpy.typing import NDArray

from freespeed.adapters.base import failing_as
from freespeed.adapters.wire import (
    Record,
    Reviver,
    check_size,
    decoding,
    malformed,
    numeric_dtype,
    revive,
)

MAX_LENGTH = 2**14
MAX_VALUES = 2**17


def pack(message: object, record: Callable[[NDArray[Any]], Record]) -> bytes:
    """Encode `message`, with each array as its `record`."""

    def convert(value: object) -> object:
        if not isinstance(value, np.ndarray | np.generic):
            raise TypeError(f"it holds a {type(value).__name__}")
        numeric_dtype(value.dtype.str)
        return record(value) if isinstance(value, np.ndarray) else value.item()

    with failing_as("malformed", "cannot encode the message", TypeError, ValueError, OverflowError):
        packed: bytes = msgpack.packb(message, default=convert)
    return packed


def unpack(payload: bytes, reviver: Reviver) -> Any:
    """Decode `payload`. Values are counted as they are parsed: one byte can cost sixty."""
    values = 0

    def count(container: Sized) -> Sized:
        nonlocal values
        values += len(container)
        if values > MAX_VALUES:
            raise malformed(f"the message has more than {MAX_VALUES} values outside its arrays")
        return container

    check_size(len(payload))
    counter = count if len(payload) > MAX_VALUES else None  # A value takes a byte at least.
    with decoding():
        message = msgpack.unpackb(
            payload,
            list_hook=counter,
            object_hook=counter,
            ext_hook=_refuse_extension,
            max_array_len=MAX_LENGTH,
            max_map_len=MAX_LENGTH,
            max_ext_len=0,
        )
        return revive(message, reviver)


def _refuse_extension(code: int, data: bytes) -> NoReturn:
    raise malformed(f"refused msgpack extension {code}")
