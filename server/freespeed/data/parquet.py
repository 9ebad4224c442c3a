"""Parquet: a lone file, or those of a LeRobot data set of version 2.0, 2.1 or 3.0."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from freespeed.data.roles import role_of
from freespeed.data.store import (
    DataError,
    Field,
    Part,
    Store,
    as_columns,
    episode_numbers,
    numbered,
)
from freespeed.motion.space import Array

_INFO = Path("meta", "info.json")
_POINTER = b"version https://git-lfs"
_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)


class _Feature(msgspec.Struct):
    names: Any = None


class _Info(msgspec.Struct):
    codebase_version: Annotated[str, msgspec.Meta(pattern=r"^v[23]\.")]
    fps: Annotated[float, msgspec.Meta(gt=0)]
    features: dict[str, _Feature]


def open_lerobot(folder: Path) -> Store:
    """A data set. Up to version 2.1 a file is an episode; since then it holds many."""
    info, files = _info(folder), sorted(folder.glob("data/**/*.parquet"))
    if not files:
        raise DataError("it has no Parquet files under data/: download them too")
    numbers = [re.fullmatch(r"episode_(\d+)", file.stem) for file in files]
    parts = [
        Part(partial(_read, file), int(number[1]) if number else None)
        for file, number in zip(files, numbers, strict=True)
    ]
    return Store(_fields(files[0], info), parts, info.fps)


def open_parquet(path: Path) -> Store:
    """One file. If it lies in a data set, it has that one's names and rate."""
    folders = [up.parent for up in path.absolute().parents[:2] if up.name == "data"]
    info = _info(folders[0]) if folders and (folders[0] / _INFO).is_file() else None
    return Store(_fields(path, info), [Part(partial(_read, path))], info.fps if info else None)


def _info(folder: Path) -> _Info:
    try:
        return msgspec.json.decode((folder / _INFO).read_text(encoding="utf-8-sig"), type=_Info)
    except (UnicodeDecodeError, msgspec.DecodeError) as error:
        raise DataError(f"{_INFO} is not that of LeRobot's format 2 or 3: {error}") from None


@contextmanager
def _opened(path: Path) -> Iterator[pq.ParquetFile]:
    with path.open("rb") as stream:
        if stream.read(len(_POINTER)) == _POINTER:
            raise DataError(f"{path.name} is only a Git LFS pointer: run `git lfs pull`")
    try:
        with pq.ParquetFile(path) as file:
            yield file
    except (OSError, pa.ArrowException) as error:
        cause = str(error).splitlines()[0]
        raise DataError(f"{path.name} cannot be read as Parquet ({cause})") from None


def _fields(path: Path, info: _Info | None) -> dict[str, Field]:
    fields = {}
    with _opened(path) as file:
        for key, kind in zip(file.schema_arrow.names, file.schema_arrow.types, strict=True):
            if isinstance(kind, _LISTS) and _is_number(kind.value_type):
                width = getattr(kind, "list_size", None) or _first_length(file, key)
                names = _flat(info.features[key].names) if info and key in info.features else []
                fields[key] = Field(width, names if len(names) == width else ())
            elif _is_number(kind) or role_of(key) in ("time", "episode", "hold"):
                fields[key] = Field()
    return fields


def _is_number(kind: pa.DataType) -> bool:
    return any(test(kind) for test in (pa.types.is_floating, pa.types.is_integer))


def _first_length(file: pq.ParquetFile, key: str) -> int:
    first = next(file.iter_batches(1, columns=[key], use_threads=False), None)
    return len(first[key][0].as_py() or ()) if first else 0


def _flat(names: object) -> list[str]:
    """LeRobot's names come as a list, a list in a list, or lists under a word like `motors`."""
    if isinstance(names, dict):
        if all(isinstance(place, int) for place in names.values()):
            return sorted(names, key=names.__getitem__)
        names = list(names.values())
    if isinstance(names, list):
        return [name for part in names for name in _flat(part)]
    return [names] if isinstance(names, str) else []


def _read(path: Path, keys: Sequence[str]) -> Mapping[str, Array]:
    with _opened(path) as file:
        if missing := [key for key in keys if key not in file.schema_arrow.names]:
            raise DataError(f"{path.name} has no column {missing[0]}")
        table = file.read(list(keys), use_threads=False)
        for key in filter(lambda key: role_of(key) == "hold", keys):
            table = table.filter(pa.array([not hold for hold in table[key].to_pylist()], "bool"))
        return {key: _numbers(key, table[key].combine_chunks()) for key in keys}


def _numbers(key: str, column: pa.Array) -> Array:
    """A missing value becomes NaN, which is refused later with its row."""
    if isinstance(column.type, _LISTS):
        lengths = column.value_lengths().to_numpy(zero_copy_only=False)
        if column.null_count or (lengths != lengths[:1]).any():
            raise DataError(f"the rows of {key} are not all of one length")
        return _numbers(key, column.flatten()).reshape(len(column), int(lengths.max(initial=0)))
    if _is_number(column.type):
        return as_columns(column.to_numpy(zero_copy_only=False))
    if role_of(key) == "episode":
        return episode_numbers(column.to_pylist())
    if role_of(key) != "time":
        return numbered(column.to_pylist())
    if not pa.types.is_temporal(column.type):
        column = column.cast(pa.timestamp("ns"))
    moments = column.to_numpy(zero_copy_only=False)
    return as_columns((moments - moments[:1]) / np.timedelta64(1, "s"))
