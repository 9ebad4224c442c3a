"""What a forecast needs to know of a robot and its policy: above all, the rows that ran lately."""

import msgspec
from msgspec import Struct

from freespeed.engine.driver import Driver
from freespeed.engine.learnt import ResponseUse
from freespeed.engine.schedule import Latency
from freespeed.errors import FreeSpeedError
from freespeed.motion.profile import Profile
from freespeed.motion.rules import RULES, Rule, rule_with
from freespeed.motion.space import Row

TOO_LITTLE = "the robot has hardly moved: run an episode first, at any rate"


class Passage(Struct, frozen=True):
    """Rows that ran one after another, with offsets as targets."""

    start: Row | None
    """The measured state that they set out from, if they have targets."""
    rows: list[Row]
    """Those that ran, and then those that the last chunk had left."""
    contact: list[float]
    """For each row that ran, the highest stride that the arm's straying from its model allowed."""


class Motion(Struct, frozen=True):
    """How the last chunks came, and what ran of them."""

    passages: list[Passage]
    driver: Driver
    pace: float
    """The time that the driver took for its commands, over the time that they were for."""
    interval: float
    """Seconds between its observations; 0 if it sends none."""
    asked: bool
    """Whether the policy answers requests."""
    rows: int
    """In a chunk."""
    latencies: list[float]
    """The seconds that the last replies took or, unless `asked`, that the robot held for them."""

    @property
    def latency(self) -> float:
        """The engine's estimate from those."""
        estimate = Latency()
        for seconds in self.latencies:
            estimate.note(seconds)
        return estimate.seconds


class Track(Struct, frozen=True):
    """That motion, and the terms under which it would run now."""

    motion: Motion
    profile: Profile
    """With what has been learnt."""
    response: ResponseUse
    rule_name: str
    options: dict[str, float]
    max_rate: float
    limit: tuple[str, float] | None
    """The lowest, if it is below that: its name, and what it allows."""

    @property
    def rule(self) -> Rule:
        """The rule, with its options."""
        return rule_with(RULES[self.rule_name], self.options)

    @staticmethod
    def from_json(text: str) -> "Track":
        """What `OperatorClient.track` answered. Raises a FreeSpeedError if it holds no motion."""
        try:
            track: Track | None = msgspec.json.decode(text, type=Track | None)
        except msgspec.DecodeError as error:
            raise FreeSpeedError(f"the sidecar is of another release: {error}") from None
        if track is None:
            raise FreeSpeedError(TOO_LITTLE)
        return track
