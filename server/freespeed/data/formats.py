"""Which reader a path gets."""

from collections.abc import Callable
from pathlib import Path

from freespeed.data.arrays import open_npy, open_npz
from freespeed.data.store import DataError, Store, last_number
from freespeed.data.text import open_text
from freespeed.errors import require
from freespeed.motion.names import listed


def _with_extra(module: str, function: str) -> Callable[[Path], Store]:
    return lambda path: getattr(require(f"freespeed.data.{module}", "data"), function)(path)


_READERS = {
    ".csv": open_text,
    ".npy": open_npy,
    ".npz": open_npz,
    ".parquet": _with_extra("parquet", "open_parquet"),
    ".hdf5": _with_extra("hdf5", "open_hdf5"),
    ".h5": _with_extra("hdf5", "open_hdf5"),
}


def open_store(path: Path) -> Store:
    """A file by its suffix, which is text if unknown; or a LeRobot data set."""
    path.stat()
    if path.is_dir():
        return _with_extra("parquet", "open_lerobot")(path)
    return _READERS.get(path.suffix.lower(), open_text)(path)


def files_of(path: Path) -> list[Path]:
    """The files of a folder that has one for each episode, as ALOHA's does; else none."""
    if not path.is_dir() or (path / "meta" / "info.json").exists():
        return []
    files = [f for f in path.iterdir() if f.suffix.lower() in _READERS and f.name[0] != "."]
    if len(suffixes := sorted({file.suffix.lower() for file in files})) != 1:
        found = f"files of several kinds ({listed(suffixes)})" if files else "no recordings"
        raise DataError(f"it has no meta/info.json, as a LeRobot data set would, and {found}")
    return sorted(files, key=lambda file: (last_number(file) or 0, file.name))
