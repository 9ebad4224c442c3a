"""The file in which what was learnt of the robot outlasts a restart.

It only saves learning the robot again. So whatever is wrong with it costs a line in the log, and it
shares neither a thread nor a file with the pause.
"""

import hashlib
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from freespeed.engine.events import Remember
from freespeed.engine.learnt import Learnt
from freespeed.motion.fitted import Tuning
from freespeed.motion.profile import Profile
from freespeed.service.disk import FileWriter, cause, read_whole, write_whole
from freespeed.service.logs import log
from freespeed.service.shared_engine import SharedEngine
from freespeed.service.stored_state import decode_versioned

VERSION = 1
MAX_BYTES = 1 << 20
EVERY_SECONDS = 30.0
WAIT_SECONDS = 0.25
"""How long the sidecar's exit waits for the disk."""


class _Content(Struct, frozen=True, forbid_unknown_fields=True):
    version: int
    profile: str
    """Its `_fingerprint`."""
    learnt: Learnt


def _fingerprint(profile: Profile) -> str:
    """Of all that a profile says of the robot."""
    robot = replace(profile, description="", horizon=1, tuning=Tuning())
    return hashlib.sha256(robot.json().encode()).hexdigest()


class LearntFile:
    """Read at construction. What has changed is written now and then, and at `close`."""

    def __init__(self, state_file: Path, shared: SharedEngine) -> None:
        self._path, self._shared = state_file.with_suffix(".learnt.json"), shared
        self._profile = _fingerprint(shared.engine.space.profile)
        try:
            self._read()
        except FileNotFoundError:
            pass
        except (OSError, ValueError) as error:
            log.warning("learning the robot afresh", file=str(self._path), cause=cause(error))
        self._written = self._learnt()
        self._writer = FileWriter(self._path, self._write, "what was learnt", EVERY_SECONDS)

    def close(self) -> None:
        """Give the last change a moment to reach the disk, and write no more."""
        self._writer.change()
        self._writer.close(WAIT_SECONDS)

    def _read(self) -> None:
        content = decode_versioned(read_whole(self._path, MAX_BYTES), _Content, VERSION)
        if content.profile != self._profile:
            raise ValueError("it was learnt with another profile")
        with self._shared.lock:
            self._shared.handle(Remember(content.learnt))
        log.info("learnt figures restored", file=str(self._path))

    def _learnt(self) -> Learnt:
        with self._shared.lock:
            return self._shared.engine.learnt

    def _write(self, path: Path) -> None:
        if (learnt := self._learnt()) != self._written:
            write_whole(path, msgspec.json.encode(_Content(VERSION, self._profile, learnt)) + b"\n")
            self._written = learnt
