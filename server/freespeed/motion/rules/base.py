"""What the engine asks of a rule."""

from dataclasses import dataclass
from typing import ClassVar

from msgspec.structs import asdict

from freespeed.errors import FreeSpeedError
from freespeed.motion.chunk import Rows
from freespeed.motion.profile import Profile
from freespeed.motion.profile_fields import Table
from freespeed.motion.robot import Robot
from freespeed.motion.rules.envelope import Cap
from freespeed.motion.space import Row


class RuleError(FreeSpeedError, ValueError):
    """A rule that does not exist, has a bad option, or does not suit the profile."""


@dataclass(frozen=True)
class Plan:
    """A rule's terms for one side of 1×."""

    caps: tuple[Cap, ...]
    """Its reasons to go slower than its stride. Of those that bind alike, the first is named."""
    robot: Robot
    """The one whose lag the commands make up for."""
    horizon: int | None = None
    """If the policy is to look again sooner than the profile says, after how many rows."""
    travel_seconds: float = 0.0
    """How long the fingers need for a whole stroke."""
    wait_seconds: float = 0.0
    """At a rate ρ below 1, the grippers' commands wait for 1 − ρ times so much of the path."""
    easing_seconds: float = 0.0
    """How long it runs at 1× before the robot stops to be observed."""


class Rule(Table, frozen=True):
    """How a rate becomes commands. Its fields are its options."""

    name: ClassVar[str]
    live: ClassVar[bool]
    """Whether it plays a chunk's own rows, at a stride that may change on any tick.

    Only then can a reply be spliced into motion, and a waiting chunk be joined on.
    """
    takes_targets: ClassVar[bool] = True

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
        return {name: v for name, v in asdict(self).items() if v is not None}
