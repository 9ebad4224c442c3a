"""Gripper thresholds that the usual grasp crosses."""

import math
from itertools import compress, pairwise

import numpy as np

from freespeed.calibration.sources import Source, running_median
from freespeed.motion.profile import Group
from freespeed.motion.space import Array

# A move is a stroke if it covers this share of its episode's whole travel. The thresholds lie in
# a travel of at least this share of the usual stroke.
_SHARE = 0.25
# An episode whose strokes are this many times the usual ones opens far wider. Such episodes may
# narrow the travel by that factor at most.
_WIDER = 2.0


def thresholds(group: Group, sources: list[Source], notes: list[str]) -> tuple[float, ...]:
    """Those for `group`, which has some to begin with."""
    given = group.thresholds
    assert given is not None
    episodes = [
        np.concatenate([stretch.rows[:, group.columns] for stretch in source.stretches])
        for source in sources
        if source.stretches
    ]
    least = 0.02 * max(map(abs, given))
    strokes = [found for rows in episodes for v in rows.T if (found := _strokes(v, least))]
    if not strokes:
        notes.append(f"{group.name}: thresholds stay {list(given)}, since it never opens or closes")
        return given
    low, high = _usual_travel(strokes)
    if group.gripper == "binary" and low < given[0] < high:
        fitted, note = given, f"threshold stays {given[0]:g}, between {low:.3g} and {high:.3g}"
    else:
        digits = 2 - math.floor(math.log10(high - low))
        shares = (0.5,) if group.gripper == "binary" else (0.4, 0.6)
        fitted = tuple(round(low + share * (high - low), digits) for share in shares)
        note = (
            f"thresholds {list(given)} -> {list(fitted)}, for a travel of {low:.3g} to {high:.3g}"
        )
    crossed = sum(((e.min(0) < fitted[0]) & (e.max(0) > fitted[-1])).any() for e in episodes)
    notes.append(f"{group.name}: {note}; crossed in {crossed} of {len(episodes)} episodes")
    return fitted


def _strokes(values: Array, least: float) -> list[tuple[float, float]]:
    """The lower and the upper end of each opening and closing. Noise and lone rows are none."""
    steady = running_median(values, 3)
    noise = float(np.median(np.abs(np.diff(values, prepend=values[0]))))
    if np.ptp(steady) <= max(least, 10 * noise):
        return []
    enough, low, high = _SHARE * np.ptp(steady), steady[0], steady[0]
    ends: list[float] = []
    for value in steady[np.diff(steady, prepend=np.nan) != 0].tolist():
        if not ends:
            low, high = min(low, value), max(high, value)
            if high - low >= enough:
                ends = [float(low + high - value), value]
        elif (value - ends[-1]) * (ends[-1] - ends[-2]) > 0:
            ends[-1] = value
        elif abs(value - ends[-1]) >= enough:
            ends.append(value)
    return [(min(pair), max(pair)) for pair in pairwise(ends)]


def _usual_travel(strokes: list[list[tuple[float, float]]]) -> tuple[float, float]:
    """The shared travel, unless a few episodes that open far wider leave only its edge."""
    sizes = np.array([np.median(np.diff(own)) for own in strokes])
    usual = _shared_travel([*compress(strokes, sizes <= _WIDER * np.median(sizes))])
    shared = _shared_travel(strokes)
    return shared if _WIDER * np.ptp(shared) >= np.ptp(usual) else usual


def _shared_travel(strokes: list[list[tuple[float, float]]]) -> tuple[float, float]:
    """The range that most strokes cross. Each episode has one vote, however many it has.

    A grasp of a wide object closes the gripper only part of the way, and must count all the same.
    """
    lows, highs = np.concatenate(strokes).T
    votes = np.concatenate([np.full(len(own), 1 / len(own)) for own in strokes])
    width = _SHARE * np.median([np.median(np.diff(own)) for own in strokes])
    lows, highs, votes = (values[highs - lows >= width] for values in (lows, highs, votes))
    # A range of that width is crossed by a stroke if it begins from its low to its high less that.
    edges, order = (both := np.concatenate((lows, highs - width))), np.argsort(both, kind="stable")
    start = edges[order][np.concatenate((votes, -votes))[order].cumsum().argmax()]
    crossing = (lows <= start) & (start <= highs - width)
    return float(lows[crossing].max()), float(highs[crossing].min())
