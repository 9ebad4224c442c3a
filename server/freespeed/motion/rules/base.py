"""What the engine asks of a rule."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from freespeed.errors import FreeSpeedError
from freespeed.motion.chunk import Rows
from freespeed.motion.profile import Profile
from freespeed.motion.rules.envelope import Cap
from freespeed.motion.space import Row


class RuleError(FreeSpeedError, ValueError):
    """A rule that does not exist, has a bad option, or does not suit the profile."""


@dataclass(frozen=True)
class Rule:
    """How a rate becomes commands. Its fields are its options."""

    name: ClassVar[str]
    live: ClassVar[bool]
    """Whether it plays a chunk's own rows, at a stride that may change on any tick.

    Only then can a reply be spliced into motion, and a waiting chunk be joined on.
    """
    takes_targets: ClassVar[bool] = True
    positive: ClassVar[tuple[str, ...]] = ()
    """The options that may not be 0."""

    def rows(self, own: Rows, anchor: Row, rate: float) -> Rows:
        """What to play for a chunk's `own` rows, which follow the command `anchor`."""
        raise NotImplementedError

    def caps(self, profile: Profile) -> Sequence[Cap]:
        """Its reasons to go slower than `stride`. Of those that bind alike, the first is named."""
        raise NotImplementedError

    def stride(self, rate: float) -> float:
        """How many of those rows to cover in a policy period, where no cap binds."""
        raise NotImplementedError

    @property
    def gripper_seconds(self) -> float:
        """How long a gripper needs after a change."""
        return 0.0

    @property
    def easing_seconds(self) -> float:
        """How long it runs at 1× before the policy looks."""
        return 0.0

    def constants(self, profile: Profile) -> dict[str, float]:
        """Its options, with those that it takes from the profile."""
        return {name: v for name, v in vars(self).items() if v is not None}
