"""The trial: which rate to run next, from what each has given so far. It keeps no state."""

from typing import NamedTuple

from freespeed.outcomes.table import RateSummary, Table, loss_interval

RUNGS = (0.5, 1.5, 2.0, 3.0)
"""The rates that a trial passes on its way from 1× to its target."""
BASELINE, PROBE, CONFIRM = 15, 5, 25
TOLERANCE = 0.1


class TrialStep(NamedTuple):
    """What to do next. The proto's message of this name explains each field."""

    target: float
    rate: float
    remaining: int
    text: str
    blocked: bool = False


def next_step(table: Table, target: float) -> TrialStep:
    """The step of a trial towards `target`, after the episodes of `table`."""

    def run(rate: float, wanted: int) -> TrialStep | None:
        left = wanted - (table[rate].episodes if rate in table else 0)
        text = f"Run {left} more at {rate:g}x."
        return TrialStep(target, rate, left, text) if left > 0 else None

    if step := run(1.0, BASELINE):
        return step
    best = 1.0
    between = [x for x in RUNGS if min(1, target) < x < max(1, target)]
    for rate in (*between, target):
        if rate in table and _fails(table[1.0], table[rate]):
            break
        if step := run(rate, PROBE):
            return step
        best = rate
    worst = loss_interval(table[1.0], table[best])[1]
    text = f"Run at {best:g}x. It may lose up to {100 * worst:.0f} points of success."
    return run(best, CONFIRM if best != 1 else 0) or TrialStep(target, best, 0, text)


def _fails(baseline: RateSummary, tried: RateSummary) -> bool:
    lost = baseline.success * tried.episodes - tried.successes
    return lost > TOLERANCE * max(tried.episodes, BASELINE)
