"""The files of one run: their names, which are kept, and a disk that fails."""

import contextlib
import errno
import math
import re
import threading
import time
from collections import deque
from collections.abc import Callable
from io import FileIO
from pathlib import Path
from typing import TypeVar

from freespeed.recording.format import RecordingError
from freespeed.service.logs import log

_Result = TypeVar("_Result")

MIN_MB = 0.02
BLOCK_BYTES = 32 << 10
_RETRY_SECONDS = 0.5


class Files:
    """The stream under `flight.mcap`, then `flight.0001.mcap`, past every number in the folder.

    Only files that this object made are ever written or deleted. It waits for a failing disk and
    loses no byte, and raises the disk's error only once `closing` is set.
    """

    def __init__(
        self, path: Path, max_mb: float, keep: int, complain: Callable[[str], None]
    ) -> None:
        if not MIN_MB <= max_mb < math.inf:
            raise RecordingError(f"record-max-mb must be a number from {MIN_MB} up")
        if keep < 1:
            raise RecordingError("record-keep must be 1 or more")
        self.max_bytes, self.closing = int(max_mb * 1e6), threading.Event()
        self.busy_since: float | None = None
        self._path, self._keep, self._complain = path, keep, complain
        self._made: deque[Path] = deque()
        self._file: FileIO | None = None
        self._buffer, self._size = bytearray(), 0
        try:
            if path.is_dir():
                raise RecordingError(f"cannot record to {path}: it is a folder, not a file name")
            self._file = self._create()
        except OSError as error:
            # A full disk must not keep the robot from starting; `begin` tries again.
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise RecordingError(f"cannot record to {path}: {error.strerror}") from None

    def begin(self) -> None:
        """Have a new, empty file open, and delete the oldest beyond those to keep."""
        self._file, self._size = self._file or self._insist(self._create), 0
        self._insist(self._prune)
        log.info("recording", file=str(self._file.name))

    def tell(self) -> int:
        return self._size

    def write(self, data: bytes) -> None:
        self._buffer += data
        self._size += len(data)
        if len(self._buffer) >= BLOCK_BYTES:
            self.flush()

    def flush(self) -> None:
        while self._buffer and (file := self._file):
            del self._buffer[: self._insist(lambda: file.write(self._buffer))]

    def close(self) -> None:
        if self._file:
            self._insist(self._file.close)
        self._file = None

    def _create(self) -> FileIO:
        path = self._path
        pattern = re.compile(rf"{re.escape(path.stem)}(?:\.(\d{{4,}}))?{re.escape(path.suffix)}")
        matches = (pattern.fullmatch(other.name) for other in path.parent.iterdir())
        if numbers := [int(match[1] or 0) for match in matches if match]:
            path = path.with_stem(f"{path.stem}.{max(numbers) + 1:04}")
        file = FileIO(path, "x")
        self._made.append(path)
        return file

    def _prune(self) -> None:
        while len(self._made) > self._keep:
            with contextlib.suppress(OSError):
                self._made.popleft().unlink()

    def _insist(self, operation: Callable[[], _Result]) -> _Result:
        while True:
            self.busy_since = time.monotonic()
            try:
                return operation()
            except OSError as error:
                self._complain(error.strerror or str(error))
                if self.closing.is_set():
                    raise
            finally:
                self.busy_since = None
            self.closing.wait(_RETRY_SECONDS)
