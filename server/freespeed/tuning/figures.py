"""The robot's figures for a tuning: those that an engine learns in a warm-up."""

from msgspec.structs import replace

from freespeed.evaluation.cells import Cell
from freespeed.evaluation.learning import in_words
from freespeed.evaluation.trials import Trials
from freespeed.motion.profile import Profile

_RATE = 2.0
"""Fast enough to show a lag, and gentle enough to get as far as a grasp."""
_NOTHING = (
    'nothing is learnt of the robot: info["measured_state"] is not there, with a value per '
    "column, or it shows no lag, top speed or travel time that the profile lacks"
)


def with_figures(trials: Trials, latency: float) -> tuple[Profile, list[str]]:
    """The profile that candidates start from, and a line on what was learnt of each group.

    A profile that learns its lags stays as it is, since figures that it stated would no longer
    follow the robot. Any other gets the learnt figures, also in place of a stated lag and delay.
    """
    given = trials.rig.profile
    groups = tuple(replace(g, lag=None, delay=None) if g.lags else g for g in given.groups)
    learning = replace(given, groups=groups, learn=True)
    learnt = trials.learnt(learning, Cell("guarded", _RATE, latency=latency), "learning the robot")
    if not given.learns or groups != given.groups:
        groups = tuple(replace(group, **learnt.get(group.name, {})) for group in given.groups)
    return replace(given, groups=groups), in_words(learnt) or [_NOTHING]
