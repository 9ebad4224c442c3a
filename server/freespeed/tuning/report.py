"""What a tuning found, and the same as text."""

import json
from typing import NamedTuple

from freespeed.evaluation.report import REAL_TIME, aligned, real_time_rate, realized_rate, success
from freespeed.evaluation.statistics import Row
from freespeed.motion.fitted import Slow
from freespeed.motion.profile import Profile

_TOLERANCE = 0.03
"""By how much a confirmation may fall short of the reference's success: about its noise."""


def keeps_success(row: Row) -> bool:
    """Whether it is as good as the unchanged policy at 1×, as far as one can tell."""
    return row.success >= row.reference_success - _TOLERANCE - 1e-9


class Outcome(NamedTuple):
    """For the rates above 1×, or those below."""

    won: bool
    """Whether other settings were confirmed to be better than the given ones."""
    settings: Slow
    before: list[Row]
    after: list[Row]


class Tuned(NamedTuple):
    """The result of `tune`."""

    profile: Profile
    notes: list[str]
    """On what was learnt of the robot."""
    fast: Outcome
    slow: Outcome


def text(tuned: Tuned) -> str:
    """The settings, and the confirmation's figures."""
    lines = list(tuned.notes)
    late = bool(tuned.fast.before[0].latency)
    name, speed = ("real-time", real_time_rate) if late else ("realized", realized_rate)
    table = [["rate", "reference", "success before", "after", f"{name} rate before", "after"]]
    for title, outcome in (("Above 1×", tuned.fast), ("Below 1×", tuned.slow)):
        if outcome.won:
            options = (f"{k} = {json.dumps(v)}" for k, v in outcome.settings.fields().items())
            lines.append(f"{title}: {', '.join(options) or 'the default options'}")
        else:
            lines.append(f"{title}: nothing did better than the given settings, so they are kept.")
        for pair in zip(outcome.before, outcome.after, strict=True):
            known = [f"{pair[0].rate:g}×", f"{pair[0].reference_success:.0%}"]
            table.append([*known, *map(success, pair), *map(speed, pair)])
    count = tuned.fast.before[0].episodes
    heading = f"On {count} seeds that the choice never saw. Brackets hold 95% intervals."
    lost = [
        f"Success is NOT kept at {row.rate:g}×: keep away from that rate."
        for row in (*tuned.fast.after, *tuned.slow.after)
        if not keeps_success(row)
    ]
    return "\n".join([*lines, "", heading, *[REAL_TIME] * late, *aligned(table), *lost])
