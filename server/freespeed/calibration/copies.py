"""Actions that were made from the measured state afterwards, and that no robot followed."""

from dataclasses import replace

import numpy as np

from freespeed.data.episodes import RecordedEpisode
from freespeed.motion.profile import Group, Profile
from freespeed.motion.space import Array

_COPIED = 0.9
"""The share of the moving rows that must be the same."""
_PRECISION = 1e-6
"""Of the largest value: single precision."""


def without_copies(episode: RecordedEpisode, profile: Profile) -> RecordedEpisode:
    """`episode`, less the state of the groups whose actions were made from it."""
    rows, states = episode.rows, episode.states
    if states is None or rows.ndim != 2 or len(rows) < 3:
        return episode
    copied = [group for group in profile.groups if _is_copy(group, rows, states)]
    if not any(group.moves for group in copied):
        return episode
    states = states.copy()
    states[:, [column for group in copied for column in group.columns]] = np.nan
    names = " and ".join(group.name for group in copied if group.moves)
    about = f"the actions of {names} are a copy of it, so this data cannot show a lag"
    if any(group.takes_response and group not in copied for group in profile.groups):
        about = f"{episode.about_states}; {about} there"
    return replace(episode, states=states, about_states=about)


def _is_copy(group: Group, rows: Array, states: Array) -> bool:
    """Whether the actions are the state, the next state, or the way from one to the other."""
    told, now, then = (x[:, group.columns] for x in (rows[:-1], states[:-1], states[1:]))
    tolerance = _PRECISION * np.abs(now).max(initial=0, where=np.isfinite(now))
    # At rest, any robot is where it was told to be.
    moving = np.abs(then - now).max(1) > tolerance
    made = (then - now,) if group.mode == "increment" else (now, then)
    same = (np.abs(told - each)[moving].max(1) <= tolerance for each in made)
    return bool(moving.any()) and any(each.mean() >= _COPIED for each in same)
