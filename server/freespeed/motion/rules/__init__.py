"""Rules by name."""

import dataclasses
import math
from functools import lru_cache

from freespeed.motion.profile import Profile
from freespeed.motion.rules.base import Rule, RuleError
from freespeed.motion.rules.guarded import Guarded
from freespeed.motion.rules.paper import Constant, FreeSpeed, Ungated, Vanilla

__all__ = ["RULES", "Rule", "RuleError", "make_rule"]

RULES: dict[str, type[Rule]] = {
    rule.name: rule for rule in (Guarded, FreeSpeed, Vanilla, Ungated, Constant)
}


def make_rule(rule: str | Rule, profile: Profile) -> Rule:
    """The rule for a name with options, such as `constant:factor=1.2` or `freespeed:lambda=20`."""
    made = _parse(rule) if isinstance(rule, str) else rule
    if not made.takes_targets and any(g.targets for g in profile.groups):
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
        "lambda" if field.name == "lam" else field.name: field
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
        positive = key in RULES[name].positive
        highest = RULES[name].highest.get(key, 1000)
        if not (0 <= value <= highest) or (positive and value == 0):
            span = f"{'above 0' if positive else 'from 0'} to {highest:g}"
            raise RuleError(f"{key} of rule {name} must be a number {span}: {number!r}")
        values[fields[key].name] = value
    for key, field in fields.items():
        if field.default is dataclasses.MISSING and field.name not in values:
            raise RuleError(f"rule {name} needs its {key}, as in {name}:{key}=1.2")
    return RULES[name](**values)
