"""The sources in a flight recording."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from freespeed.calibration.sources import CalibrationError, Source, source_of
from freespeed.calibration.traces import Trace, trace
from freespeed.motion.space import Array, Row, Space
from freespeed.recording.fields import read_numbers
from freespeed.recording.reader import Run

_BREAKS = ("gap", "reset", "stall", "connect_driver", "disconnect_driver", "watch")


def flight_sources(run: Run, space: Space) -> list[Source]:
    """The chunks that each episode took. The first source has the traces of all."""
    name, profile = next(iter(run.files.values())), space.profile
    if run.profile.width != profile.width:
        raise CalibrationError(
            f"{name} was recorded with {run.profile.width} columns, "
            f"but profile {profile.name} has {profile.width}"
        )
    episodes: dict[int, list[Array]] = {}
    number = 0
    for kind, entry in run.taken():
        if kind == "reset":
            number = entry.reset.episode
        elif kind == "chunk":
            rows = read_numbers(entry.chunk.actions).reshape(-1, profile.width)
            episodes.setdefault(number, []).append(rows[: profile.horizon])
    traces = list(_traces(space, run))
    about = "the driver's" if traces else "the driver did not send one in every policy period"
    sources = [
        replace(source_of(f"{name}, episode {n}", chunks, space), about_states=about)
        for n, chunks in episodes.items()
    ]
    return [replace(source, traces=traces) for source in sources[:1]] + sources[1:]


def _traces(space: Space, run: Run) -> Iterator[Trace]:
    """Wherever the driver sent a state in every policy period."""
    actions: list[Row] = []
    states: dict[int, Array] = {}
    """By the number of those actions that had been executed."""
    sequence, periods, ticked = 0, 1.0, None
    lockstep = False

    def ended() -> Iterator[Trace]:
        known = np.array(sorted(states), int)
        for part in np.split(known, np.flatnonzero(np.diff(known) > max(1, 1.5 / periods)) + 1):
            if len(part) > 1:
                table = np.full((part[-1] - part[0] + 1, space.width), np.nan)
                table[part - part[0]] = [states[index] for index in part]
                sent = np.array(actions[part[0] : part[-1]])
                yield from trace(space, sent, table, np.arange(len(table), dtype=float) * periods)
        actions.clear()
        states.clear()

    for kind, entry in run.taken():
        if kind == "observe":
            waiting = max(0, sequence - entry.observe.ack) if entry.observe.HasField("ack") else 0
            state = read_numbers(entry.observe.state).ravel()
            if len(state) == space.width and waiting <= len(actions):
                states[len(actions) - waiting] = state
        elif kind == "tick":
            command = entry.tick.command
            late = not lockstep and ticked and entry.time - ticked > command.valid_for
            if late or not command.action:
                yield from ended()
            sequence, ticked = command.sequence, entry.time
            periods = space.profile.hz / entry.tick.hz
            if command.action:
                actions.append(command.action[:])
        elif kind in _BREAKS:
            yield from ended()
            if kind == "connect_driver":
                lockstep = entry.connect_driver.lockstep
            elif entry.reset.HasField("checkpoint"):
                lockstep = entry.reset.checkpoint.driver.lockstep
    yield from ended()
