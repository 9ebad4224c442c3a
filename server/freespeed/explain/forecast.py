"""A track played again at another rate, by a real engine on a fake clock.

An imagined policy answers with the rows that followed, as late as the real one did. So this is open
loop: it knows nothing of success, or of what the real policy would have made of the speed.
"""

import math
from collections.abc import Iterator
from itertools import cycle
from statistics import median

import numpy as np
from msgspec.structs import replace

from freespeed.engine import events
from freespeed.engine.engine import Engine
from freespeed.engine.offline import starting_state
from freespeed.engine.state import Command
from freespeed.errors import FreeSpeedError
from freespeed.explain.account import Account
from freespeed.explain.track import TOO_LITTLE, Passage, Track
from freespeed.motion.chunk import Chunk
from freespeed.motion.profile import Profile
from freespeed.motion.refusal import RefusalError

_FINEST_HZ = 100.0
"""A faster driver is imagined at this rate, which takes less time to work out."""
_STILL = 0.02
"""Of a top step."""
_FEWEST_SECONDS = 1.0
_SLOWEST_RATE = 0.01
"""A passage that gets on more slowly is given up."""


def forecast(track: Track, rate: float) -> Account:
    """Where the time would go if the operator asked for `rate`, with no limit set.

    The answer's `rate` is the realized rate to expect. Raises a FreeSpeedError if the robot has
    moved for less than a second.
    """
    motion, account = track.motion, Account()
    for passage in motion.passages:
        engine = _Imagined(track, rate)
        for command, stride in engine.play(passage):
            cause = "policy_latency" if command.hold == "starved" else command.limited_by.value
            account.add(engine.tick, stride, rate, "slowed", cause.replace("none", "rule"))
            account.lost["slowed", "slow_driver"] += engine.tick * (motion.pace - 1)
    if account.source_seconds < _FEWEST_SECONDS:
        raise FreeSpeedError(TOO_LITTLE)
    return account


def fed_stride(track: Track, rows: int, latency: float) -> float:
    """The highest stride that replies of so many rows and seconds feed; 0 if they feed none."""
    return _Imagined(track, track.max_rate).fed_stride(rows, latency)


def offsets_as_targets(profile: Profile) -> Profile:
    """`profile` for rows that are played with no word of where the robot stood."""
    groups = tuple(
        replace(g, mode="absolute", frame=None, bounds=None) if g.mode == "offset" else g
        for g in profile.groups
    )
    return replace(profile, groups=groups)


class _Imagined(Engine):
    """For one passage. It is told what the measured state showed, and so needs only the first."""

    def __init__(self, track: Track, rate: float) -> None:
        motion = track.motion
        profile, driver = replace(offsets_as_targets(track.profile), learn=False), motion.driver
        super().__init__(profile, track.rule, rate)
        hz = driver.hz if driver.lockstep else min(driver.hz, max(_FINEST_HZ, profile.hz))
        self.handle(0.0, events.ConnectDriver(replace(driver, hz=hz, paced=False)))
        if motion.asked:
            self.handle(0.0, events.ConnectPolicy())
        self.tick, self._motion = 1 / hz, motion
        self._player.learner.use = track.response
        self._waits = motion.asked or median(motion.latencies) > 0

    def fed_stride(self, rows: int, latency: float) -> float:
        driver, chunk = self._motion.driver, Chunk(np.zeros((rows, 0)), rows, 0.0)
        self._player.set_clock(self.space.profile.hz / driver.hz, driver.lockstep)
        self._requests.interval = self._motion.interval
        schedule = self._requests.schedule(chunk, driver, latency, self.rate)
        return schedule.fed_stride if schedule.overlaps else 0.0

    def play(self, passage: Passage) -> Iterator[tuple[Command, float]]:
        """Each command from the first move on, and its realized rate.

        An arm that idles at either end of the passage is left out.
        """
        space, motion, learner = self.space, self._motion, self._player.learner
        rows = np.array(passage.rows + [space.hold(passage.rows[-1])] * motion.rows)
        sizes = space.top_step.sizes(space.steps(rows[: len(passage.contact)]))
        if not (moving := np.flatnonzero(sizes > _STILL).tolist()):
            return
        margin, seconds = round(_FEWEST_SECONDS * space.profile.hz), self.tick * motion.pace
        first, end = max(0, moving[0] - margin), min(len(sizes), moving[-1] + margin)
        start = (not first and passage.start) or starting_state(space, rows[first:])
        self.handle(0.0, events.Report(state=start))
        every = max(motion.driver.batch, round(motion.interval / seconds))
        latencies, place, due = cycle(motion.latencies), float(first), math.inf
        chunks: list[tuple[int, Chunk]] = []
        for tick in range(round(end / space.profile.hz / _SLOWEST_RATE / self.tick)):
            now = tick * seconds
            self.handle(now, events.Report(has_observation=not tick % every))
            if due == math.inf and (request := self.handle(now, events.Ask())):
                due, row, event = now + next(latencies), round(place), events.Submit((), request.id)
            elif due == math.inf and self._wants_unasked:
                row = chunks[-1][0] + chunks[-1][1].horizon if chunks else first
                due, event = now + next(latencies), events.Submit((), continues=not self._waits)
            if due <= now:
                try:
                    event = replace(event, actions=rows[row : row + motion.rows])
                    chunks, due = [*chunks[-1:], (row, self.handle(due, event).chunk)], math.inf
                except RefusalError:
                    return
            learner.contact = passage.contact[int(place)]
            before = self.totals.motion
            if (command := self.handle(now, events.Tick())) and command.position:
                yield command, (self.totals.motion - before) / self._player.periods
            place = max([place] + [row + chunk.covered for row, chunk in chunks if chunk.covered])
            if place >= end:
                return

    @property
    def _wants_unasked(self) -> bool:
        return not self._motion.asked and (self.wants_chunk if self._waits else self.has_room)
