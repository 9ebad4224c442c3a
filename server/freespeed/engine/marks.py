"""What the player says of a tick, and of all ticks so far."""

from msgspec import Struct

from freespeed.motion.gripper import GripperLog
from freespeed.motion.rules.envelope import LimitedBy
from freespeed.motion.space import Row


class Move(Struct, frozen=True):
    """The motion of one tick."""

    action: Row | None
    stride: float = 0.0
    worth: float = 0.0
    """The source steps' worth of motion in it. Only the paper's rescaling sets it apart from the
    source steps covered."""
    limited_by: LimitedBy = LimitedBy.NONE


class Mark(Struct, frozen=True):
    """How far the commands had come at some moment."""

    position: float
    """Source steps covered in the episode."""
    grippers: GripperLog
    ticks: int
    total: Row
    """The sum of their steps."""
    action: Row | None
    stride: float
