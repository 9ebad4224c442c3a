"""The conditions to run."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from freespeed.errors import FreeSpeedError
from freespeed.evaluation.episode import Rate
from freespeed.motion.profile import Profile
from freespeed.motion.rates import MAX_RATE, MIN_RATE
from freespeed.motion.rules import RuleError, make_rule

RULES = ("guarded", "freespeed", "vanilla", "ungated")
RATES = (0.2, 0.3, 0.5, 1.5, 2.0, 3.0, 4.0)
EPISODES = 50
MAX_EPISODES = 10_000
# With its jitter, a slower reply would be too old for the engine to run.
MAX_LATENCY = 4000.0
WARM_UPS = 3


@dataclass(frozen=True)
class Cell:
    """One condition of an evaluation. A value out of range raises a FreeSpeedError.

    Attributes:
        rule: As for `freespeed serve --rule`, or `random-factor`.
        rate: From 0.2 to 4; or a tuple of rates, of which one is drawn at every replan.
        episodes: How many are scored, from 1 to 10,000.
        latency: The milliseconds that a reply takes, up to 4,000. With 0, the simulation waits.
        warm_ups: The unscored episodes in which the engine learns the robot first, up to 3. With 0,
            each episode begins with nothing learnt.
        candidate: A name for its lines in a results file.
    """

    rule: str
    rate: Rate
    episodes: int = EPISODES
    latency: float = 0.0
    warm_ups: int = WARM_UPS
    candidate: str = ""

    def __post_init__(self) -> None:
        for rate in self.rates:
            if not MIN_RATE <= rate <= MAX_RATE:
                raise FreeSpeedError(
                    f"rate {rate:.10g} is out of range: use {MIN_RATE} to {MAX_RATE:g}"
                )
        if isinstance(self.rate, tuple) and len(set(self.rate)) < 2:
            raise FreeSpeedError("a random rate needs two or more rates to draw from")
        if not 1 <= self.episodes <= MAX_EPISODES:
            raise FreeSpeedError(f"episodes must be 1 to {MAX_EPISODES}, not {self.episodes}")
        if not 0 <= self.latency <= MAX_LATENCY:
            raise FreeSpeedError(f"latency must be 0 to {MAX_LATENCY:g} ms, not {self.latency:g}")
        if self.warm_ups not in range(WARM_UPS + 1):
            raise FreeSpeedError(f"warm_ups must be 0 to {WARM_UPS}, not {self.warm_ups}")

    @property
    def rates(self) -> tuple[float, ...]:
        """Every rate that may be commanded."""
        return tuple(map(float, self.rate if isinstance(self.rate, tuple) else (self.rate,)))

    @property
    def reference(self) -> "Cell":
        """The unchanged policy at 1×, which stops for each reply."""
        return Cell("vanilla", 1.0, self.episodes, self.latency)

    @property
    def instant(self) -> "Cell":
        """The unchanged policy at 1× with no latency, which a real-time rate is against."""
        return Cell("vanilla", 1.0, self.episodes)

    def budget(self, max_steps: int) -> int:
        """The steps that an episode may take, if it may take `max_steps` at 1×."""
        return math.ceil(max_steps / min(1.0, *self.rates) - 1e-9)


def default_rules(profile: Profile) -> list[str]:
    """The rules that need no option and apply to `profile`."""
    rules = []
    for rule in RULES:
        with suppress(RuleError):
            make_rule(rule, profile)
            rules.append(rule)
    return rules


def grid(
    rules: Sequence[str],
    rates: Sequence[float] = RATES,
    episodes: int = EPISODES,
    latency: float = 0.0,
    random_rate: bool = False,
) -> list[Cell]:
    """A `Cell` for each of `rules` at each of `rates`, and at 1×. `latency` is in milliseconds.

    With `random_rate`, each rule also gets one that draws from `rates` at every replan.
    """
    conditions: list[Rate] = [*sorted({*rates, 1.0})]
    if random_rate:
        conditions.append(tuple(sorted(set(rates))))
    return [
        Cell(rule, rate, episodes, latency) for rule in dict.fromkeys(rules) for rate in conditions
    ]
