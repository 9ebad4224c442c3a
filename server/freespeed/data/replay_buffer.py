"""A replay buffer in zarr, as Diffusion Policy and UMI write it: a folder, or a zip file."""

import json
import math
import re
import zipfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import msgspec
import zarr

from freespeed.data.arrays import ENDS, of_arrays
from freespeed.data.store import DataError, Field, Store, as_columns, check_size, reading
from freespeed.motion.space import Array

_HEADERS = (".zarray", "zarr.json")
_NUMBERS = re.compile(r"[<>|][biuf]\d+|bool|(u?int|float)\d+")
_UMI = {
    "eef_pos": ("x", "y", "z"),
    "eef_rot_axis_angle": ("rx", "ry", "rz"),
    "gripper_width": ("gripper_width",),
}
"""UMI keeps no actions: its policies predict these, for one robot after another."""


def open_store(path: Path) -> Store:
    """The arrays of one or two axes under `data`. Images have more, and are never opened."""
    with reading("zarr"), ExitStack() as stack:
        root: Path | zipfile.Path = path
        inside = ""
        if not path.is_dir():
            archive = stack.enter_context(zipfile.ZipFile(path))
            root = zipfile.Path(archive, inside := _folder_in(archive))
        if not (root / "meta" / ENDS).is_dir():
            raise DataError(f"it is not a replay buffer in zarr: it has no meta/{ENDS}")
        arrays = {each.name: each for each in (*(root / "data").iterdir(), root / "meta" / ENDS)}
        shapes = {key: shape for key in sorted(arrays) if (shape := _shape(arrays[key]))}
    store = of_arrays(shapes, partial(_load, path, inside))
    robots = [] if "action" in shapes else [k[:-8] for k in shapes if k.endswith("_eef_pos")]
    poses = {
        f"{robot}_{key}": Field(len(axes), [f"{robot}_{axis}" for axis in axes])
        for robot in robots
        for key, axes in _UMI.items()
        if shapes.get(f"{robot}_{key}", ())[1:] == (len(axes),)
    }
    whole = len(poses) == len(robots) * len(_UMI)
    return store._replace(fields=store.fields | poses, actions=list(poses) if whole else [])


def _folder_in(archive: zipfile.ZipFile) -> str:
    """UMI puts the buffer at the top. A folder that was zipped by hand is further down."""
    ends = tuple(f"meta/{ENDS}/{header}" for header in _HEADERS)
    folders = {name.rpartition("meta/")[0] for name in archive.namelist() if name.endswith(ends)}
    if len(folders) > 1:
        raise DataError(f"it holds {len(folders)} replay buffers: unzip it, and give one")
    return folders.pop() if folders else ""


def _shape(array: Path | zipfile.Path) -> tuple[int, ...]:
    """Empty unless it is a table of plain numbers. zarr itself fails on UMI's image codec."""
    shape: list[int] = []
    for file in (file for header in _HEADERS if (file := array / header).exists()):
        header = json.loads(file.read_bytes())
        shape = msgspec.convert(header.get("shape", []), list[int])
        if len(shape) > 2 or not _NUMBERS.fullmatch(
            str(header.get("dtype", header.get("data_type")))
        ):
            return ()
        if "pickle" in str([header.get(key) for key in ("compressor", "filters", "codecs")]):
            raise DataError(f"{array.name} is stored with pickle, which could run any code")
    return tuple(shape)


def _load(path: Path, inside: str, key: str) -> Array:
    with reading("zarr"), ExitStack() as stack:
        zipped = None if path.is_dir() else zarr.storage.ZipStore(str(path), mode="r")
        store = str(path) if zipped is None else stack.enter_context(zipped)
        place = f"{inside}{'meta' if key == ENDS else 'data'}/{key}"
        array = zarr.open_array(store=store, path=place, mode="r")
        check_size(f"a chunk of {key}", array.dtype.itemsize * math.prod(array.chunks))
        return as_columns(array[...])
