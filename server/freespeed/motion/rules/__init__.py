"""Rules by name."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import msgspec

from freespeed.motion.profile import Profile
from freespeed.motion.profile_mistakes import wanted
from freespeed.motion.retired import without_retired
from freespeed.motion.rules.base import Rule, RuleError
from freespeed.motion.rules.guarded import Guarded
from freespeed.motion.rules.paper import Constant, FreeSpeed, Ungated, Vanilla

__all__ = ["RULES", "Rule", "RuleError", "make_rule", "rule_with"]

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


def rule_with(kind: type[Rule], constants: Mapping[str, float]) -> Rule:
    """A rule from what its `constants` gave. Those that this release does not have are left out."""
    fields = (field for field in msgspec.structs.fields(kind) if field.name in constants)
    return kind(**{field.name: _value(kind, field, constants[field.name]) for field in fields})


@lru_cache
def _parse(text: str) -> Rule:
    name, *options = text.split(":")
    if name not in RULES:
        raise RuleError(f"no rule {name!r}: use one of {', '.join(RULES)}")
    kind, given = RULES[name], dict(option.partition("=")[::2] for option in options)
    given = without_retired(given, "rule guarded") if kind is Guarded else given
    fields = {field.encode_name: field for field in msgspec.structs.fields(kind)}
    for key in (key for key in given if key not in fields):
        valid = ", ".join(f"{name}:{field}=X" for field in fields) or "none"
        raise RuleError(f"rule {name} has no option {key!r}; its options are: {valid}")
    for key in (key for key, field in fields.items() if field.required and key not in given):
        raise RuleError(f"rule {name} needs its {key}, as in {name}:{key}=1.2")
    return kind(**{fields[key].name: _value(kind, fields[key], given[key]) for key in given})


def _value(kind: type[Rule], field: msgspec.structs.FieldInfo, given: str | float) -> Any:
    try:
        number = float(given)
        return msgspec.convert(int(number) if number % 1 == 0 else number, field.type, strict=False)
    except (ValueError, msgspec.ValidationError):
        raise RuleError(
            f"{field.encode_name} of rule {kind.name} must be {wanted(field.type)}, not {given!r}"
        ) from None
