"""The response of increments. Arrays go by row, trace and column."""

from typing import Any

import numpy as np

from freespeed.calibration.misfit import CONTACT, LEAST_EXPLAINED, explained_by
from freespeed.motion.profile import Group
from freespeed.motion.profile_files import ProfileError, validate_profile
from freespeed.motion.space import Array

_PULL = 1e-4
"""How strongly a coupling that the data does not show is drawn to 0."""
_REFINEMENTS = 3


def fit_response(
    groups: list[Group], steps: Array, moves: Array, valid: Any, fields: dict[str, Any]
) -> list[str]:
    """Put it into the profile's `fields`, for the groups that follow. Returns a note on each."""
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
    free = misses <= np.quantile(misses, 1 - CONTACT)
    fits = [solved(known, free)]
    with np.errstate(all="ignore"):
        # A measured move holds noise and drag that the next one shares, which least squares
        # takes for momentum. The model's own moves hold neither, so they serve as instruments.
        for _ in range(_REFINEMENTS):
            fits.append(solved(np.nan_to_num(inputs(predicted(fits[-1]))), free))
        for weights in (fits[-1], fits[0], plain):
            errors = (predicted(weights) - moves)[valid]
            explained = [explained_by(errors[:, own], moves[valid][:, own]) for own in members]
            a, b0, b1 = (units[:, None] * part.T for part in np.split(weights, 3))
            matrices = {"a": a / units, "b0": b0 / tops, "b1": b1 / tops}
            response: dict[str, Any] = {"hz": fields["hz"], "groups": [g.name for g in groups]}
            for name, matrix in matrices.items():
                response[name] = [[float(f"{x:.4g}") for x in row] for row in matrix]
            if min(explained) >= LEAST_EXPLAINED and _is_valid(fields, response):
                fields["response"] = response
                break
        else:
            worst = groups[int(np.argmin(explained))]
            others = [group for group in groups if group is not worst]
            note = f"{worst.name}: no response is fitted, since the measured state does not follow"
            return [note, *(fit_response(others, *given, valid, fields) if others else ())]
    ideals = (_without_lag(steps[valid][:, own], moves[valid][:, own]) for own in members)
    return [
        f"{group.name}: a response, which predicts {share:.1%} of the measured motion "
        f"({ideal:.1%} with no lag)"
        for group, share, ideal in zip(groups, explained, ideals, strict=True)
    ]


def _without_lag(steps: Array, moves: Array) -> float:
    return explained_by(steps * (steps * moves).sum() / (steps**2).sum() - moves, moves)


def _is_valid(fields: dict[str, Any], response: dict[str, Any]) -> bool:
    try:
        validate_profile({**fields, "response": response}, "")
    except ProfileError:
        return False
    return True
