"""GR00T's messages. N1.5 and N1.6 hold arrays as .npy files, and N1.7 as msgpack-numpy does."""

import io
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from freespeed.adapters.packing import pack, unpack
from freespeed.adapters.wire import Record, malformed, read_array


def encode(message: object, *, as_npy: bool) -> bytes:
    return pack(message, _npy_record if as_npy else _raw_record)


def decode(payload: bytes) -> Any:
    """Decode a message of any version."""
    return unpack(payload, _revive)


def _npy_record(array: NDArray[Any]) -> Record:
    file = io.BytesIO()
    np.save(file, array, allow_pickle=False)
    return {"__ndarray_class__": True, "as_npy": file.getvalue()}


def _raw_record(array: NDArray[Any]) -> Record:
    return {
        b"nd": True,
        b"type": array.dtype.str,
        b"kind": b"",
        b"shape": array.shape,
        b"data": array.tobytes(),
    }


def _revive(record: Record) -> Any:
    if "__ndarray_class__" in record:
        return _read_npy(record["as_npy"])
    if b"nd" in record:
        if record.get(b"kind"):
            raise malformed("refused an object or structured array")
        return read_array(
            record[b"data"], record[b"type"], record[b"shape"] if record[b"nd"] else ()
        )
    return record


def _read_npy(data: bytes) -> NDArray[Any]:
    """Unlike `np.load`, this allocates nothing on the header's word."""
    if not isinstance(data, bytes):
        raise malformed("an .npy array must be bytes")
    file = io.BytesIO(data)
    if npy.read_magic(file) != (1, 0):
        raise malformed("refused an .npy version that plain numbers never need")
    shape, fortran_order, dtype = npy.read_array_header_1_0(file)
    if fortran_order:
        return read_array(file.read(), dtype.str, shape[::-1]).T
    return read_array(file.read(), dtype.str, shape)
