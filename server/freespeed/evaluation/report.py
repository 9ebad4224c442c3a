"""Results as text."""

from collections.abc import Callable, Sequence
from itertools import islice

from freespeed.evaluation.learning import in_words
from freespeed.evaluation.statistics import Interval, Row, by_rule, preserved_range


def _number(value: float | None, form: str = ".2f") -> str:
    return "-" if value is None else format(value, form)


def _with_interval(value: float | None, interval: Interval | None, form: str) -> str:
    return _number(value, form) + (
        f" ({interval[0]:{form}}-{interval[1]:{form}})" if interval else ""
    )


def success(row: Row) -> str:
    """With its interval."""
    return _with_interval(row.success, row.success_interval, ".0%")


def realized_rate(row: Row) -> str:
    """With its interval."""
    return _with_interval(row.realized_rate, row.realized_rate_interval, ".2f")


def real_time_rate(row: Row) -> str:
    """With its interval."""
    return _with_interval(row.real_time_rate, row.real_time_rate_interval, ".2f")


def aligned(lines: Sequence[Sequence[str]]) -> list[str]:
    """Texts in columns."""
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return ["  " + "  ".join(map(str.ljust, texts, widths)).rstrip() for texts in lines]


def _limiter(row: Row) -> str:
    notable = (f"{name} {share:.0%}" for name, share in row.limited.items() if share >= 0.01)
    return next(notable, "-")


_COLUMNS: dict[str, Callable[[Row], str]] = {
    "rate": lambda row: "random" if row.rate is None else f"{row.rate:g}×",
    "real-time rate": real_time_rate,
    "success": success,
    "kept": lambda row: {True: "yes", False: "no", None: "-"}[row.preserves_success],
    "realized rate": realized_rate,
    "wall clock": lambda row: _number(row.wall_clock_rate),
    "stalled": lambda row: _number(row.stalled, ".1%"),
    "score": lambda row: _number(row.joint_score),
    "live error": lambda row: _number(row.live_error, "+.0%"),
    "shift": lambda row: _number(row.shift),
    "limited by": _limiter,
}
_BRIEF = ("rate", "real-time rate", "success", "kept", "stalled", "limited by")
REAL_TIME = (
    "Real-time rate: how many times as fast the task gets done as by the policy alone, at 1× with\n"
    "no latency. Every tick from the first command on counts, waits for replies included."
)


def table(rows: Sequence[Row], brief: bool = False) -> str:
    """`rows` as text: a block for each rule, under the range of rates that preserves success.

    A `brief` one, for rows with latency, has only the main columns.
    """
    columns, late = dict(_COLUMNS), any(row.latency for row in rows)
    if not late:
        del columns["real-time rate"], columns["wall clock"], columns["stalled"]
    if all(row.shift is None for row in rows):
        del columns["shift"]
    if brief:
        columns = {name: f for name, f in columns.items() if name in _BRIEF}
    groups = by_rule(rows)
    cells = [[f(row) for f in columns.values()] for group in groups.values() for row in group]
    heading = next(texts := iter(aligned([list(columns), *cells])))
    references = sorted({(row.latency, row.episodes, row.reference_success) for row in rows})
    lines = [
        f"The unchanged policy at 1× succeeds in {share:.0%} of {episodes} episodes"
        + (f", stopping {latency:g} ms for each reply." if latency else ".")
        for latency, episodes, share in references
    ]
    if late:
        lines.append(REAL_TIME)
    lines.append("Brackets hold 95% intervals. Kept: success is at least the unchanged policy's.")
    for title, group in groups.items():
        lines += ["", f"{title}: {_verdict(preserved_range(group))}", heading]
        lines += islice(texts, len(group))
        lines += _learnt(group)
    return "\n".join(lines)


def _learnt(rows: Sequence[Row]) -> list[str]:
    """Each rate learns by itself, and the highest has the most use for it."""
    row = max(rows, key=lambda row: (bool(row.learnt), row.rate or 0.0))
    at = "a random rate" if row.rate is None else f"{row.rate:g}×"
    lines = [f"    {line}" for line in in_words(row.learnt)]
    return lines and [f"  At {at} it learnt from the measured state:", *lines]


def _verdict(rates: Interval | None) -> str:
    if rates is None:
        return "no range of rates around 1× preserves success"
    low, high = rates
    span = f"only at {low:g}×" if low == high else f"from {low:g}× to {high:g}×"
    return f"preserves success {span}"
