"""The sources in flight recordings."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from freespeed.calibration.sources import CalibrationError, Source, source_of
from freespeed.calibration.traces import Trace, trace
from freespeed.motion.profile import Profile
from freespeed.motion.space import Array, Row, Space
from freespeed.recording.fields import read_numbers
from freespeed.recording.reader import Run, read_runs
from freespeed.recording.timeline import timeline

_BREAKS = ("gap", "reset", "stall", "connect_driver", "disconnect_driver", "watch")


def flight_sources(paths: Sequence[Path], space: Space, wanted: int | None) -> list[Source]:
    """One for each episode that took a chunk, or only for those with the `wanted` number."""
    sources = []
    for run in read_runs(paths):
        name = next(iter(run.files.values()))
        for theirs, own in zip(_terms(run.profile), _terms(space.profile), strict=True):
            if theirs != own:
                raise CalibrationError(
                    f"{name} was recorded with {theirs}, but profile {space.profile.name} has {own}"
                )
        chunks, traces = _episodes(run, space)
        lacking = "the driver did not send one in every policy period"
        about = "the driver's" if any(traces.values()) else lacking
        for number in (number for number in chunks if wanted in (None, number)):
            source = source_of(f"{name}, episode {number}", chunks[number], space)
            sources.append(replace(source, traces=traces[number], about_states=about))
    if paths and wanted is not None and not sources:
        raise CalibrationError(f"the flight recording has no chunks of episode {wanted}")
    return sources


def _terms(profile: Profile) -> tuple[str, ...]:
    """What a profile must share with the recorded one, for a row to mean the same."""
    modes = " and ".join(sorted({str(group.mode) for group in profile.groups if group.moves}))
    return f"{profile.width} columns", f"the mode {modes}", f"hz = {profile.hz:g}"


def _episodes(run: Run, space: Space) -> tuple[dict[int, list[Array]], dict[int, list[Trace]]]:
    """The chunks and the traces of each episode, by its number."""
    chunks, traces = defaultdict(list), defaultdict[int, list[Trace]](list)
    actions: list[Row] = []
    states: dict[int, Array] = {}
    episode = next((moment.episode for moment in timeline(run)), 1)
    sequence, periods, ticked, lockstep = 0, 1.0, None, False
    for kind, entry in run.taken():
        command = entry.tick.command
        late = not lockstep and ticked and entry.time - ticked > command.valid_for
        if kind in _BREAKS or (kind == "tick" and (late or not command.action)):
            traces[episode] += _traces(space, actions, states, periods)
            actions, states = [], {}
        match kind:
            case "chunk":
                rows = read_numbers(entry.chunk.actions).reshape(-1, space.width)
                chunks[episode].append(rows[: space.profile.horizon])
            case "observe":
                report = entry.observe
                waiting = max(0, sequence - report.ack) if report.HasField("ack") else 0
                state = read_numbers(report.state).ravel()
                if len(state) == space.width and waiting <= len(actions):
                    states[len(actions) - waiting] = state
            case "tick":
                episode, sequence, ticked = command.episode, command.sequence, entry.time
                periods = space.profile.hz / entry.tick.hz
                if command.action:
                    actions.append(command.action[:])
            case "connect_driver":
                lockstep = entry.connect_driver.lockstep
            case "reset":
                episode, lockstep = entry.reset.episode, entry.reset.checkpoint.driver.lockstep
    traces[episode] += _traces(space, actions, states, periods)
    return chunks, traces


def _traces(
    space: Space, actions: list[Row], states: dict[int, Array], periods: float
) -> list[Trace]:
    """Wherever a state came in every policy period.

    Each action lasts so many `periods`. A state's key is how many of them had been executed.
    """
    known, found = np.array(sorted(states), int), []
    for part in np.split(known, np.flatnonzero(np.diff(known) > max(1, 1.5 / periods)) + 1):
        if len(part) > 1:
            table = np.full((part[-1] - part[0] + 1, space.width), np.nan)
            table[part - part[0]] = [states[index] for index in part]
            sent = np.array(actions[part[0] : part[-1]])
            found += trace(space, sent, table, np.arange(len(table), dtype=float) * periods)
    return found
