"""How the robot follows its commands: a lag for each group of targets, a response for increments.

A fit is judged as it is used: the model gets the commands alone, and never the measured state.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from freespeed.calibration.traces import MAX_ROWS, Trace
from freespeed.motion.profile import MAX_LAG, Group, Profile
from freespeed.motion.profile_files import ProfileError, validate_profile
from freespeed.motion.response import servo
from freespeed.motion.space import Array, Space

MIN_ROWS = 40
_AT_REST = 0.005
"""Of top_step. A group whose steps are smaller shows only noise."""
_CONTACT = 0.1
"""The share of the rows, those that fit worst, that is taken for contact and left out."""
_LEAST_EXPLAINED = 0.6
_SHORTEST_LAG = 0.6
"""In policy periods. Even a robot that is there at once trails a ramp by half of one."""
_CLOSER, _ALIKE = 0.6, 0.15
"""Each column gets a lag of its own if that leaves one of them such a share of its error, and
differs from the shared lag by more than such a share."""
_PULL = 1e-4
"""How strongly a coupling that the data does not show is drawn to 0."""
_REFINEMENTS = 3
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
        if np.sqrt((shares**2).mean(0)).max() > _AT_REST:
            groups.append(group)
        else:
            notes.append(f"{group.name}: no response is fitted, since it is hardly told to move")
    fitted = profile.response.groups if profile.response else ()
    for group in (group for group in groups if group.targets and group.name not in fitted):
        own = fields["groups"][profile.groups.index(group)]
        columns = group.step_columns
        notes.append(
            _fit_lag(group, profile.hz, steps[..., columns], moves[..., columns], valid, own)
        )
    if relative := [group for group in groups if not group.targets]:
        notes += _fit_response(relative, steps, moves, valid, fields)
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


def _explained(errors: Array, moves: Array) -> float:
    """The share of the squared `moves` that a model with those `errors` accounts for."""
    return max(0.0, 1 - float((errors**2).sum() / ((moves**2).sum() + 1e-300)))


def _lag_errors(lags: Array, steps: Array, moves: Array, valid: Any) -> Array:
    """The modelled less the measured moves, for a lag in policy periods in each column."""
    a, b0, b1 = np.transpose([servo(lag, 1.0) for lag in lags.tolist()])
    # A second robot gets no steps, and shows what a lead at the start does.
    given = np.stack([steps, np.zeros_like(steps)], 1)
    found, lead = np.zeros_like(given), given[0].copy()
    found[0, 0], lead[1] = moves[0], 1.0
    for row in range(1, len(given)):
        before, lead = lead, lead - found[row - 1] + given[row]
        found[row] = a * found[row - 1] + b0 * lead + b1 * before
    errors, start = found[:, 0] - moves, found[:, 1] * valid[..., None]
    # Some of the first lead may be a sag, so each trace gets the one that suits it best.
    errors -= start * (errors * start).sum(0) / ((start * start).sum(0) + 1e-300)
    return np.asarray(errors[valid])


def _best_lags(steps: Array, moves: Array, valid: Any, longest: float, shared: bool) -> Array:
    """For each column, or one that is `shared` by all. In policy periods, on ever finer grids."""
    columns = np.arange(steps.shape[2])
    low, high = np.full(len(columns), 0.1), np.full(len(columns), longest)
    for _ in range(3):
        grid, losses = np.geomspace(low, high, 12), []
        for lags in grid:
            squares = _lag_errors(lags, steps, moves, valid) ** 2
            squares = np.sort(squares.sum(1, keepdims=True) if shared else squares, 0)
            losses.append(squares[: math.ceil((1 - _CONTACT) * len(squares))].sum(0))
        best = np.argmin(losses, 0)
        low, found, high = (grid[(best + at).clip(0, 11), columns] for at in (-1, 0, 1))
    return np.asarray(found)


def _fit_lag(
    group: Group, hz: float, steps: Array, moves: Array, valid: Any, own: dict[str, Any]
) -> str:
    given = (steps := steps / group.top_steps, moves := moves / group.top_steps, valid)
    lags = _best_lags(*given, MAX_LAG * hz, shared=True)
    errors = _lag_errors(lags, *given)
    if group.kind != "rotation":
        each = _best_lags(*given, MAX_LAG * hz, shared=False)
        closer = (_lag_errors(each, *given) ** 2).sum(0) < _CLOSER * (errors**2).sum(0)
        moving = (steps[valid] ** 2).mean(0) > _AT_REST**2
        if (closer & moving & (np.abs(np.log(each / lags)) > _ALIKE)).any():
            lags = np.where(moving, each, lags)
            errors = _lag_errors(lags, *given)
    explained = _explained(errors, moves[valid])
    ideal = _explained((steps - moves)[1:][valid[1:]], moves[1:][valid[1:]])
    if explained < _LEAST_EXPLAINED or lags.max() > 0.99 * MAX_LAG * hz:
        return (
            f"{group.name}: no lag is fitted, since the measured state does not follow the "
            f"targets: the best one predicts {explained:.0%} of its motion"
        )
    if lags.max() < _SHORTEST_LAG:
        own.pop("lag", None)
        return f"{group.name}: no lag, since the robot reaches each target within a step"
    seconds = [float(f"{lag / hz:.2g}") for lag in lags]
    own["lag"] = seconds if len(set(seconds)) > 1 else seconds[0]
    return (
        f"{group.name}: lag {own['lag']} s, which predicts {explained:.1%} of the measured motion "
        f"({ideal:.1%} with no lag)"
    )


def _fit_response(
    groups: list[Group], steps: Array, moves: Array, valid: Any, fields: dict[str, Any]
) -> list[str]:
    given, columns = (steps, moves), [column for g in groups for column in g.step_columns]
    size, tops = len(columns), np.array([top for group in groups for top in group.top_steps])
    steps, moves = steps[..., columns] / tops, moves[..., columns]
    members = np.array([[column in g.columns for column in columns] for g in groups])
    units = np.sqrt([(moves[valid][:, own] ** 2).mean() + 1e-300 for own in members]) @ members
    moves, later = moves / units, valid[1:]

    def inputs(earlier: Array) -> Array:
        found: Array = np.concatenate([earlier[:-1], steps[1:], steps[:-1]], -1)[later]
        return found

    def predicted(weights: Array) -> Array:
        found = moves.copy()
        found[1:] = steps[1:] @ weights[size : 2 * size] + steps[:-1] @ weights[2 * size :]
        for row in range(1, len(found)):
            found[row] += found[row - 1] @ weights[:size]
        return np.asarray(found)

    # Three numbers for each group come first. Couplings are added as far as the data shows them.
    known, wanted, plain = inputs(moves), moves[1:][later], np.zeros((3 * size, size))
    for own in members:
        alike = known.reshape(-1, 3, size)[..., own].swapaxes(1, 2).reshape(-1, 3)
        numbers = np.linalg.lstsq(alike, wanted[:, own].ravel(), rcond=None)[0]
        plain += np.kron(numbers[:, None], np.diag(own))
    energies = np.tile(members, 3) @ (known**2).sum(0) / (3 * members.sum(1))
    pull = np.diag(_PULL * np.tile(energies @ members, 3) + 1e-12)

    def solved(instruments: Array, rows: Any) -> Array:
        left = instruments[rows].T
        sums = left @ wanted[rows] + pull @ plain
        return np.linalg.solve(left @ known[rows] + pull, sums).astype(np.float64)

    misses = ((known @ solved(known, slice(None)) - wanted) ** 2).sum(1)
    free = misses <= np.quantile(misses, 1 - _CONTACT)
    fits = [solved(known, free)]
    with np.errstate(all="ignore"):
        # A measured move holds noise and drag that the next one shares, which least squares
        # takes for momentum. The model's own moves hold neither, so they serve as instruments.
        for _ in range(_REFINEMENTS):
            fits.append(solved(np.nan_to_num(inputs(predicted(fits[-1]))), free))
        for weights in (fits[-1], fits[0], plain):
            errors = (predicted(weights) - moves)[valid]
            explained = [_explained(errors[:, own], moves[valid][:, own]) for own in members]
            a, b0, b1 = (units[:, None] * part.T for part in np.split(weights, 3))
            matrices = {"a": a / units, "b0": b0 / tops, "b1": b1 / tops}
            response: dict[str, Any] = {"hz": fields["hz"], "groups": [g.name for g in groups]}
            for name, matrix in matrices.items():
                response[name] = [[float(f"{x:.4g}") for x in row] for row in matrix]
            if min(explained) >= _LEAST_EXPLAINED and _is_valid(fields, response):
                fields["response"] = response
                break
        else:
            worst = groups[int(np.argmin(explained))]
            others = [group for group in groups if group is not worst]
            note = f"{worst.name}: no response is fitted, since the measured state does not follow"
            return [note, *(_fit_response(others, *given, valid, fields) if others else ())]
    ideals = (_without_lag(steps[valid][:, own], moves[valid][:, own]) for own in members)
    return [
        f"{group.name}: a response, which predicts {share:.1%} of the measured motion "
        f"({ideal:.1%} with no lag)"
        for group, share, ideal in zip(groups, explained, ideals, strict=True)
    ]


def _without_lag(steps: Array, moves: Array) -> float:
    return _explained(steps * (steps * moves).sum() / (steps**2).sum() - moves, moves)


def _is_valid(fields: dict[str, Any], response: dict[str, Any]) -> bool:
    try:
        validate_profile({**fields, "response": response}, "")
    except ProfileError:
        return False
    return True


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
