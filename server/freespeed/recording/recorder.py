"""An engine that notes each event and its answer. Another thread does the writing."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from freespeed.engine.engine import Engine
from freespeed.engine.events import Answer, Ask, Event, Watch
from freespeed.engine.state import Receipt, Settings
from freespeed.motion.chunk import Chunk, Fate
from freespeed.motion.profile import Profile
from freespeed.recording import entries
from freespeed.recording.backlog import Backlog
from freespeed.recording.fields import numbers_of
from freespeed.recording.files import Files
from freespeed.recording.format import make_header
from freespeed.recording.writer import Writer
from freespeed.service.tick_schedule import TickSchedule

_ARRAYS = ("actions", "origin", "state")
_ENDED = (Fate.DONE, Fate.DISCARDED)


@contextmanager
def recorded_engine(
    profile: Profile,
    rule: str,
    rate: float,
    settings: Settings,
    schedule: TickSchedule,
    path: Path,
    max_mb: float,
    keep: int,
) -> Iterator[Engine]:
    """An engine that is recorded into `path` until the block ends."""
    backlog = Backlog()
    engine = RecordedEngine(profile, rule, rate, settings, backlog)
    header = make_header(profile, rule, rate, settings, time.time_ns())
    writer = Writer(backlog, header, Files(path, max_mb, keep, backlog.complain), schedule)
    try:
        yield engine
    finally:
        writer.close()


class RecordedEngine(Engine):
    """Behaves exactly as its base class. A `Watch` or `Ask` that comes to nothing is not noted."""

    def __init__(
        self, profile: Profile, rule: str, rate: float, settings: Settings, backlog: Backlog
    ) -> None:
        super().__init__(profile, rule, rate, settings)
        self._backlog = backlog
        self._unfinished: dict[int, Chunk] = {}

    def handle(self, now: float, event: Event[Answer]) -> Answer:
        try:
            answer = super().handle(now, event)
        except Exception as error:  # A refusal can change the engine too.
            self._note(now, event, None, entries.refusal_of(error))
            raise
        if isinstance(answer, Receipt):
            self._unfinished[answer.number] = answer.chunk
        if answer or not isinstance(event, Ask | Watch):
            self._note(now, event, answer, None)
        return answer

    def _note(
        self, now: float, event: Event[Any], answer: object, refusal: tuple[str, str] | None
    ) -> None:
        given = {name: getattr(event, name, None) for name in _ARRAYS}
        most = self.space.max_rows * self.space.width
        kept = {name: numbers_of(value, most) for name, value in given.items() if value is not None}
        make = partial(entries.entry_of, replace(event, **kept), answer, refusal, self.driver)
        self._backlog.put((now, make, sum(array.size for array in kept.values())))
        for number in [n for n, chunk in self._unfinished.items() if chunk.fate in _ENDED]:
            make = partial(entries.outcome_of, number, self._unfinished.pop(number))
            self._backlog.put((now, make, 0))
