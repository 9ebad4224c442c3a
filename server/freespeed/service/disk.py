"""The service's files. Each is written on a thread, so that no disk holds up a pause or a tick."""

import os
import threading
import time
from collections.abc import Callable
from pathlib import Path

from freespeed.service.logs import log

_RETRY_SECONDS = 0.5


class FileWriter:
    """Calls `write` after each change, again while that fails, and `every` so many seconds.

    `loss` says, for the log, what a restart would forget while the file cannot be written.
    """

    def __init__(
        self, path: Path, write: Callable[[Path], None], loss: str, every: float | None = None
    ) -> None:
        self._path, self._write, self._loss, self._every = path, write, loss, every
        self._changed, self._closed = threading.Condition(), False
        # Counts of changes: all, up to the last that was tried, and up to the last written.
        self.changes = self._tried = self._written = 0
        self.failure = ""
        """That of the last write; empty if it succeeded."""
        self.busy_since = 0.0
        """When the write that is under way began, on `time.monotonic`."""
        threading.Thread(target=self._follow, name=path.name, daemon=True).start()

    def change(self) -> int:
        """Have the file written, and return the number of this change at once."""
        with self._changed:
            if self._tried == self.changes:
                self.busy_since = time.monotonic()
            self.changes += 1
            self._changed.notify_all()
            return self.changes

    def problem(self, change: int) -> str:
        """Why the changes up to that one are not on the disk; empty if they are."""
        if self._written >= change:
            return ""
        return self.failure or f"the disk has yet to take {self._path}"

    def wait(self, change: int, seconds: float) -> str:
        """The `problem` of that change, once it has been tried or that time is up."""
        with self._changed:
            self._changed.wait_for(lambda: self._tried >= change, seconds)
            return self.problem(change)

    def close(self, seconds: float) -> None:
        """Give the last change that long to reach the disk, and write no more."""
        with self._changed:
            self.wait(self.changes, seconds)
            self._closed = True
            self._changed.notify_all()

    def _follow(self) -> None:
        while True:
            with self._changed:
                idle = _RETRY_SECONDS if self.failure else self._every
                self._changed.wait_for(lambda: self._closed or self._tried < self.changes, idle)
                if self._closed:
                    return
                changes, failure = self.changes, ""
            try:
                self._write(self._path)
            except OSError as error:
                failure = f"cannot write {self._path}: {error.strerror}"
                if failure != self.failure:
                    log.warning(f"a restart would forget {self._loss}", cause=failure)
            with self._changed:
                self._tried, self.failure, self.busy_since = changes, failure, time.monotonic()
                self._written = self._written if failure else changes
                self._changed.notify_all()


def read_whole(path: Path, most: int) -> bytes:
    """A file of at `most` so many bytes. Anything else raises an OSError or a ValueError."""
    if path.stat().st_size > most:
        raise ValueError(f"it is larger than {most} bytes")
    if not (path.is_file() or path.is_dir()):  # To open a pipe would block.
        raise ValueError("it is no plain file")
    return path.read_bytes()


def cause(error: OSError | ValueError) -> str | None:
    """Why a file cannot be read, for a message that names the file."""
    return error.strerror if isinstance(error, OSError) else f"{error!s:.300}"


def write_whole(path: Path, content: bytes) -> None:
    """Whenever the power fails, the file is the old one or the new one."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (new := path.with_suffix(".new")).open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    new.replace(path)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
