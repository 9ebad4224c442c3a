"""Whether LeRobot's names for a feature's columns allow it to be read by position."""

from collections.abc import Sequence

from freespeed.motion.names import NamesError, check_order, families, listed


def check_feature(
    wanted: Sequence[str], grippers: Sequence[int], names: Sequence[str], *, action: bool
) -> None:
    """Raise a NamesError if `names` show another order than the profile's."""
    orders = families(wanted, names).values()
    if any(order != sorted(order) for order in orders):
        raise NamesError(f"its order is {listed(names)}")
    if names and action and not orders:
        check_order(wanted, grippers, names)
