"""How the robot follows its commands: a lag for each group of targets, a response for increments.

A fit is judged as it is used: the model gets the commands alone, and never the measured state.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from freespeed.calibration.lag import fit_lag
from freespeed.calibration.misfit import AT_REST
from freespeed.calibration.response import fit_response
from freespeed.calibration.traces import MAX_ROWS, Trace
from freespeed.motion.profile import Profile
from freespeed.motion.profile_files import ProfileError, validate_profile
from freespeed.motion.space import Array, Space

MIN_ROWS = 40
_PIECE_ROWS = 500


class Following(NamedTuple):
    """A profile with what could be fitted, and a line on each group."""

    profile: Profile
    notes: list[str]


def fit_following(profile: Profile, traces: Sequence[Trace]) -> Following:
    """`profile`, with the lags and the response that `traces` show. The others stay."""
    if not traces:
        return Following(profile, [])
    steps, moves, valid = _side_by_side(traces)
    if (rows := int(valid.sum())) < MIN_ROWS:
        return Following(profile, [f"measured state: {rows} steps are too few to fit a response"])
    fields, notes = profile.fields(), []
    groups = []
    for group in (group for group in profile.groups if group.takes_response):
        shares = (steps[..., group.step_columns] / group.top_steps)[1:][valid[1:]]
        if np.sqrt((shares**2).mean(0)).max() > AT_REST:
            groups.append(group)
        else:
            notes.append(f"{group.name}: no response is fitted, since it is hardly told to move")
    fitted = profile.response.groups if profile.response else ()
    for group in (group for group in groups if group.targets and group.name not in fitted):
        own = fields["groups"][profile.groups.index(group)]
        columns = group.step_columns
        notes.append(
            fit_lag(group, profile.hz, steps[..., columns], moves[..., columns], valid, own)
        )
    if relative := [group for group in groups if not group.targets]:
        notes += fit_response(relative, steps, moves, valid, fields)
        kept = fields.get("response", {}).get("groups", ())
        notes += [f"{name}: the given response is dropped" for name in fitted if name not in kept]
    try:
        fitted_profile = validate_profile(fields, profile.name)
    except ProfileError as error:
        return Following(profile, [f"measured state: the fit is not used, because of {error}"])
    return Following(fitted_profile, notes + _lead_notes(Space(profile), traces))


def _side_by_side(traces: Sequence[Trace]) -> tuple[Array, Array, Any]:
    """Steps and moves by row, trace and column, and which rows of each there are."""
    pieces, rows = [], 0
    for steps, moves in traces:
        for first in range(0, min(len(steps), MAX_ROWS - rows), _PIECE_ROWS):
            pieces.append((steps[first : first + _PIECE_ROWS], moves[first : first + _PIECE_ROWS]))
            rows += len(pieces[-1][0])
    both = np.zeros((2, max(len(steps) for steps, _ in pieces), len(pieces), traces[0][0].shape[1]))
    valid = np.zeros(both.shape[1:3], bool)
    for index, piece in enumerate(pieces):
        both[:, : len(piece[0]), index], valid[: len(piece[0]), index] = piece, True
    return both[0], both[1], valid


def leads_of(space: Space, traces: Sequence[Trace]) -> Array:
    """The step from the measured state to each target."""
    groups = [group for group in space.profile.groups if group.targets and group.takes_response]
    leads: Array = np.concatenate([(steps - moves).cumsum(0) + moves for steps, moves in traces])
    return leads * space.mask([column for group in groups for column in group.columns])


def _lead_notes(space: Space, traces: Sequence[Trace]) -> list[str]:
    """How far the targets were from the robot, and whether the sidecar would have waited for it."""
    leads = leads_of(space, traces)
    sizes = space.max_jump.sizes(leads)
    if not sizes.any() or np.median(sizes) > 1:
        return []
    group, lead, bound = space.max_jump.worst(leads[sizes.argmax()])
    notes = [f"{group}: the targets lead the robot by up to {lead:.3g} (max_jump {bound:g})"]
    if over := int((sizes > 1).sum()):
        notes.append(
            f"measured state: in {over} of {len(sizes)} steps it is further behind than max_jump, "
            "where the sidecar would wait for it; raise that yourself only if the robot allows"
        )
    return notes
