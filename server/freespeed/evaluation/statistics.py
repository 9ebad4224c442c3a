"""From paired episodes to a row of results."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import takewhile

import numpy as np

from freespeed.evaluation.cells import Cell
from freespeed.evaluation.episode import EpisodeResult
from freespeed.evaluation.learning import Figures
from freespeed.outcomes.table import Z, wilson

Interval = tuple[float, float]


@dataclass(frozen=True)
class Row:
    """One cell's results, with None where a figure is undefined.

    Shares are from 0 to 1, `latency` is in milliseconds, and intervals are 95%. The guide to
    evaluation defines each field.
    """

    rule: str
    rate: float | None
    random_rates: tuple[float, ...] | None
    latency: float
    episodes: int
    success: float
    success_interval: Interval
    reference_success: float
    preserves_success: bool | None
    joint_successes: int
    realized_rate: float | None
    realized_rate_interval: Interval | None
    joint_score: float | None
    real_time_rate: float | None
    real_time_rate_interval: Interval | None
    wall_clock_rate: float | None
    stalled: float | None
    live_rate: float | None
    live_error: float | None
    shift: float | None
    limited: dict[str, float]
    truncated: int
    refused: int
    learnt: Figures


def summarize(
    cell: Cell,
    episodes: Sequence[EpisodeResult],
    reference: Sequence[EpisodeResult],
    instant: Sequence[EpisodeResult] | None = None,
    learnt: Figures | None = None,
) -> Row:
    """Compare a cell's episodes with the reference's of the same seeds.

    `instant` are the reference's episodes with no latency, if its own had some.
    """
    pairs = _both_succeeded(reference, episodes)
    before, after = [a.steps for a, _ in pairs], [b.steps for _, b in pairs]
    successes, expected = (sum(e.success for e in side) for side in (episodes, reference))
    success, realized = successes / len(episodes), _ratio(sum(before), sum(after))
    # The live metric counts stalls, so it is set against a measurement that does too.
    under_way = sum(b.steps + b.stalled for _, b in pairs)
    live = _ratio(sum(b.live_rate * (b.steps + b.stalled) for _, b in pairs), under_way)
    measured = _ratio(sum(before), under_way)
    all_ticks = sum(e.steps + e.stalled for e in episodes)
    limited = sum((Counter(e.limited) for e in episodes), Counter[str]())
    distance, usual = _median_distance(episodes), _median_distance(reference)
    timed = pairs if instant is None else _both_succeeded(instant, episodes)
    alone, late = [a.steps for a, _ in timed], [b.steps + b.stalled for _, b in timed]
    random = len(cell.rates) > 1
    return Row(
        rule=cell.rule,
        rate=None if random else cell.rates[0],
        random_rates=cell.rates if random else None,
        latency=cell.latency,
        episodes=len(episodes),
        success=success,
        success_interval=wilson(successes, len(episodes)),
        reference_success=expected / len(episodes),
        preserves_success=successes >= expected if expected else None,
        joint_successes=len(pairs),
        realized_rate=realized,
        realized_rate_interval=ratio_interval(before, after),
        joint_score=success * (realized or 0.0) if realized or not successes else None,
        real_time_rate=_ratio(sum(alone), sum(late)),
        real_time_rate_interval=ratio_interval(alone, late),
        wall_clock_rate=_ratio(sum(a.ticks for a, _ in pairs), sum(b.ticks for _, b in pairs)),
        stalled=_ratio(sum(e.stalled for e in episodes), all_ticks),
        live_rate=live,
        live_error=live / measured - 1 if live is not None and measured else None,
        shift=distance / usual if distance is not None and usual else None,
        limited={name: ticks / all_ticks for name, ticks in limited.most_common()},
        truncated=sum(e.truncated for e in episodes),
        refused=sum(bool(e.refusal) for e in episodes),
        learnt=learnt or {},
    )


def ratio_interval(above: Sequence[int], below: Sequence[int]) -> Interval | None:
    """A 95% interval for the ratio of two paired means, by the delta method on its logarithm."""
    if len(above) < 2 or not (sum(above) and sum(below)):
        return None
    residuals = np.divide(above, np.mean(above)) - np.divide(below, np.mean(below))
    margin = math.exp(Z * float(residuals.std(ddof=1)) / math.sqrt(len(above)))
    ratio = sum(above) / sum(below)
    return ratio / margin, ratio * margin


def preserved_range(rows: Iterable[Row]) -> Interval | None:
    """The lowest and highest of the unbroken run of rates around 1× that preserve success.

    `rows` are those of one rule. Returns None if there is no such run.
    """
    preserves = {row.rate: row.preserves_success for row in rows if row.rate is not None}
    rates = sorted(preserves)
    slower = list(takewhile(preserves.get, [rate for rate in reversed(rates) if rate <= 1]))
    faster = list(takewhile(preserves.get, [rate for rate in rates if rate >= 1]))
    return (min(run), max(run)) if (run := slower + faster) else None


def by_rule(rows: Iterable[Row]) -> dict[str, list[Row]]:
    """The rows of each rule, and of each latency if there are several, under a title."""
    rows = list(rows)
    mixed = len({row.latency for row in rows}) > 1
    groups: dict[str, list[Row]] = {}
    for row in rows:
        groups.setdefault(f"{row.rule}, {row.latency:g} ms" if mixed else row.rule, []).append(row)
    return groups


def _both_succeeded(
    reference: Sequence[EpisodeResult], episodes: Sequence[EpisodeResult]
) -> list[tuple[EpisodeResult, EpisodeResult]]:
    return [(a, b) for a, b in zip(reference, episodes, strict=True) if a.success and b.success]


def _ratio(above: float, below: float) -> float | None:
    return above / below if below else None


def _median_distance(episodes: Sequence[EpisodeResult]) -> float | None:
    distances = [d for episode in episodes for d in episode.distances if math.isfinite(d)]
    return float(np.median(distances)) if distances else None
