"""The episode log, and the file in which it outlasts a restart.

The file holds one JSON object a line: the version, and then each entry as it came. A crash can
only tear the last line.
"""

import codecs
import os
import shutil
from contextlib import ExitStack
from pathlib import Path

import msgspec

from freespeed.errors import FreeSpeedError
from freespeed.motion.profile import Profile
from freespeed.outcomes.log import MAX_EPISODES, Entry, EpisodeLog
from freespeed.service.disk import FileWriter, cause, read_whole, write_whole
from freespeed.service.logs import log
from freespeed.service.state_file import WAIT_SECONDS
from freespeed.service.stored_state import check_version

VERSION = 1
MAX_BYTES = 64 << 20
_MAX_LINES = 2 * MAX_EPISODES


class StoredLog(EpisodeLog):
    """An episode log that is only in memory until `store_in`. Several hubs may share one."""

    def __init__(self, profile: Profile | None = None, rule: str = "guarded") -> None:
        super().__init__(profile, rule)
        self._writer: FileWriter | None = None
        self._waiting: list[Entry] = []
        self._unusable = ""
        self._lines: int | None = None
        """The entries in the file; None if it must be written whole before it can take more."""
        self._damaged, self._claimed = False, ExitStack()

    @property
    def problem(self) -> str:
        """Why a restart would forget the latest episodes; else empty."""
        return writer.failure if (writer := self._writer) else self._unusable

    def read(self, path: Path) -> None:
        """Take up the episodes of a file. A FreeSpeedError says why it cannot be read at all."""
        try:
            content = read_whole(path, MAX_BYTES).removeprefix(codecs.BOM_UTF8)
            if lines := [line for line in content.splitlines() if line.strip()]:
                check_version(lines[0], VERSION)
        except (OSError, ValueError) as error:
            raise FreeSpeedError(f"cannot read the episode log {path}: {cause(error)}") from None
        entries, decoder = [], msgspec.json.Decoder(Entry)
        for number, line in enumerate(lines[1:], 1):
            try:
                entries.append(decoder.decode(line))
            except (msgspec.DecodeError, ValueError, RecursionError) as error:
                if not self._damaged:
                    where = {"file": str(path), "first": number}
                    log.warning("skipping damaged entries", **where, cause=f"{error!s:.200}")
                self._damaged = True
        self.restore(entries)
        if lines and content.endswith(b"\n") and not self._damaged:
            self._lines = len(entries)

    def store_in(self, path: Path, claim: bool = True) -> None:
        """Go on from the file at `path`, and write each change to it until `close`.

        A file that another log has, or that cannot be read and so may be a later release's, is
        left alone. `problem` then says so. A sidecar need not `claim` its file, which is named
        after its port.
        """
        try:
            if claim:
                self._claim(path)
            if os.path.exists(path):  # Unlike Path.exists, it never raises.
                self.read(path)
        except FreeSpeedError as error:
            self._unusable = str(error)
            log.warning("episodes are not stored", cause=self._unusable)
        else:
            self._writer = FileWriter(path, self._write, "the latest episodes")

    def wait(self) -> str:
        """Give the changes so far a moment to reach the disk. Returns why they have not, or ""."""
        writer = self._writer
        return writer.wait(writer.changes, WAIT_SECONDS) if writer else self._unusable

    def close(self) -> None:
        """Wait for the last change, and write no more."""
        if writer := self._writer:
            writer.close(WAIT_SECONDS)
        self._writer = None
        self._claimed.close()

    def _claim(self, path: Path) -> None:
        """Two logs in one file would number their episodes alike, and so replace each other's."""
        try:
            import fcntl

            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            lock = self._claimed.enter_context(path.with_name(f"{path.name}.lock").open("ab"))
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise FreeSpeedError(f"another program is logging its episodes in {path}") from None
        except (ImportError, OSError):
            pass  # No locks here, or a disk whose fault the first write will name.

    def _change(self, entry: Entry) -> None:
        super()._change(entry)
        if writer := self._writer:
            if len(self._waiting) <= _MAX_LINES:  # So many have the file written whole.
                self._waiting.append(entry)
            writer.change()

    def _write(self, path: Path) -> None:
        with self._lock:
            entries, self._waiting = self._waiting, []
        lines, self._lines = self._lines, None
        if lines is not None and lines + len(entries) <= _MAX_LINES and path.exists():
            with path.open("ab") as file:
                file.write(_encode(*entries))
                file.flush()
                os.fsync(file.fileno())
            self._lines = lines + len(entries)
            return
        if self._damaged and path.exists():
            shutil.copyfile(path, path.with_suffix(".damaged"))
        entries = [*self.episodes(), *filter(None, [self.trial])]
        write_whole(path, _encode({"version": VERSION}, *entries))
        self._lines, self._damaged = len(entries), False


def _encode(*entries: object) -> bytes:
    return b"".join(msgspec.json.encode(entry) + b"\n" for entry in entries)
