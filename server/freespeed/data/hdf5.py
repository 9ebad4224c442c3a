"""HDF5: one episode at the top, as ALOHA has it, or a group for each, as robomimic and LIBERO."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import h5py

from freespeed.data.roles import role_of
from freespeed.data.store import (
    Field,
    Part,
    Store,
    as_columns,
    check_size,
    episode_numbers,
    last_number,
    reading,
)
from freespeed.motion.space import Array


def open_store(path: Path) -> Store:
    """The datasets of one or two axes. Images have more, and are never read."""
    with reading("HDF5"), h5py.File(path, "r") as file:
        demos = _demonstrations(file)
        fields: dict[str, Field] = {}

        def note(key: str, item: object) -> None:
            if isinstance(item, h5py.Dataset) and item.dtype.kind in "biuf" and 0 < item.ndim < 3:
                fields[key] = Field(item.shape[1] if item.ndim == 2 else 1)

        file[demos[min(demos)] if demos else "/"].visititems(note)
        parts = [Part(partial(_read, path, demos[number]), number) for number in sorted(demos)]
        return Store(fields, parts or [Part(partial(_read, path, "/"))], _rate(file))


def _demonstrations(file: h5py.File) -> dict[int, str]:
    """The numbered groups that fill `data`, or else those named as episodes, there or on top."""
    for top in (group for name in ("data", "/") if isinstance(group := file.get(name), h5py.Group)):
        groups = [name for name in top if top.get(name, getclass=True) is h5py.Group]
        named = [name for name in groups if role_of(re.sub(r"\d.*", "", name)) == "episode"]
        if top.name != "/" and len(groups) == len(top) and None not in map(last_number, groups):
            named = groups
        if named := [name for name in named if re.search(r"\d", name)]:
            numbers = episode_numbers(named).ravel().tolist()
            return {int(n): top[name].name for n, name in zip(numbers, named, strict=True)}
    return {}


def _read(path: Path, group: str, keys: Sequence[str]) -> Mapping[str, Array]:
    with reading("HDF5"), h5py.File(path, "r") as file:
        datasets = {key: file[group][key] for key in keys}
        for key, dataset in datasets.items():
            check_size(key, 8 * dataset.size)
        return {key: as_columns(dataset[()]) for key, dataset in datasets.items()}


def _rate(file: h5py.File) -> float | None:
    """robomimic and LIBERO keep the arguments of their environment. ALOHA keeps no rate."""
    with suppress(KeyError, TypeError, ValueError):
        return float(json.loads(file["data"].attrs["env_args"])["env_kwargs"]["control_freq"])
    return None
