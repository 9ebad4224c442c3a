"""Feeding a run's events to an engine again, to confirm that they give the same results."""

import math
from dataclasses import dataclass

from msgspec.structs import replace

from freespeed.engine.checkpoint import EpisodeStart
from freespeed.engine.engine import Engine
from freespeed.engine.events import Resume, SetRate, Submit
from freespeed.engine.state import Command, Request
from freespeed.motion.refusal import RefusalError
from freespeed.recording import entries, fields
from freespeed.recording.format import RecordingError
from freespeed.recording.reader import Run
from freespeed.service.wire import write_command
from freespeed_client.v1 import recording_pb2 as pb
from freespeed_client.v1 import speed_control_pb2 as wire

TOLERANCE = 1e-9
"""Absolute and relative. Machines differ in the last bits of exp, sin and matrix products."""

_COMPARED = ("sequence", "episode", "hold_reason", "action", "source_position", "stride", "rate")


@dataclass
class Verdict:
    """How a run compared."""

    confirmed: int = 0
    unchecked: int = 0
    """Commands between missing entries and the next checkpoint."""
    difference: str | None = None
    """The first one. Nothing after it was looked at."""


def confirm(run: Run) -> Verdict:
    """Replay `run` up to its first difference."""
    verdict = Verdict()
    replay: _Replay | None = None
    start: float | None = None
    try:
        replay = _Replay(run)
        for path, entry in run.entries():
            is_command = entry.tick.HasField("command")
            if entry.HasField("gap"):
                replay = None
                continue
            start = entry.time if start is None else start
            if replay is None:
                verdict.unchecked += is_command
                if entry.reset.HasField("checkpoint"):
                    replay = _Replay(run, entry)
            elif difference := replay.repeat(entry):
                verdict.difference = f"{path}, {entry.time - start:.3f} s in: {difference}"
                break
            else:
                verdict.confirmed += is_command
    except RefusalError as error:
        raise RecordingError(f"the recording describes an impossible sidecar: {error}") from None
    return verdict


class _Replay:
    """An engine that follows a run from its start, or from the checkpoint of a reset."""

    def __init__(self, run: Run, reset: pb.Entry | None = None) -> None:
        self._engine = Engine(run.profile, run.rule, run.header.rate, run.settings)
        self._rates_resume = run.header.format_version == 1
        self._requests: dict[int, int] = {}
        """The last recorded request's id, and its id here."""
        if reset is not None:
            self._engine.restore(reset.time, fields.read(EpisodeStart, reset.reset))

    def repeat(self, entry: pb.Entry) -> str | None:
        """Feed back the event in `entry`. Returns how its answer differs, if it does."""
        recorded = entry.refusal.reason
        try:
            result, reason, message = self._feed(entry), "", ""
        except Exception as error:
            result, (reason, message) = None, entries.refusal_of(error)
        if reason != recorded and not (reason and recorded and entry.chunk.actions.omitted):
            was = f"refused ({entry.refusal.message!r})" if recorded else "taken"
            now = f"refused ({message!r})" if reason else "taken"
            return f"{entry.WhichOneof('kind')} was {was}, and is now {now}"
        if entry.HasField("tick") and not reason:
            return self._compare(entry.tick, result if isinstance(result, Command) else None)
        if entry.HasField("request"):
            if not isinstance(result, Request):
                return f"request {entry.request.id} went to the policy, and is now not due"
            self._requests = {entry.request.id: result.id}
        return None

    def _feed(self, entry: pb.Entry) -> object:
        event = entries.read_event(entry)
        if isinstance(event, Submit) and event.request is not None:
            event = replace(event, request=self._requests.get(event.request, 0))
        answer = None if event is None else self._engine.handle(entry.time, event)
        if self._rates_resume and isinstance(event, SetRate) and event.rate:
            self._engine.handle(entry.time, Resume())
        return answer

    def _compare(self, tick: pb.RecordedTick, command: Command | None) -> str | None:
        recorded, replayed = tick.command, wire.Command()
        if command is None:
            sent = tick.HasField("command")
            return f"command {recorded.sequence} was sent, and now none is" if sent else None
        if not tick.HasField("command"):
            return f"no command was sent, and now command {command.sequence} is"
        write_command(command, recorded.valid_for, replayed)
        for name in _COMPARED:
            was, now = getattr(recorded, name), getattr(replayed, name)
            if name == "action":
                was, now = was[:], now[:]
            if was != now and not _close(was, now):
                return f"command {recorded.sequence} had {name} {was!r}, and now has {now!r}"
        if tick.binding_limit != command.binding_limit:
            was, now = tick.binding_limit, command.binding_limit
            return f"command {recorded.sequence} had the limit {was!r}, and now has {now!r}"
        return None


def _close(was: object, now: object) -> bool:
    if isinstance(was, list) and isinstance(now, list):
        return len(was) == len(now) and all(map(_close, was, now))
    if isinstance(was, float) and isinstance(now, float):
        return math.isclose(was, now, rel_tol=TOLERANCE, abs_tol=TOLERANCE)
    return False
