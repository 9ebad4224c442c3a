"""The benchmark's results as the Markdown tables of docs/results.md."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from statistics import mean
from typing import Any

from benchmarks.closed_loop.parts import ON_INCREMENTS, ON_STATE
from benchmarks.closed_loop.rows import Row, read

REAL_TIME, REALIZED = "real_time_rate", "realized_rate"
_WORST = ["Most points lost", "Lowest rate"]


def _grouped(rows: Iterable[Row], *fields: str) -> dict[tuple[Any, ...], list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[tuple(row[field] for field in fields)].append(row)
    return dict(groups)


def _comparable(rows: Iterable[Row], *fields: str) -> dict[tuple[Any, ...], list[Row]]:
    """As `_grouped`, but only the tasks on state that every group has, so that means compare."""
    groups = _grouped((row for row in rows if row["task"] in ON_STATE), *fields)
    tasks = set(ON_STATE).intersection(*({row["task"] for row in g} for g in groups.values()))
    kept = {key: [row for row in group if row["task"] in tasks] for key, group in groups.items()}
    return kept if tasks else {}


def _percent(rows: list[Row], field: str) -> str:
    """The mean. That of many tasks is sure enough for a decimal."""
    return f"{100 * mean(row[field] for row in rows):.{int(len(rows) > 2)}f}"


def _cell(rows: list[Row], rate: str) -> str:
    """Success in percent, then the rate. A task with no joint success has no rate."""
    if not rows:
        return ""
    rates = [row[rate] for row in rows if row[rate]]
    text = f"{mean(rates):.2f}" if rates else "none"
    over = f" (of {len(rates)})" if 0 < len(rates) < len(rows) else ""
    return f"{_percent(rows, 'success')}, {text}{over}"


def _worst(rows: list[Row]) -> list[str]:
    """The task that loses most of its policy's own success, and the slowest task."""
    lost = {row["task"]: 100 * (row["reference_success"] - row["success"]) for row in rows}
    rates = {row["task"]: row[REAL_TIME] or 0.0 for row in rows}
    loser, slowest = max(lost, key=lost.__getitem__), min(rates, key=rates.__getitem__)
    rate = f"{rates[slowest]:.2f}" if rates[slowest] else "none"
    return [f"{lost[loser]:.0f}, `{loser}`" if lost[loser] > 0 else "0", f"{rate}, `{slowest}`"]


def _table(title: str, header: list[str], lines: list[list[str]]) -> str:
    rows = [header, ["---"] * len(header), *lines]
    return f"{title}\n\n" + "".join(f"| {' | '.join(row)} |\n" for row in rows) if lines else ""


def _by_task(title: str, rows: list[Row]) -> str:
    """A line for each task on state, then their mean and their worst, then the other tasks."""
    rates = sorted({row["rate"] for row in rows}, reverse=True)

    def line(name: str, some: list[Row]) -> list[str]:
        at = _grouped(some, "rate")
        own = _percent(next(iter(at.values())), "reference_success")
        return [name, own, *(_cell(at.get((rate,), []), REAL_TIME) for rate in rates)]

    each = {task: line(f"`{task}`", some) for (task,), some in _grouped(rows, "task").items()}
    lines = [each[task] for task in each if task in ON_STATE]
    if at := _comparable(rows, "rate"):
        count = len(next(iter(at.values())))
        lines.append(line(f"Mean of {count}", [row for some in at.values() for row in some]))
        worst = [_worst(at[rate,]) if (rate,) in at else ["", ""] for rate in rates]
        lines += [[name, "", *cells] for name, *cells in zip(_WORST, *worst, strict=True)]
    lines += [each[task] for task in each if task not in ON_STATE]
    return _table(title, ["Task", "Success at 1×", *(f"{rate:g}×" for rate in rates)], lines)


def _means(title: str, rows: list[Row], columns: dict[str, tuple[str, str]]) -> str:
    """A line for each condition. `columns` tell them apart: by field, a heading and a format."""
    groups = _comparable(rows, *columns)
    headings, formats = zip(*columns.values(), strict=True)
    lines = [
        [
            *map(str.format, formats, key),
            _percent(some, "reference_success"),
            _cell(some, REAL_TIME),
            *_worst(some),
        ]
        for key, some in groups.items()
    ]
    count = len(next(iter(groups.values()), []))
    return _table(title, [*headings, "Success at 1×", f"Mean of {count}", *_WORST], lines)


def _latency(folder: Path) -> str:
    rows = read(folder, "latency")
    rates = {row["rate"] for row in rows}
    rows += [row for row in read(folder, "real_time") if row["rate"] in rates]
    rows.sort(key=lambda row: row["latency"])
    return _means("Latency", rows, {"rate": ("Rate", "{:g}×"), "latency": ("Reply", "{:g} ms")})


def _ablations(folder: Path) -> str:
    rows = sorted(read(folder, "ablations"), key=lambda row: -row["rate"])
    return _means("Ablations", rows, {"label": ("Without", "{}"), "rate": ("Rate", "{:g}×")})


def _paper(folder: Path, tasks: tuple[str, ...]) -> str:
    rows = [r for part in ("paper", "constant") for r in read(folder, part) if r["task"] in tasks]
    lines: dict[str, dict[float, str]] = defaultdict(dict)
    for (rule, rate), some in _grouped(rows, "rule", "rate").items():
        if len(some) == len(tasks):
            lines[rule.partition(":")[0]][rate] = _cell(some, REALIZED)
    rates = sorted({rate for line in lines.values() for rate in line})
    return _table(
        f"The paper's rules on {' and '.join(tasks)}",
        ["Rule", *(f"{rate:g}×" for rate in rates)],
        [[f"`{rule}`", *(line.get(rate, "") for rate in rates)] for rule, line in lines.items()],
    )


def _factors(folder: Path) -> str:
    lines = []
    for (rule, rate), some in _grouped(read(folder, "factors"), "rule", "rate").items():
        each = _grouped(some, "task")
        cells = (_cell(each.get((task,), []), REALIZED) for task in ON_INCREMENTS)
        lines.append([f"`{rule}`", f"{rate:g}×", *cells])
    return _table("Factors", ["Rule", "Rate", *(f"`{task}`" for task in ON_INCREMENTS)], lines)


def tables(folder: Path) -> str:
    """The tables that have rows. A cell is success in percent, then the rate.

    The rate of `guarded` counts every tick after the first reply, against the policy alone with no
    latency. That of the paper's rules is the realized rate.
    """
    every = [
        _by_task("Real time", read(folder, "real_time")),
        _latency(folder),
        _means("The first episode", read(folder, "first_episode"), {"rate": ("Rate", "{:g}×")}),
        _ablations(folder),
        _by_task("Tuned, in lockstep", read(folder, "tuned")),
        _paper(folder, ON_INCREMENTS),
        _paper(folder, ("stack_joints",)),
        _factors(folder),
    ]
    return "\n".join(filter(None, every))
