"""How far the robot is in a policy server's chunk, for a server that continues it."""

import math

from freespeed.adapters.lerobot_rtc import Progress
from freespeed.engine.state import Request
from freespeed.motion.chunk import Chunk, Fate
from freespeed.motion.rules.envelope import LimitedBy
from freespeed.service.hub import Hub


class Follower:
    """Follows the replies of one connection."""

    def __init__(self, hub: Hub) -> None:
        self._hub = hub
        self._chunk: Chunk | None = None
        self._epoch, self._newest = 0, False

    def note(self, chunk: Chunk | None, epoch: int) -> None:
        """A reply to a request of that epoch became `chunk`; None if it was refused."""
        self._newest = chunk is not None and chunk.fate is not Fate.DISCARDED
        if self._newest:
            self._chunk, self._epoch = chunk, epoch

    def progress(self, request: Request) -> Progress | None:
        """None if the reply should not continue it: after an interruption, at an obstacle, and
        for offsets, whose rows count from an older pose.
        """
        hub, engine, chunk = self._hub, self._hub.engine, self._chunk
        with hub.lock:
            driver, line = engine.driver, hub.driver
            if not (chunk and driver and line) or engine.space.has_offsets:
                return None
            if chunk.fate is Fate.DISCARDED or engine.epoch != self._epoch:
                return None
            if (status := hub.status()).limited_by is LimitedBy.BLOCKED:
                return None
            covered = max(0.0, chunk.covered - (engine.position - request.source_position))
            ahead = 0.0
            if chunk.fate is Fate.RUNNING and not driver.lockstep:
                ticks = math.ceil(round(status.policy_latency * driver.hz, 6))
                stride = max(line.stride, min(1.0, engine.rate))  # It may be gathering speed.
                ahead = ticks * stride * engine.space.profile.hz / driver.hz
        # A splice can skip the part of a row that targets have passed, but not for increments.
        row = round(covered) if engine.space.still else math.floor(round(covered, 6))
        delay = math.ceil(round(covered + ahead - row, 6)) if ahead else 0
        return Progress(self._newest, row, delay)
