"""Which columns of a stock client's state are known to measure the columns of its increments.

A state of the right width may as well hold joints beside a hand's increments. The engine would take
the last joint for the fingers, and the others for an arm that strays from its model.
"""

from freespeed.motion.space import Row, Space
from freespeed.service.logs import log

DROID_KEYS = ("observation/joint_position", "observation/gripper_position")
_LIBERO_KINDS = ["position"] * 3 + ["rotation"] * 3 + ["gripper"]
_WIDEST_FINGER = 0.05
"""In metres. LIBERO's state ends with its two fingers, which mirror each other."""
_UNKNOWN = "the state may not be in the action's columns, so nothing is learnt: --proxy-state"


class Guess:
    """Goes by the keys that the user has `named`, or by DROID's and LIBERO's layouts."""

    def __init__(self, space: Space, named: bool) -> None:
        groups = space.profile.groups
        kinds = {column: group.kind for group in groups for column in group.columns}
        self._kinds = [kinds[column] for column in range(space.width)]
        self._space, self._named = space, named
        self._stated = {column for group in space.profile.modelled for column in group.columns}
        self._is_libero = self._said = False

    def measured(self, row: Row, keys: tuple[str, ...], given: Row, size: int) -> Row | None:
        """`row`, with a constant in each column that is in doubt; None if all are.

        It was made from the `size` values under `keys`, of which `given` are the first.
        """
        space, kinds = self._space, self._kinds
        if size == 8 and kinds == _LIBERO_KINDS:  # What the fingers hold may push them aside later.
            left, right = given[6:]
            self._is_libero |= abs(left + right) < left / 5 < _WIDEST_FINGER / 5
        is_droid = keys == DROID_KEYS and kinds == ["joints"] * (size - 1) + ["gripper"]
        if is_droid or (self._is_libero and size == 8) or (self._named and size == space.width):
            return row
        if self._named:
            known = {column for column, kind in enumerate(kinds) if kind != "gripper"}
        else:
            known = self._stated  # If these hold something else, the response disagrees.
            if not (known or self._said) and space.profile.learns:
                self._said = True
                log.info(_UNKNOWN)
        return [x if c in known else space.neutral[c] for c, x in enumerate(row)] if known else None
