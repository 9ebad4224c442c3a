"""What another rule or rate would have sent for the rows that a run executed.

This is open loop. At another speed the policy would have been asked at other moments, so its
replies cannot be delivered as they were. Each chunk is cut to the rows that ran instead, and is
always there in time.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from freespeed.engine.driver import Driver
from freespeed.engine.engine import Engine
from freespeed.engine.events import ConnectDriver, Report, SetRate, Submit, Tick
from freespeed.engine.offline import starting_state
from freespeed.engine.state import Command
from freespeed.motion.chunk import Chunk, Fate
from freespeed.motion.refusal import RefusalError
from freespeed.motion.rules import make_rule
from freespeed.motion.space import Array, Row
from freespeed.recording.fields import read_numbers
from freespeed.recording.reader import Run


@dataclass
class _Totals:
    """Totals of the commands that are not holds."""

    commands: int = 0
    seconds: float = 0.0
    source_steps: float = 0.0

    def add(self, stride: float, hz: float, policy_hz: float) -> None:
        """Count one command."""
        self.commands += 1
        self.seconds += 1 / hz
        self.source_steps += stride * policy_hz / hz


class WouldSend(NamedTuple):
    """A command that would have been sent."""

    seconds: float
    """Of motion, up to the end of this command."""
    episode: int
    command: Command


class _Piece(NamedTuple):
    """The rows of one chunk that ran."""

    rows: Array
    origin: Row | None
    continues: bool
    rate: float
    hz: float
    episode: int


class WhatIf:
    """Iterate over `commands`; the totals are complete afterwards."""

    def __init__(self, run: Run, rule: str | None, rate: float | None) -> None:
        self._run, self._rate = run, rate
        self._rule = make_rule(rule or run.rule, run.profile).whole()
        self.recorded, self.replayed = _Totals(), _Totals()
        self.refused = 0
        """Chunks that could not be played even from rest."""

    def commands(self) -> Iterator[WouldSend]:
        """Every command that moves."""
        for _, passage in groupby(self._pieces(), bool):
            pieces = deque(piece for piece in passage if piece)
            while count := len(pieces):
                yield from self._play(pieces)
                if len(pieces) == count:
                    pieces.popleft()
                    self.refused += 1

    def _pieces(self) -> Iterator[_Piece | None]:
        """The rows that ran, in order, with None wherever the robot came to rest."""
        profile = self._run.profile
        chunks: dict[int, tuple[Array, bool]] = {}
        rate, hz, episode = 1.0, profile.hz, 0
        for kind, entry in self._run.taken():
            match kind:
                case "tick" if not entry.tick.command.hold:
                    command = entry.tick.command
                    if (entry.tick.hz, command.episode) != (hz, episode):
                        yield None
                    rate, hz, episode = command.resume_rate, entry.tick.hz, command.episode
                    self.recorded.add(command.stride, hz, profile.hz)
                case "chunk":
                    rows = read_numbers(entry.chunk.actions).reshape(-1, profile.width)
                    continues = entry.chunk.continues or entry.chunk.HasField("request")
                    chunks[entry.chunk.number] = (rows, continues)
                case "outcome" if entry.outcome.number in chunks:
                    outcome = entry.outcome
                    rows, continues = chunks.pop(outcome.number)
                    rows = rows[round(outcome.skip) : max(0, round(outcome.covered))]
                    origin = outcome.origin[:] or None
                    for first in range(0, len(rows), profile.horizon):
                        part = rows[first : first + profile.horizon]
                        yield _Piece(part, origin, continues or first > 0, rate, hz, episode)
                    if outcome.discarded and len(rows):
                        yield None
                case "gap":
                    chunks.clear()
                    yield None

    def _play(self, pieces: deque[_Piece]) -> Iterator[WouldSend]:
        """Play `pieces` from rest and take them out, up to one that cannot follow the last."""
        engine, queued, follows = self._set_out(pieces[0]), deque[Chunk](), True
        while True:
            while follows and len(queued) < len(pieces) and engine.has_room:
                piece = pieces[len(queued)]
                event = Submit(piece.rows, continues=piece.continues, origin=piece.origin)
                try:
                    queued.append(engine.handle(0.0, event).chunk)
                except RefusalError:
                    follows = False
            if not queued:
                return
            piece = pieces[0]
            engine.handle(0.0, SetRate(self._rate or piece.rate))
            command = engine.handle(0.0, Tick())
            engine.handle(0.0, Report())
            if command and not command.hold:
                self.replayed.add(command.stride, piece.hz, engine.space.profile.hz)
                yield WouldSend(self.replayed.seconds, piece.episode, command)
            while queued and queued[0].fate is Fate.DONE:
                del queued[0], pieces[0]
            # A piece is discarded if it is too far from the last: the robot was moved in between.
            if not queued or queued[0].fate is Fate.DISCARDED:
                return

    def _set_out(self, piece: _Piece) -> Engine:
        """An engine whose imagined robot stands at the start of `piece`."""
        engine = Engine(self._run.profile, self._rule, self._rate or piece.rate)
        engine.handle(0.0, ConnectDriver(Driver(piece.hz, lockstep=True)))
        space, rows = engine.space, piece.rows
        if space.has_offsets and piece.origin:
            state = space.from_offsets(rows[:1], piece.origin)[0].tolist()
        else:
            state = starting_state(space, rows)
        engine.handle(0.0, Report(state=state))
        return engine
