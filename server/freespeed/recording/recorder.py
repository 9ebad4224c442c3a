"""An engine that notes each call and its result. Another thread does the writing."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from numpy.typing import ArrayLike

from freespeed.engine.chunk import Chunk, Fate
from freespeed.engine.engine import Engine
from freespeed.engine.messages import Command, Driver, Receipt, Request, Settings, Submission
from freespeed.motion.profile import MAX_ROWS, Profile
from freespeed.recording import entries
from freespeed.recording.backlog import Backlog, Write
from freespeed.recording.files import Files
from freespeed.recording.format import make_header
from freespeed.recording.writer import Writer
from freespeed.service.tick_schedule import TickSchedule

_Result = TypeVar("_Result")
_PLAIN = Submission()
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
    writer = Writer(backlog, header, Files(path, max_mb, keep), schedule)
    try:
        yield engine
    finally:
        writer.close()


class RecordedEngine(Engine):
    """Behaves exactly as its base class. Idle `watch` and `request` calls are not noted."""

    def __init__(
        self, profile: Profile, rule: str, rate: float, settings: Settings, backlog: Backlog
    ) -> None:
        super().__init__(profile, rule, rate, settings)
        self.__backlog = backlog
        self.__unfinished: list[tuple[int, Chunk]] = []
        self.__now = time.monotonic()

    def set_rate(self, now: float, rate: float | None) -> None:
        self.__noted(now, entries.write_rate, (rate,), super().set_rate, now, rate)

    def reset(self, now: float) -> None:
        self.__call(now, entries.write_reset, (0, None), super().reset, now)
        self.__note(now, entries.write_reset, (self.episode, self.checkpoint()))

    def shut_down(self, now: float) -> None:
        self.__noted(now, entries.write_flag, ("shut_down",), super().shut_down, now)

    def connect_driver(
        self, now: float, driver: Driver, remembered: tuple[float, float] | None = None
    ) -> None:
        given = (driver, remembered)
        self.__noted(now, entries.write_driver, given, super().connect_driver, now, *given)

    def disconnect_driver(self, now: float) -> None:
        kind = ("disconnect_driver",)
        self.__noted(now, entries.write_flag, kind, super().disconnect_driver, now)

    def observe(
        self, now: float, ack: int | None, state: ArrayLike | None, has_observation: bool
    ) -> None:
        kept = None if state is None else entries.copy_of(state, self.space.width)
        given, call = (ack, kept, has_observation), super().observe
        self.__noted(now, entries.write_report, given, call, now, ack, state, has_observation)

    def tick(self, now: float) -> Command | None:
        command = self.__call(now, entries.write_tick, (self.driver,), super().tick, now)
        self.__note(now, entries.write_tick, (self.driver, command))
        return command

    def watch(self, now: float) -> bool:
        changed = self.__call(now, entries.write_flag, ("watch",), super().watch, now)
        if changed:
            self.__note(now, entries.write_flag, ("watch",))
        return changed

    def connect_policy(self, needs_observation: bool = False) -> None:
        given = (needs_observation,)
        self.__noted(self.__now, entries.write_policy, given, super().connect_policy, *given)

    def disconnect_policy(self) -> None:
        kind = ("disconnect_policy",)
        self.__noted(self.__now, entries.write_flag, kind, super().disconnect_policy)

    def request(self, now: float) -> Request | None:
        request = super().request(now)
        if request:
            self.__note(now, entries.write_request, (request,))
        return request

    def submit(self, now: float, actions: ArrayLike, about: Submission = _PLAIN) -> Receipt:
        width, write = self.space.width, entries.write_chunk
        rows = entries.copy_of(actions, MAX_ROWS * width)
        origin = None if about.origin is None else entries.copy_of(about.origin, width)
        given = (rows, origin, about._replace(origin=None))
        call = super().submit
        receipt = self.__call(now, write, given, call, now, actions, about, numbers=rows.size)
        number = self.totals.chunks
        self.__unfinished.append((number, receipt.chunk))
        self.__note(now, write, (*given, number, receipt.chunk.inconsistency), rows.size)
        return receipt

    def __noted(
        self,
        now: float,
        write: Write,
        values: tuple[Any, ...],
        method: Callable[..., None],
        *arguments: Any,
    ) -> None:
        """Make a call that has no result, and note it."""
        self.__call(now, write, values, method, *arguments)
        self.__note(now, write, values)

    def __call(
        self,
        now: float,
        write: Write,
        values: tuple[Any, ...],
        method: Callable[..., _Result],
        *arguments: Any,
        numbers: int = 0,
    ) -> _Result:
        """Make a call, and note it only if it raises: a refusal can change the engine too."""
        self.__now = now
        try:
            return method(*arguments)
        except Exception as error:
            self.__backlog.put((now, write, values, entries.refusal_of(error), numbers))
            raise

    def __note(self, now: float, write: Write, values: tuple[Any, ...], numbers: int = 0) -> None:
        self.__backlog.put((now, write, values, None, numbers))
        for _, chunk in self.__unfinished:
            if chunk.fate in _ENDED:
                self.__note_outcomes(now)
                break

    def __note_outcomes(self, now: float) -> None:
        chunks, self.__unfinished = self.__unfinished, []
        for numbered in chunks:
            if numbered[1].fate in _ENDED:
                self.__backlog.put((now, entries.write_outcome, numbered, None, 0))
            else:
                self.__unfinished.append(numbered)
