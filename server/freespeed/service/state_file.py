"""The state file. Only a thread of its own writes it, so that no disk can hold up a pause."""

import contextlib
import os
import shutil
import threading
import time
from pathlib import Path

from msgspec.structs import replace

from freespeed.errors import FreeSpeedError
from freespeed.service.addresses import Address
from freespeed.service.logs import log
from freespeed.service.stored_state import MAX_BYTES, NOTHING, Stored

WAIT_SECONDS = 0.5
"""How long an answer, or the sidecar's exit, waits for the disk."""
_RETRY_SECONDS = 0.5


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


class StateFile:
    """Read at construction, and written after each `keep`. Without a path, it keeps nothing."""

    def __init__(self, path: Path | None) -> None:
        self.path, self.stored = path, NOTHING
        self.pause_cause = ""
        """Why the file says paused, until an operator resumes."""
        self._changed = threading.Condition()
        # Counts of changes: all, up to the last that slowed the robot, and up to the last written.
        self._kept = self._slowed = self._written = 0
        self._failure, self._waiting_since = "", 0.0
        self._unreadable = self._closed = False
        if path:
            self._read(path)
            threading.Thread(target=self._follow, args=(path,), name="state", daemon=True).start()

    @property
    def remembers(self) -> bool:
        """Whether every pause and slow-down so far is on the disk."""
        return self.path is not None and self._written >= self._slowed

    @property
    def problem(self) -> str:
        """Why some are not; empty if they are, or there is no file."""
        if self.remembers or not self.path:
            return ""
        return self._failure or f"the disk has yet to take {self.path}"

    @property
    def lasting_problem(self) -> str:
        """The same, but empty during an ordinary write."""
        lasts = self._failure or time.monotonic() - self._waiting_since >= WAIT_SECONDS
        return self.problem if lasts else ""

    def keep(self, stored: Stored) -> bool:
        """Have `stored` written, and return at once whether it is slower than the one before."""
        with self._changed:
            slows = stored.slows(self.stored)
            if stored != self.stored:
                if self._written == self._kept:
                    self._waiting_since = time.monotonic()
                self.stored, self._kept = stored, self._kept + 1
                self._slowed = self._kept if slows else self._slowed
                self.pause_cause = self.pause_cause if stored.paused else ""
                self._changed.notify_all()
            return slows

    def wait(self, seconds: float) -> None:
        """Until it remembers all that was kept before this call, fails, or that time is up."""
        with self._changed:
            slowed = self._slowed if self.path else 0
            self._changed.wait_for(lambda: self._written >= slowed or self._failure, seconds)

    def close(self) -> None:
        """Give the last change a moment to reach the disk, and write no more."""
        with self._changed:
            last = self._kept if self.path else 0
            self._changed.wait_for(lambda: self._written >= last or self._failure, WAIT_SECONDS)
            self._closed = True
            self._changed.notify_all()

    def _read(self, path: Path) -> None:
        try:
            with path.open("rb") as file:
                self.stored = Stored.decode(file.read(MAX_BYTES + 1))
        except FileNotFoundError:
            return
        except (OSError, ValueError) as error:
            cause = error.strerror if isinstance(error, OSError) else f"{error!s:.200}"
            self.stored, self._unreadable = replace(NOTHING, paused=True), True
            self.pause_cause = (
                f"the state file {path} cannot be read ({cause}), so any limit in it is lost"
            )
            log.error("starting paused", cause=self.pause_cause)
            return
        if self.stored.paused:
            self.pause_cause = "it was paused before the sidecar restarted"
        limits = {name: limit.rate for name, limit in self.stored.limits.items()}
        found = {"paused": self.stored.paused, "rate": self.stored.rate, "limits": limits}
        log.info("state restored", file=str(path), **found)

    def _follow(self, path: Path) -> None:
        while True:
            with self._changed:
                if self._failure:
                    self._changed.wait_for(lambda: self._closed, _RETRY_SECONDS)
                self._changed.wait_for(lambda: self._closed or self._written < self._kept)
                if self._closed:
                    return
                stored, kept, failure = self.stored, self._kept, ""
            try:
                self._write(path, stored.encode())
            except OSError as error:
                failure = f"cannot write {path}: {error.strerror}"
                if failure != self._failure:
                    log.warning("a restart would forget the last change", cause=failure)
            with self._changed:
                self._written, self._failure = self._written if failure else kept, failure
                self._waiting_since = time.monotonic()
                self._changed.notify_all()

    def _write(self, path: Path, content: bytes) -> None:
        if self._unreadable:
            with contextlib.suppress(OSError):
                shutil.copyfile(path, path.with_suffix(".unreadable"))
            self._unreadable = False
        write_whole(path, content)
