"""Keeps the last minute of motion, at little cost to a tick, and makes a track of it."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby
from statistics import median_high

import numpy as np
from msgspec.structs import replace

from freespeed.engine.driver import Driver
from freespeed.engine.engine import Engine
from freespeed.engine.events import Report, Submit
from freespeed.engine.learnt import ResponseUse
from freespeed.engine.limits import Limits
from freespeed.engine.state import Command, Receipt
from freespeed.explain.track import Motion, Passage, Track
from freespeed.motion.checks import GiveWay, is_jump
from freespeed.motion.chunk import Chunk, Rows
from freespeed.motion.profile import Profile
from freespeed.motion.rates import MAX_RATE
from freespeed.motion.rules import Rule
from freespeed.motion.space import Space

_KEPT_SECONDS = 60.0
"""Of source steps."""
_KEPT_CHUNKS, _KEPT_NUMBERS = 512, 1_000_000
_MOST_NUMBERS = 100_000
"""In a track, which has to fit into one message."""
_LAST_CHUNKS = 16
"""Those that say how the policy answers now."""


@dataclass
class _Taken:
    chunk: Chunk
    asked: bool
    latency: float
    episode: int
    position: float
    """In its episode, when it came."""
    covered: float
    """The source steps of all episodes by then."""
    contact: list[tuple[float, float]] = field(default_factory=list)
    """Each position at which that changed until the next chunk came, and its value from there."""
    commanded: float = 0.0
    """The seconds of the commands that moved the robot meanwhile."""
    late: float = 0.0
    """Those by which they came late."""


class Keeper:
    """Is told of each chunk, command and observation, and keeps the last minute of motion."""

    def __init__(self, space: Space) -> None:
        self._space, self._numbers, self._covered = space, 0, 0.0
        self._kept = min(_KEPT_SECONDS * space.profile.hz, _MOST_NUMBERS / space.width)
        self._taken: deque[_Taken] = deque()
        self._driver: Driver | None = None
        self._intervals: deque[float] = deque(maxlen=15)
        self._observed_at = self._due = -np.inf
        self._starved, self._contact, self._sped_up = 0.0, MAX_RATE, False

    def note(self, engine: Engine, now: float, event: object, answer: object) -> None:
        """`engine` has taken an event, and given that answer."""
        if isinstance(answer, Command) and engine.driver:
            moved = (answer.hold or "", answer.stride, answer.position)
            self.command(now, engine.driver, *moved, engine.contact)
        elif isinstance(event, Report) and event.has_observation:
            self.observation(now)
        elif isinstance(event, Submit) and isinstance(answer, Receipt):
            latency = None if event.request is None else answer.latency or 0.0
            self.chunk(answer.chunk, latency, engine.episode, engine.position)

    def observation(self, now: float) -> None:
        """The driver has sent one."""
        if self._observed_at > -np.inf:
            self._intervals.append(now - self._observed_at)
        self._observed_at = now

    def chunk(self, chunk: Chunk, latency: float | None, episode: int, position: float) -> None:
        """A chunk was taken there. Only a reply has a `latency`. `chunk` will tell how it ran."""
        asked, taken = latency is not None, self._taken
        taken.append(
            _Taken(chunk, asked, latency or self._starved, episode, position, self._covered)
        )
        taken[-1].contact.append((position, self._contact))
        self._numbers, self._starved = self._numbers + chunk.rows.size, 0.0
        while len(taken) > 1 and (
            taken[1].covered < self._covered - self._kept
            or len(taken) > _KEPT_CHUNKS
            or self._numbers > _KEPT_NUMBERS
        ):
            self._numbers -= taken.popleft().chunk.rows.size

    def command(
        self, now: float, driver: Driver, hold: str, stride: float, position: float, contact: float
    ) -> None:
        """A command went out that ends at `position`, while `contact` was the highest stride."""
        late, self._due = now - self._due, now + 1 / driver.hz
        self._starved = self._starved + 1 / driver.hz if hold == "starved" else 0.0
        if self._taken and not hold:
            last, self._driver = self._taken[-1], driver
            self._covered += stride * self._space.profile.hz / driver.hz
            self._sped_up |= stride > 1.1
            last.commanded += 1 / driver.hz
            last.late += late if late < driver.patience and not driver.lockstep else 0.0
            if contact != self._contact and position >= last.contact[-1][0] + 1:
                last.contact.append((position, contact))
                self._contact = contact

    def track(
        self,
        learnt: Profile,
        response: ResponseUse,
        rule: Rule,
        max_rate: float,
        limits: Limits,
        give_way: GiveWay = lambda: None,
    ) -> Track | None:
        """None if no chunk has run. Any thread may call it, and it gives way between chunks."""
        if (motion := self._motion(give_way)) is None:
            return None
        if not self._sped_up:
            # No command has yet tried to pass a learnt top speed. A true one shows as contact too.
            pairs = zip(learnt.groups, self._space.profile.groups, strict=True)
            groups = tuple(replace(group, top_speed=stated.top_speed) for group, stated in pairs)
            learnt = replace(learnt, groups=groups)
        lowest = (limits.lowest, limits.ceiling) if limits.ceiling < max_rate else None
        return Track(motion, learnt, response, rule.name, rule.constants(learnt), max_rate, lowest)

    def _motion(self, give_way: GiveWay) -> Motion | None:
        space, taken, driver = self._space, list(self._taken), self._driver
        ran = [each for each in taken if each.chunk.covered > each.chunk.skip]
        if not (ran and driver):
            return None
        passages: list[Passage] = []
        for _, own in groupby(taken, lambda each: each.episode):
            passages += _passages(space, list(own), int(self._kept), give_way)
        last = [each for each in ran[-_LAST_CHUNKS:] if each.asked == ran[-1].asked]
        commanded, late = sum(x.commanded for x in taken), sum(x.late for x in taken)
        return Motion(
            passages,
            driver,
            pace=max(1.0, 1 + late / commanded) if commanded else 1.0,
            interval=0.0 if driver.lockstep else median_high(list(self._intervals) or [0.0]),
            asked=ran[-1].asked,
            rows=median_high(len(each.chunk.rows) for each in last),
            latencies=[each.latency for each in last],
        )


def _passages(space: Space, taken: list[_Taken], most: int, give_way: GiveWay) -> Iterator[Passage]:
    """Those of one episode, with at most `most` rows of a chunk. A new one begins after a stop."""
    changes = np.array([change for each in taken for change in each.contact[:]])
    passage, position, stopped = Passage(None, [], []), 0.0, True
    for each in taken:
        give_way()
        chunk, begin = each.chunk, max(position, each.position)
        position = begin + max(0.0, chunk.covered - chunk.skip)
        if not (count := min(most, round(position) - round(begin))):
            continue
        rows, contact = passage.rows, passage.contact
        last = rows[len(contact) - 1] if rows else None
        first = min(round(chunk.skip), len(chunk.rows) - count)
        own = Rows(space, chunk, chunk.origin or last or space.neutral)
        own_rows = own.take(0, first + count + space.profile.horizon, space.neutral)
        if stopped or not last or is_jump(space, own_rows[first].tolist(), last):
            yield from [passage] if rows else ()
            passage = Passage(chunk.origin, rows := [], contact := [])
        rows[len(contact) :] = own_rows[first:].tolist()
        places = changes[:, 0].searchsorted(begin + np.arange(1, count + 1)) - 1
        contact += changes[places.clip(0), 1].tolist()
        stopped = bool(chunk.why)
    yield from [passage] if passage.rows else ()
