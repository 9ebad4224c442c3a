"""The robot's figures for a tuning: those that an engine learns in a warm-up."""

from msgspec.structs import replace

from freespeed.evaluation.cells import Cell
from freespeed.evaluation.learning import in_words
from freespeed.evaluation.runner import Runner
from freespeed.motion.profile import Profile

_RATE = 2.0
"""Fast enough to show a lag, and gentle enough to get as far as a grasp."""
_NOTHING = (
    'nothing is learnt of the robot: info["measured_state"] is not there, with a value per '
    "column, or it shows no lag, top speed or travel time that the profile lacks"
)


def with_figures(runner: Runner, latency: float) -> tuple[Profile, list[str]]:
    """The task's profile with what could be learnt, and a line on each group.

    A lag that it states is measured again, with its delay. All else that it states stays.
    """
    given = runner.rig.profile
    groups = tuple(replace(g, lag=None, delay=None) if g.lags else g for g in given.groups)
    learning = replace(given, groups=groups, learn=True)
    learnt = runner.learnt(learning, Cell("guarded", _RATE, latency=latency), "learning the robot")
    groups = tuple(replace(group, **learnt.get(group.name, {})) for group in given.groups)
    return replace(given, groups=groups), in_words(learnt) or [_NOTHING]


def finds_its_own(profile: Profile) -> bool:
    """Whether an engine learns its lags. Figures in it would then only stop following the robot."""
    return profile.learns and all(group.lag is None for group in profile.groups)
