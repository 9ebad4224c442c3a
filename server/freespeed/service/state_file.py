"""The state file, in which a pause, the rate and the limits outlast a restart."""

import contextlib
import os
import shutil
import time
from pathlib import Path

from msgspec.structs import replace

from freespeed.errors import FreeSpeedError
from freespeed.service.addresses import Address
from freespeed.service.disk import FileWriter, cause, read_whole, write_whole
from freespeed.service.logs import log
from freespeed.service.stored_state import MAX_BYTES, NOTHING, Stored

WAIT_SECONDS = 0.5
"""How long an answer, or the sidecar's exit, waits for the disk."""


def default_folder() -> Path:
    """Our folder in the user's state folder, as the XDG specification has it."""
    if (given := Path(os.environ.get("XDG_STATE_HOME", ""))).is_absolute():
        return given / "freespeed"
    try:
        return Path.home() / ".local/state/freespeed"
    except RuntimeError:
        raise FreeSpeedError("this user has no home for a state file: give --state-dir") from None


def path_for(folder: Path, address: Address) -> Path:
    """The file of the sidecar that listens at `address`."""
    host = "127.0.0.1" if address.host == "localhost" else address.host.replace(":", "-")
    return folder / f"{host}_{address.port}.json"


class StateFile:
    """Read at construction, and written after each `keep`. Without a path, it keeps nothing."""

    def __init__(self, path: Path | None) -> None:
        self.path, self.stored = path, NOTHING
        self.pause_cause = ""
        """Why the file says paused, until an operator resumes."""
        self._unreadable = False
        self._slowed = 0
        """The number of the last change that slowed the robot."""
        self._writer = path and FileWriter(path, self._write, "the last change")
        if path:
            self._read(path)

    @property
    def remembers(self) -> bool:
        """Whether every pause and slow-down so far is on the disk."""
        return self.path is not None and not self.problem

    @property
    def problem(self) -> str:
        """Why some are not; empty if they are, or there is no file."""
        return self._writer.problem(self._slowed) if self._writer else ""

    @property
    def lasting_problem(self) -> str:
        """The same, but empty during an ordinary write."""
        writer = self._writer
        lasts = writer and (writer.failure or time.monotonic() - writer.busy_since >= WAIT_SECONDS)
        return self.problem if lasts else ""

    def keep(self, stored: Stored) -> bool:
        """Have `stored` written, and return at once whether it is slower. Call it under a lock."""
        before, self.stored = self.stored, stored
        slows = stored.slows(before)
        if self._writer and stored != before:
            change = self._writer.change()
            self._slowed = change if slows else self._slowed
            self.pause_cause = self.pause_cause if stored.paused else ""
        return slows

    def wait(self, seconds: float) -> None:
        """Until it remembers all that was kept before this call, fails, or that time is up."""
        if self._writer:
            self._writer.wait(self._slowed, seconds)

    def close(self) -> None:
        """Give the last change a moment to reach the disk, and write no more."""
        if self._writer:
            self._writer.close(WAIT_SECONDS)

    def _read(self, path: Path) -> None:
        try:
            self.stored = Stored.decode(read_whole(path, MAX_BYTES))
        except FileNotFoundError:
            return
        except (OSError, ValueError) as error:
            self.stored, self._unreadable = replace(NOTHING, paused=True), True
            self.pause_cause = (
                f"the state file {path} cannot be read ({cause(error)}), so any limit in it is lost"
            )
            log.error("starting paused", cause=self.pause_cause)
            return
        if self.stored.paused:
            self.pause_cause = "it was paused before the sidecar restarted"
        limits = {name: limit.rate for name, limit in self.stored.limits.items()}
        found = {"paused": self.stored.paused, "rate": self.stored.rate, "limits": limits}
        log.info("state restored", file=str(path), **found)

    def _write(self, path: Path) -> None:
        if self._unreadable:
            with contextlib.suppress(OSError):
                shutil.copyfile(path, path.with_suffix(".unreadable"))
            self._unreadable = False
        write_whole(path, self.stored.encode())
