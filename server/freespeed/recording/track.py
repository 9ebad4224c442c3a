"""The track of a recorded run, as its sidecar had it at the end."""

from collections.abc import Iterable
from contextlib import suppress

from freespeed.engine.driver import Driver
from freespeed.engine.learner import Learner
from freespeed.engine.learnt import Evidence
from freespeed.engine.limits import Limits
from freespeed.engine.marks import Mark
from freespeed.engine.sent import Sent
from freespeed.errors import FreeSpeedError
from freespeed.explain.keeper import Keeper
from freespeed.explain.track import TOO_LITTLE, Track
from freespeed.motion.chunk import Chunk
from freespeed.motion.gripper import GripperLog
from freespeed.motion.refusal import RefusalError
from freespeed.motion.space import Row, Space
from freespeed.recording import fields
from freespeed.recording.reader import Run
from freespeed_client.v1 import recording_pb2 as pb


def last_track(runs: list[Run]) -> Track:
    """That of the last run in which a chunk ran. Raises a FreeSpeedError if there is none."""
    for run in reversed(runs):
        reader = _Reader(Space(run.profile))
        for kind, entry in run.taken():
            reader.take(kind, entry)
        known = (reader.learner.profile, reader.learner.use)
        if track := reader.keeper.track(*known, run.rule, run.settings.max_rate, Limits()):
            return track
    raise FreeSpeedError(TOO_LITTLE)


class _Reader:
    """Takes the recorded commands as they are, so the release that made them does not matter."""

    def __init__(self, space: Space) -> None:
        self._space, self.keeper, self.learner = space, Keeper(space), Learner(space)
        self._chunks: dict[int, Chunk] = {}
        self._asked_at, self._episode, self._position = 0.0, 1, 0.0
        self._last: Row | None = None
        self._state: Row = []
        self._set_out(Driver(space.profile.hz))

    def take(self, kind: str | None, entry: pb.Entry) -> None:
        match kind:
            case "connect_driver":
                self._set_out(fields.read(Driver, entry.connect_driver))
            case "reset":
                point = entry.reset.checkpoint
                self._episode, self._position = entry.reset.episode, 0.0
                self._recall(point.learnt)
                self._set_out(
                    fields.read(Driver, point.driver) if point.driver.hz else self._driver
                )
            case "remember":
                self._recall(entry.remember.learnt)
            case "request":
                self._asked_at = entry.time
            case "observe":
                self._report(entry.time, entry.observe)
            case "chunk":
                self._chunk(entry.time, entry.chunk)
            case "outcome" if chunk := self._chunks.pop(entry.outcome.number, None):
                chunk.skip, chunk.covered = entry.outcome.skip, entry.outcome.covered
                chunk.why, chunk.origin = entry.outcome.discarded, entry.outcome.origin[:] or None
            case "tick":
                self._tick(entry.time, entry.tick)

    def _set_out(self, driver: Driver) -> None:
        self._driver, self._last = driver, None
        self._sent = Sent(self._space, self._space.profile.hz / driver.hz)
        self.learner.forget()

    def _recall(self, learnt: Iterable[pb.RecordedEvidence]) -> None:
        with suppress(RefusalError):
            self.learner.recall(tuple(fields.read(Evidence, each) for each in learnt))

    def _report(self, now: float, report: pb.RecordedReport) -> None:
        if report.has_observation:
            self.keeper.observation(now)
        if len(state := report.state.values[:]) == self._space.width:
            self._state = state
            executed = Mark(0.0, GripperLog(), self._sent.count, self._sent.total, self._last, 0.0)
            self.learner.note(self._sent, executed, state)

    def _chunk(self, now: float, recorded: pb.RecordedChunk) -> None:
        rows = fields.read_numbers(recorded.actions).reshape(-1, self._space.width)
        chunk = self._chunks[recorded.number] = Chunk(rows, self._space.profile.horizon, 0.0)
        latency = 0.0 if self._driver.lockstep else now - self._asked_at
        asked = recorded.HasField("request")
        self.keeper.chunk(chunk, latency if asked else None, self._episode, self._position)

    def _tick(self, now: float, tick: pb.RecordedTick) -> None:
        space, command = self._space, tick.command
        if tick.hz != self._driver.hz:  # It connected in a file that was not given.
            self._set_out(Driver(tick.hz))
        if action := command.action[:]:
            self._sent.add(
                space.step(self._last or self._state or action, action, self._sent.periods)
            )
        elif self._last:
            self._set_out(self._driver)
        self._last, self._episode = action or None, command.episode
        self._position = command.source_position
        moved = (command.hold_reason, command.stride, self._position)
        self.keeper.command(now, self._driver, *moved, self.learner.contact)
