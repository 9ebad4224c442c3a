"""How far the robot has moved between two measured states."""

import math
from collections.abc import Iterable, Sequence

from freespeed.motion import rotation
from freespeed.motion.profile import Group
from freespeed.motion.rotation import Form
from freespeed.motion.space import Row, Space


def move_between(
    space: Space, groups: Iterable[Group], before: Sequence[float], after: Sequence[float]
) -> Row:
    """The move in the step columns of `groups`, in turn.

    Beside increments, a state holds places in any fixed unit, and orientations in radians. A
    ValueError says that its numbers spell no rotation.
    """
    gap, move = space.gap(before, after), []
    for group in groups:
        start, end = ([state[column] for column in group.columns] for state in (before, after))
        if group.targets:
            move += [gap[column] for column in group.step_columns]
        elif group.form is None:
            move += [b - a for a, b in zip(start, end, strict=True)]
        elif group.frame == "additive":
            move += [math.remainder(b - a, math.tau) for a, b in zip(start, end, strict=True)]
        else:
            form = Form(group.form, group.order, 1.0)
            turns = (form.decode(end), rotation.inverse(form.decode(start)))
            turn = rotation.log(rotation.multiply(*(turns[:: -1 if group.frame == "body" else 1])))
            axes = group.order if group.form == "euler" and group.order else "xyz"
            move += [turn["xyz".index(axis)] for axis in axes.lower()]
    return move
