"""What the engine asks of a rule."""

from collections.abc import Mapping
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
class Plan:
    """A rule's terms for one side of 1×."""

    caps: tuple[Cap, ...]
    """Its reasons to go slower than its stride. Of those that bind alike, the first is named."""
    tracks: bool = False
    """Whether the commands make up for the robot's response."""
    horizon: int | None = None
    """If the policy is to look again sooner than the profile says, after how many rows."""
    gripper_seconds: float = 0.0
    """How long a gripper needs after a change."""
    easing_seconds: float = 0.0
    """How long it runs at 1× before the policy looks."""
    early_seconds: float = 0.0
    """How long before its row a gripper's change may go out."""
    from_measured: bool = False
    """Whether a reply is simulated from where the arm was measured, and not from the model."""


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
    highest: ClassVar[Mapping[str, float]] = {}
    """The options that end below 1000, and where."""

    def rows(self, own: Rows, anchor: Row, rate: float) -> Rows:
        """What to play for a chunk's `own` rows, which follow the command `anchor`."""
        raise NotImplementedError

    def plan(self, profile: Profile, rate: float, trusted: bool) -> Plan:
        """How it plays at `rate`. Unless `trusted`, there is no response that may be used."""
        raise NotImplementedError

    def stride(self, rate: float) -> float:
        """How many of those rows to cover in a policy period, where no cap binds."""
        raise NotImplementedError

    def whole(self) -> "Rule":
        """The same, but it plays every row up to the profile's horizon."""
        return self

    def constants(self, profile: Profile) -> dict[str, float]:
        """Its options, with those that it takes from the profile."""
        return {name: v for name, v in vars(self).items() if v is not None}
