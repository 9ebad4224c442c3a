"""Which reader a path gets. Each is a module with `open_store`, imported when it is needed."""

from pathlib import Path

from freespeed.data.store import DataError, Store, last_number
from freespeed.errors import require
from freespeed.motion.names import listed

_TABLES = {
    ".csv": "text",
    ".npy": "arrays",
    ".npz": "arrays",
    ".parquet": "parquet",
    ".hdf5": "hdf5",
    ".h5": "hdf5",
}
_FILES = _TABLES | {".zip": "replay_buffer", ".mcap": "bag", ".db3": "bag", ".bag": "bag"}


def open_store(path: Path) -> Store:
    """A folder by what is in it. A file by its suffix, which is text if unknown."""
    path.stat()
    reader = _of_folder(path) or _FILES.get(path.suffix.lower(), "text")
    store: Store = require(f"freespeed.data.{reader}", "data").open_store(path)
    return store


def _of_folder(path: Path) -> str | None:
    if (path / "meta" / "info.json").exists():
        return "parquet"
    if (path / ".zgroup").exists() or (path / "meta" / "episode_ends").is_dir():
        return "replay_buffer"
    if (path / "metadata.yaml").exists() and [*path.glob("*.mcap*"), *path.glob("*.db3*")]:
        return "bag"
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
