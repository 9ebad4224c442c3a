"""Rules by name."""

import dataclasses
import math
from functools import lru_cache

from freespeed.errors import FreeSpeedError
from freespeed.motion.guarded import Guarded
from freespeed.motion.paper import Constant, FreeSpeed, PaperRule, Ungated, Vanilla
from freespeed.motion.profile import Profile

Rule = Guarded | PaperRule

RULES: dict[str, type[Rule]] = {
    "guarded": Guarded,
    "freespeed": FreeSpeed,
    "vanilla": Vanilla,
    "ungated": Ungated,
    "constant": Constant,
}


class RuleError(FreeSpeedError, ValueError):
    """A rule that does not exist, has a bad option, or does not suit the profile."""


def make_rule(rule: str | Rule, profile: Profile) -> Rule:
    """The rule for a name with options, such as `constant:factor=1.2` or `freespeed:lambda=20`."""
    made = _parse(rule) if isinstance(rule, str) else rule
    if not isinstance(made, Guarded | Vanilla) and any(g.targets for g in profile.groups):
        raise RuleError(
            f"rule {rule} leaves the predicted path, so it takes only increment and velocity "
            f"profiles, and {profile.name} has absolute targets: use guarded or vanilla"
        )
    return made


@lru_cache
def _parse(text: str) -> Rule:
    name, *options = text.split(":")
    if name not in RULES:
        raise RuleError(f"no rule {name!r}: use one of {', '.join(RULES)}")
    fields = {
        "lambda" if field.name == "lam" else field.name: field.name
        for field in dataclasses.fields(RULES[name])
    }
    values = {}
    for option in options:
        key, _, number = option.partition("=")
        if key not in fields:
            valid = ", ".join(f"{name}:{field}=X" for field in fields) or "none"
            raise RuleError(f"rule {name} has no option {key!r}; its options are: {valid}")
        try:
            value = float(number)
        except ValueError:
            value = math.nan
        positive = key in ("factor", "smooth", "reach", "spin")
        if not (0 <= value <= 1000) or (positive and value == 0):
            lowest = "above 0" if positive else "from 0"
            raise RuleError(f"{key} of rule {name} must be a number {lowest} to 1000: {number!r}")
        values[fields[key]] = value
    if name == "constant" and not values:
        raise RuleError("rule constant needs its factor, as in constant:factor=1.2")
    return RULES[name](**values)
