"""NumPy's .npy and .npz. Nothing in them is ever unpickled."""

import math
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from numpy.lib import format as npy

from freespeed.data.store import DataError, Field, Part, Store, as_columns, check_size, reading
from freespeed.motion.space import Array

_RATES = ("fps", "hz")
ENDS = "episode_ends"
_KIND = "NumPy's arrays of plain numbers"


def open_store(path: Path) -> Store:
    """A .npy file has rows, or logged chunks of rows. A .npz file has arrays by name."""
    with reading(_KIND):
        if path.suffix.lower() == ".npz":
            return of_arrays(dict(_shapes(path)), partial(_load, path))
        check_size("it", path.stat().st_size)
        rows = np.atleast_2d(npy.open_memmap(path, "r").astype(np.float64, casting="same_kind"))
    return Store({"actions": Field(rows.shape[-1])}, [Part(lambda _: {"actions": rows})])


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
    with reading(_KIND), np.load(path, allow_pickle=False) as arrays:
        return as_columns(arrays[key])


def _shapes(path: Path) -> Iterator[tuple[str, tuple[int, ...]]]:
    """Those of the arrays of plain numbers, from their headers alone."""
    with zipfile.ZipFile(path) as archive:
        for name in (name for name in archive.namelist() if name.endswith(".npy")):
            with archive.open(name) as file:
                first = npy.read_magic(file) == (1, 0)
                read = npy.read_array_header_1_0 if first else npy.read_array_header_2_0
                shape, _, dtype = read(file)
            if dtype.kind in "biuf":
                yield name.removesuffix(".npy"), shape
