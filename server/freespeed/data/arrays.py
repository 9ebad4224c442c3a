"""NumPy's .npy and .npz. Nothing in them is ever unpickled."""

import math
import zipfile
import zlib
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from numpy.lib import format as npy

from freespeed.data.store import DataError, Field, Part, Store, as_columns, check_size
from freespeed.motion.space import Array

_RATES = ("fps", "hz")
ENDS = "episode_ends"
_BROKEN = (TypeError, ValueError, EOFError, NotImplementedError, zipfile.BadZipFile, zlib.error)


def open_npy(path: Path) -> Store:
    """One array: rows, or logged chunks of rows."""
    check_size("it", path.stat().st_size)
    try:
        rows = np.atleast_2d(npy.open_memmap(path, "r").astype(np.float64, casting="same_kind"))
    except _BROKEN as error:
        raise DataError(f"it is not a .npy file of plain numbers ({error})") from None
    return Store({"actions": Field(rows.shape[-1])}, [Part(lambda _: {"actions": rows})])


def open_npz(path: Path) -> Store:
    """Arrays by name."""
    return of_arrays(_shapes(path), partial(_load, path))


def of_arrays(shapes: Mapping[str, tuple[int, ...]], array: Callable[[str], Array]) -> Store:
    """Arrays of those shapes. `episode_ends` parts the episodes, as in Diffusion Policy's data."""

    def load(key: str) -> Array:
        check_size(key, 8 * math.prod(shapes[key]))
        return array(key)

    def read(keys: Sequence[str]) -> Mapping[str, Array]:
        found = {key: load(key) for key in keys if key in shapes}
        if ENDS in shapes and "episode" in keys:
            lengths = np.diff(load(ENDS).ravel(), prepend=0)
            if not (lengths >= 0).all() or lengths.sum() != len(found[keys[0]]):
                raise DataError(f"{ENDS} does not rise to the {len(found[keys[0]])} rows")
            found["episode"] = as_columns(np.repeat(range(len(lengths)), lengths.astype(int)))
        return found

    fields = {
        key: Field(shape[-1] if len(shape) > 1 else 1)
        for key, shape in shapes.items()
        if 1 <= len(shape) <= 3 and key not in (ENDS, *_RATES)
    }
    rates = [load(key).item() for key in _RATES if shapes.get(key) in ((), (1,))]
    episodes = {"episode": Field()} if ENDS in shapes else {}
    return Store(fields | episodes, [Part(read)], rates[0] if rates else None)


def _load(path: Path, key: str) -> Array:
    try:
        with np.load(path, allow_pickle=False) as arrays:
            return as_columns(arrays[key])
    except _BROKEN as error:
        raise DataError(f"{key} cannot be read ({error})") from None


def _shapes(path: Path) -> dict[str, tuple[int, ...]]:
    """Those of the arrays of plain numbers, from their headers alone."""
    shapes = {}
    try:
        with zipfile.ZipFile(path) as archive:
            for name in (name for name in archive.namelist() if name.endswith(".npy")):
                with archive.open(name) as file:
                    first = npy.read_magic(file) == (1, 0)
                    read = npy.read_array_header_1_0 if first else npy.read_array_header_2_0
                    shape, _, dtype = read(file)
                if dtype.kind in "biuf":
                    shapes[name.removesuffix(".npy")] = shape
    except _BROKEN as error:
        raise DataError(f"it is not a .npz file ({error})") from None
    return shapes
