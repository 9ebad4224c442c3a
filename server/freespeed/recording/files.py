"""The files of one run: their names, and which are kept."""

import contextlib
import errno
import math
import re
from collections import deque
from io import FileIO
from pathlib import Path

from freespeed.recording.format import RecordingError

MIN_MB = 0.02


class Files:
    """`flight.mcap`, then `flight.0001.mcap` and so on, past every number that is in the folder.

    Only files that this object made are ever written or deleted.
    """

    def __init__(self, path: Path, max_mb: float, keep: int) -> None:
        if not MIN_MB <= max_mb < math.inf:
            raise RecordingError(f"record-max-mb must be a number from {MIN_MB} up")
        if keep < 1:
            raise RecordingError("record-keep must be 1 or more")
        self.max_bytes = int(max_mb * 1e6)
        self._path, self._keep = path, keep
        self._made: deque[Path] = deque()
        self._first: FileIO | None = None
        try:
            if path.is_dir():
                raise RecordingError(f"cannot record to {path}: it is a folder, not a file name")
            self._first = self.create()
        except OSError as error:
            # A full disk must not keep the robot from starting; the writer tries again.
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise RecordingError(f"cannot record to {path}: {error.strerror}") from None

    def create(self) -> FileIO:
        """The next file, new and empty."""
        if first := self._first:
            self._first = None
            return first
        path = self._path
        pattern = re.compile(rf"{re.escape(path.stem)}(?:\.(\d{{4,}}))?{re.escape(path.suffix)}")
        matches = (pattern.fullmatch(other.name) for other in path.parent.iterdir())
        if numbers := [int(match[1] or 0) for match in matches if match]:
            path = path.with_stem(f"{path.stem}.{max(numbers) + 1:04}")
        file = FileIO(path, "x")
        self._made.append(path)
        return file

    def prune(self) -> None:
        """Delete the oldest files beyond those to keep."""
        while len(self._made) > self._keep:
            with contextlib.suppress(OSError):
                self._made.popleft().unlink()
