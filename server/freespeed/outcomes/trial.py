"""The trial: which rate to run next, from what each has given so far. It keeps no state.

It runs a baseline at 1×, a few episodes at each rate on the way to the target, and then more at the
furthest rate that has not failed. `benchmarks/closed_loop/trial.py` measures how well it chooses.
"""

from freespeed.outcomes.table import Table, loss_interval
from freespeed_client import RateSummary, TrialStep

RUNGS = (0.5, 1.5, 2.0, 3.0)
"""The rates that a trial passes on its way from 1× to its target."""
BUDGET, BASELINE, PROBE, CONFIRM = 60, 12, 3, 30
"""Episodes: in all, at 1×, at a rate on the way, and at the one that is to be recommended."""
FEWEST = 10
"""No rate is recommended on fewer episodes, even when the budget is spent."""
LOST_EPISODES, LOST_SHARE = 1.5, 0.07
"""A rate has failed once it has so many successes fewer than 1× would, and such a share fewer."""
GAIN = 1.03
"""A rate that cannot be this much faster is not worth its episodes."""


def next_step(table: Table, target: float) -> TrialStep:
    """The step of a trial towards the rate `target`, after the episodes of `table`."""
    between = [x for x in RUNGS if min(1, target) < x < max(1, target)]
    ladder = [*between, target] if target != 1 else []
    ran = {x: table[x].episodes if x in table else 0 for x in (1.0, *ladder)}
    left = BUDGET - sum(min(n, BASELINE if x == 1 else CONFIRM) for x, n in ran.items())

    def run(rate: float, wanted: int, purpose: str, why: str = "") -> TrialStep:
        remaining = wanted - ran[rate] if rate == 1 else min(left, wanted - ran[rate])
        text = f"{why} Run {remaining} episode{'s' * (remaining > 1)} at {rate:g}x {purpose}."
        return TrialStep(target, rate, remaining, text.strip())

    if ran[1.0] < BASELINE:
        return run(1.0, BASELINE, "for a baseline")
    passed, why = [baseline := table[1.0]], ""
    for rate in ladder:
        if why := _objection(baseline, passed[-1], table.get(rate), target):
            break
        if ran[rate] < PROBE:
            if left > 0:
                return run(rate, PROBE, "to try that rate")
            break
        passed.append(table[rate])
    if (best := passed[-1]) is not baseline and best.episodes < CONFIRM and left > 0:
        return run(best.rate, CONFIRM, "to confirm that rate", why)
    if best.episodes < FEWEST:
        why += f" {best.rate:g}x may do, but {best.episodes} episodes cannot show that."
        best = [x for x in passed if x.episodes >= FEWEST][-1]
    if best.rate > 1 and best.speed_up < GAIN:
        why, best = f"At {best.rate:g}x the task took no less time.", baseline
    return TrialStep(target, best.rate, 0, f"{why} {_verdict(baseline, best)}".strip())


def _objection(
    baseline: RateSummary, last: RateSummary, tried: RateSummary | None, target: float
) -> str:
    """Why not to go on from the `last` rate to the next, which may have been `tried`; or ""."""
    if target > 1 and not baseline.successes:
        return "A task that never succeeds cannot be sped up."
    if not tried:
        no_gain = last.rate > 1 and _most_gain(last, target) < GAIN
        return f"Caps set the pace, so a rate above {last.rate:g}x would be no faster." * no_gain
    lost = baseline.success * tried.episodes - tried.successes
    if lost < max(LOST_EPISODES, LOST_SHARE * tried.episodes) - 1e-9:
        return ""
    return f"At {tried.rate:g}x only {_score(tried)} succeeded, against {_score(baseline)} at 1x."


def _most_gain(tried: RateSummary, rate: float) -> float:
    """How much faster `rate` could be: only the commands that no cap slowed can speed up."""
    capped = sum(share for cap, share in tried.caps.items() if cap != "ramp")
    return 1 / (capped + (1 - capped) * tried.rate / rate)


def _verdict(baseline: RateSummary, best: RateSummary) -> str:
    if best is baseline:
        return f"Stay at 1x, where {_score(baseline)} succeeded."
    worst = round(100 * loss_interval(baseline, best)[1])
    speed = f", and the task ran {best.speed_up:.2f} times as fast" if best.speed_up else ""
    doubt = f"cannot rule out a loss of {worst} points" if worst > 0 else "show no loss"
    found = f"{_score(best)} succeeded, against {_score(baseline)} at 1x{speed}"
    return f"Run at {best.rate:g}x: {found}. At 95% confidence, these episodes {doubt} of success."


def _score(summary: RateSummary) -> str:
    return f"{summary.successes} of {summary.episodes}"
