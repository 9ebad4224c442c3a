"""The motion in a user's files, less its glitches."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from freespeed.calibration.copies import without_copies
from freespeed.calibration.traces import Trace, trace
from freespeed.data.episodes import SAME_MEASURED_RATE, RecordedEpisode
from freespeed.data.mismatch import advice
from freespeed.data.timing import rate_of
from freespeed.engine.offline import MAX_RECORDING_ROWS
from freespeed.errors import FreeSpeedError
from freespeed.motion.checks import MAX_OVERSIZE, check_rows, oversizes
from freespeed.motion.gauge import Gauge
from freespeed.motion.refusal import RefusalError
from freespeed.motion.space import Array, Space

# A step is a glitch if it is this many times the largest that is kept up for three steps in five.
_GLITCH = 3.0
_MOST_REFUSED = 0.2


class CalibrationError(FreeSpeedError, ValueError):
    """Files that a profile cannot be fitted to."""


@dataclass(frozen=True)
class Stretch:
    """Rows that follow one another with no seam or glitch between them."""

    rows: Array
    steps: Array
    """For targets, one fewer than the rows: the way to the first is not the policy's own step."""


@dataclass(frozen=True)
class Source:
    """One episode."""

    name: str
    stretches: list[Stretch]
    glitches: int
    traces: Sequence[Trace] = ()
    """Where it has the measured state."""
    about_states: str = ""
    contradiction: tuple[float, float] | None = None
    """The rate that it declares, and that of its column of time, if they differ."""


def episode_source(episode: RecordedEpisode, space: Space) -> Source:
    """The motion in an episode. No step is ever taken between two logged chunks."""
    chunks, episode = _chunks(episode, space), without_copies(episode, space.profile)
    states, about = episode.states, episode.about_states
    if states is not None and (space.has_offsets or episode.rows.ndim > 2):
        states, about = None, "it is not used, since the actions are offsets or logged chunks"
    source = source_of(episode.name, chunks, space, states, episode.names)
    return replace(source, about_states=about, contradiction=_contradiction(episode))


def running_median(values: Array, width: int) -> Array:
    """The median of each `width` values in a row, or of all if there are fewer."""
    windows = np.lib.stride_tricks.sliding_window_view(values, min(width, len(values)))
    medians: Array = np.sort(windows, axis=1)[:, (windows.shape[1] - 1) // 2]
    return medians


def _contradiction(episode: RecordedEpisode) -> tuple[float, float] | None:
    if episode.hz is None or not episode.declared or episode.seconds is None:
        return None
    timed = rate_of(episode.seconds)
    return (
        None if math.isclose(timed, episode.hz, rel_tol=SAME_MEASURED_RATE) else (episode.hz, timed)
    )


def _chunks(episode: RecordedEpisode, space: Space) -> list[Array]:
    table, horizon = episode.rows, space.profile.horizon
    logged = table.ndim == 3 and len(table) > 1
    chunks = []
    for index, rows in enumerate(table if logged else [table]):
        try:
            chunks.append(check_rows(space, rows, MAX_RECORDING_ROWS))
        except RefusalError as error:
            where = f"{episode.name}, chunk {index}" if logged else episode.name
            raise CalibrationError(f"{where}: {error.message.replace('the chunk', 'it')}") from None
    if logged:
        return [rows[:horizon] for rows in chunks]
    if space.has_offsets:
        return [chunks[0][first : first + horizon] for first in range(0, len(chunks[0]), horizon)]
    return chunks


def source_of(
    name: str,
    chunks: list[Array],
    space: Space,
    states: Array | None = None,
    names: Sequence[str] = (),
) -> Source:
    """The motion in `chunks`, whose columns have those `names` and rows those `states`."""
    try:
        each = [space.steps(rows) for rows in chunks]
    except ValueError:
        raise CalibrationError(f"{name}: a row does not spell a rotation") from None
    rows, steps = np.concatenate(chunks), np.concatenate(each)
    refused = space.max_jump.sizes(steps) > 1
    for _, sizes in oversizes(space, steps):
        refused |= sizes > MAX_OVERSIZE
    if not space.has_offsets:
        refused |= ((rows < space.low) | (rows > space.high)).any(1)
    if refused.sum() > max(2, _MOST_REFUSED * len(rows)):
        raise CalibrationError(
            f"{name}: {refused.sum()} of {len(rows)} rows leap or lie outside the bounds of "
            f"profile {space.profile.name}: check the profile and the units. "
            + advice(space.profile, rows, names)
        )
    bad = refused | _spikes(space, steps)
    starts = np.cumsum([0, *map(len, chunks)])
    edges = np.unique(np.concatenate((starts, np.flatnonzero(bad), np.flatnonzero(bad) + 1)))
    lead = 1 if space.targets else 0
    spans = [(a, b) for a, b in pairwise(edges) if not bad[a] and b > a + lead]
    stretches = [Stretch(rows[a:b], steps[a + lead : b]) for a, b in spans]
    traces = [] if states is None else [trace(space, rows[a:b], states[a:b]) for a, b in spans]
    return Source(name, stretches, int(bad.sum()), [each for found in traces for each in found])


def _spikes(space: Space, steps: Array) -> NDArray[np.bool_]:
    """Which steps are far larger than any that their group keeps up."""
    spikes = np.zeros(len(steps), bool)
    for group in space.profile.groups:
        if group.moves and group.kind != "hand":  # Fingers may close in one step.
            sizes = Gauge([(group, group.top_step)]).sizes(steps)
            # Repeated rows say nothing about how large a step is; one or two lone steps are spikes.
            moving = np.pad(sizes[sizes > 0], 2)
            spikes |= sizes > _GLITCH * running_median(moving, 5).max()
    return spikes
