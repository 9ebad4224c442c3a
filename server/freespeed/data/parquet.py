"""Parquet: a lone file, or those of a LeRobot data set of version 2.0, 2.1 or 3.0."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import msgspec
import pyarrow.parquet as pq

from freespeed.data.arrow import LISTS, as_array, is_number, moving
from freespeed.data.roles import role_of
from freespeed.data.store import DataError, Field, Part, Store, reading
from freespeed.motion.space import Array

_INFO = Path("meta", "info.json")
_POINTER = b"version https://git-lfs"


class _Feature(msgspec.Struct):
    names: Any = None


class _Info(msgspec.Struct):
    codebase_version: Annotated[str, msgspec.Meta(pattern=r"^v[23]\.")]
    fps: Annotated[float, msgspec.Meta(gt=0)]
    features: dict[str, _Feature]


def open_store(path: Path) -> Store:
    """A data set's folder, or one file. A file in a data set has that one's names and rate."""
    above = [up.parent for up in path.absolute().parents[:2] if up.name == "data"]
    info = next((_info(each) for each in (path, *above) if (each / _INFO).is_file()), None)
    if not (files := sorted(path.glob("data/**/*.parquet")) if path.is_dir() else [path]):
        raise DataError("it has no Parquet files under data/: download them too")
    # Up to version 2.1 a file is an episode. Since then it holds many.
    numbers = [re.fullmatch(r"episode_(\d+)", file.stem) for file in files]
    parts = [
        Part(partial(_read, file), int(number[1]) if number and file != path else None)
        for file, number in zip(files, numbers, strict=True)
    ]
    return Store(_fields(files[0], info), parts, info.fps if info else None)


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
    with reading(f"Parquet, in {path.name}"), pq.ParquetFile(path) as file:
        yield file


def _fields(path: Path, info: _Info | None) -> dict[str, Field]:
    fields = {}
    with _opened(path) as file:
        for key, kind in zip(file.schema_arrow.names, file.schema_arrow.types, strict=True):
            if isinstance(kind, LISTS) and is_number(kind.value_type):
                width = getattr(kind, "list_size", None) or _first_length(file, key)
                names = _flat(info.features[key].names) if info and key in info.features else []
                fields[key] = Field(width, names if len(names) == width else ())
            elif is_number(kind) or role_of(key) in ("time", "episode", "hold"):
                fields[key] = Field()
    return fields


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
        holds = [key for key in keys if role_of(key) == "hold"]
        table = moving(file.read(list(keys), use_threads=False), holds)
        return {key: as_array(key, table[key]) for key in keys if key not in holds}
