"""What an engine learns of the robot before the scored episodes, as figures and in words."""

from typing import Any

from msgspec.structs import asdict

from freespeed.engine.engine import Engine
from freespeed.engine.events import Remember
from freespeed.engine.learnt import Learnt
from freespeed.evaluation.cells import WARM_UPS, Cell
from freespeed.evaluation.random_factor import seeded_rule
from freespeed.motion.profile import Profile

WARM_UP_SEEDS = range(2**31 + 20_000, 2**31 + 20_000 + WARM_UPS)
"""Past all that are scored."""

Figures = dict[str, dict[str, Any]]
"""By group, under the names that a profile has for them."""


def warm_up_seeds(profile: Profile, cell: Cell) -> range:
    """Those of the unscored episodes before a cell's own. There are none if they cannot help."""
    helps = profile.learns and cell.rates != (1.0,) and seeded_rule(cell.rule, profile).live
    return WARM_UP_SEEDS[: cell.warm_ups if helps else 0]


def figures_of(profile: Profile, learnt: Learnt) -> Figures:
    """What an engine that has `learnt` that adds to `profile`."""
    engine = Engine(profile)
    engine.handle(0.0, Remember(learnt))
    return {
        new.name: {name: x for name, x in asdict(new).items() if x != getattr(old, name)}
        for old, new in zip(profile.groups, engine.learnt_profile.groups, strict=True)
        if new != old
    }


def in_words(figures: Figures) -> list[str]:
    """A line for each group."""
    return [f"{group}: {'; '.join(_phrases(own))}" for group, own in figures.items()]


def _phrases(own: dict[str, Any]) -> list[str]:
    phrases = []
    if "lag" in own:
        lag = f"a lag of {own['lag']:g} s" if own["lag"] else "no lag"
        delay = f", after a delay of {own['delay']:g} s" if own.get("delay") else ""
        phrases.append(f"it follows its commands with {lag}{delay}")
    if "top_speed" in own:
        speeds = ", ".join(f"{speed:g}" if speed else "unknown" for speed in own["top_speed"])
        phrases.append(f"its columns' top speeds, in units a second, are {speeds}")
    if "travel_time" in own:
        phrases.append(f"the fingers take {own['travel_time']:g} s to close")
    return phrases
