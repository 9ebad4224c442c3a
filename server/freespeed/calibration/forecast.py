"""The speed-up that a profile gives on the recorded motion."""

from collections.abc import Iterator, Sequence

import numpy as np

from freespeed.calibration.sources import Source
from freespeed.engine.offline import retime_recording
from freespeed.explain.forecast import offsets_as_targets
from freespeed.motion.checks import is_jump
from freespeed.motion.profile import Profile
from freespeed.motion.space import Array, Space
from freespeed.motion.splice.entry import rows_behind

RATES = (0.2, 0.3, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0)
MAX_STEPS = 3000
"""A forecast plays about this many source steps at most, taken evenly from all files."""
_PASSAGE_STEPS = 500


def speed_ups(
    profile: Profile, sources: list[Source], rates: Sequence[float] = RATES
) -> dict[float, float]:
    """By rate, source steps over commands under `guarded`, with a policy that keeps up."""
    space, played = Space(profile), offsets_as_targets(profile)
    passages = [
        rows[first : first + _PASSAGE_STEPS]
        for source in sources
        for rows in _passages(space, source)
        for first in range(0, len(rows), _PASSAGE_STEPS)
    ]
    passages = passages[:: -(-sum(map(len, passages)) // MAX_STEPS)]
    steps = sum(map(len, passages))
    return {
        rate: steps / sum(len(retime_recording(rows, rate, played).actions) for rows in passages)
        for rate in rates
    }


def _passages(space: Space, source: Source) -> Iterator[Array]:
    """The stretches joined end to end, as the sidecar joins chunks, wherever it would."""
    joined: list[Array] = []
    heading = np.zeros(space.width)
    for stretch in source.stretches:
        rows = stretch.rows
        if joined and space.targets:
            last = joined[-1][-1].tolist()
            rows = rows[rows_behind(space, rows, len(rows), last, heading) :]
            if space.has_offsets or is_jump(space, rows[0].tolist(), last):
                yield np.concatenate(joined)
                joined, rows = [], stretch.rows
        joined.append(rows)
        heading = stretch.steps[-1]
    if joined:
        yield np.concatenate(joined)
