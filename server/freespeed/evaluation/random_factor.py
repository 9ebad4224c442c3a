"""The paper's control for its gate: a factor drawn by chance."""

import numpy as np
from msgspec.structs import asdict

from freespeed.motion.profile import Profile
from freespeed.motion.rules import Rule, RuleError, make_rule
from freespeed.motion.rules.paper import FreeSpeed
from freespeed.motion.space import Space

RANDOM_FACTOR = "random-factor"


class RandomFactor(FreeSpeed, frozen=True, kw_only=True):
    """For each chunk, a factor drawn uniformly between f_c and the one that `freespeed` gives."""

    generator: np.random.Generator

    def scale(self, space: Space, rate: float, inconsistency: float) -> float:
        _, critical = self.endpoints(space, rate)
        gated = super().scale(space, rate, inconsistency)
        return critical + (gated - critical) * self.generator.random()


def seeded_rule(text: str, profile: Profile, seed: int = 0) -> Rule:
    """Any rule by name, or `random-factor`, which takes the options of `freespeed`."""
    name, colon, options = text.partition(":")
    if name != RANDOM_FACTOR:
        return make_rule(text, profile)
    try:
        gated = make_rule(f"freespeed{colon}{options}", profile)
    except RuleError as error:
        raise RuleError(f"{RANDOM_FACTOR} is drawn from freespeed, and {error}") from None
    return RandomFactor(**asdict(gated), generator=np.random.default_rng([seed, 1]))
