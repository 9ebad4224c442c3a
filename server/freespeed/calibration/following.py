"""How the arm followed its targets, where the data has its measured state."""

from typing import NamedTuple

import numpy as np

from freespeed.calibration.sources import Source
from freespeed.motion.space import Array, Space


class Following(NamedTuple):
    """Each array has a step for each row of the data."""

    leads: Array
    """From the measured state to the target."""
    moves: Array
    """From that state to the next."""


def following(space: Space, sources: list[Source]) -> Following | None:
    """None if there are no targets, or no state."""
    leads, moves = [], []
    for stretch in (stretch for source in sources for stretch in source.stretches):
        if stretch.states is not None and len(stretch.rows) > 1:
            in_turn = np.stack((stretch.states, stretch.rows), 1).reshape(-1, space.width)
            leads.append(space.steps(in_turn)[1:-1:2] * space.target_mask)
            moves.append(space.steps(stretch.states)[1:] * space.target_mask)
    return Following(np.concatenate(leads), np.concatenate(moves)) if leads else None


def following_notes(space: Space, sources: list[Source]) -> list[str]:
    """The arm's lag, and whether the sidecar would have had to wait for it."""
    if (found := following(space, sources)) is None:
        return []
    sizes = space.max_jump.sizes(found.leads)
    squares = (found.moves**2 @ space.progress).sum()
    if np.median(sizes) > 1 or not squares:
        return ["measured state: not used, since it does not follow the actions"]
    lag = ((found.leads * found.moves) @ space.progress).sum() / squares / space.profile.hz
    group, lead, bound = space.max_jump.worst(found.leads[sizes.argmax()])
    notes = [
        f"measured state: the robot trails its targets by {lag:.2f} s, and by up to {lead:.3g} "
        f"in {group} (max_jump {bound:g})"
    ]
    if over := int((sizes > 1).sum()):
        notes.append(
            f"measured state: in {over} of {len(sizes)} steps it is further behind than max_jump, "
            "where the sidecar would wait for it; raise that yourself only if the robot allows"
        )
    return notes
