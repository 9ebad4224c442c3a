"""Which reader a path gets."""

from collections.abc import Callable
from pathlib import Path

from freespeed.data.arrays import open_npy, open_npz
from freespeed.data.store import DataError, Store, last_number
from freespeed.data.text import open_text
from freespeed.errors import require
from freespeed.motion.names import listed

_Opener = Callable[[Path], Store]


def _with_extra(module: str, function: str) -> _Opener:
    return lambda path: getattr(require(f"freespeed.data.{module}", "data"), function)(path)


_TABLES = {
    ".csv": open_text,
    ".npy": open_npy,
    ".npz": open_npz,
    ".parquet": _with_extra("parquet", "open_parquet"),
    ".hdf5": _with_extra("hdf5", "open_hdf5"),
    ".h5": _with_extra("hdf5", "open_hdf5"),
}
_BAG = _with_extra("bag", "open_bag")
_REPLAY_BUFFER = _with_extra("replay_buffer", "open_replay_buffer")
_FILES = _TABLES | {".zip": _REPLAY_BUFFER, ".mcap": _BAG, ".db3": _BAG, ".bag": _BAG}


def open_store(path: Path) -> Store:
    """A folder by what is in it. A file by its suffix, which is text if unknown."""
    path.stat()
    return (_of_folder(path) or _FILES.get(path.suffix.lower(), open_text))(path)


def _of_folder(path: Path) -> _Opener | None:
    if (path / "meta" / "info.json").exists():
        return _with_extra("parquet", "open_lerobot")
    if (path / ".zgroup").exists() or (path / "meta" / "episode_ends").is_dir():
        return _REPLAY_BUFFER
    if (path / "metadata.yaml").exists() and [*path.glob("*.mcap*"), *path.glob("*.db3*")]:
        return _BAG
    return None


def files_of(path: Path) -> list[Path]:
    """The files or bags of a folder that has one for each episode, as ALOHA's does; else none."""
    if not path.is_dir() or _of_folder(path):
        return []
    entries = [entry for entry in path.iterdir() if entry.name[0] != "."]
    files = [entry for entry in entries if entry.suffix.lower() in _TABLES]
    if len(suffixes := sorted({file.suffix.lower() for file in files})) > 1:
        raise DataError(f"it has files of several kinds ({listed(suffixes)})")
    if not (files := files or [entry for entry in entries if _of_folder(entry)]):
        raise DataError("it has no meta/info.json, as a LeRobot data set would, and no recordings")
    return sorted(files, key=lambda file: (last_number(file) or 0, file.name))


def is_flight_recording(path: Path) -> bool:
    """Whether it is an MCAP file whose header names another profile than `ros2`."""
    if path.suffix.lower() != ".mcap" or not path.is_file():
        return False
    with path.open("rb") as file:
        return not file.read(25).endswith(b"\4\0\0\0ros2")
