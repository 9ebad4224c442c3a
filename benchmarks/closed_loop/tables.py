"""The benchmark's results as the Markdown tables of docs/results.md."""

import json
from collections import defaultdict
from pathlib import Path
from statistics import mean
from typing import Any

Row = dict[str, Any]
_BY_RATE = ("tuned_slow", "tuned_fast", "slow", "fast", "paper", "constant")


def read(folder: Path, *parts: str) -> dict[tuple[str, float], dict[str, Row]]:
    """The rows of these parts, by rule and rate, then by task."""
    cells: dict[tuple[str, float], dict[str, Row]] = defaultdict(dict)
    for part in parts:
        for file in sorted(folder.glob(f"{part}-*.jsonl")):
            for row in map(json.loads, file.read_text().splitlines()):
                cells[row["rule"], row["rate"]][file.stem.removeprefix(f"{part}-")] = row
    return cells


def _cell(rows: list[Row]) -> str:
    """Success in percent and the realized rate. A task with no joint success has no rate."""
    rates = [row["realized_rate"] for row in rows if row["realized_rate"]]
    rate = f"{mean(rates):.2f}" if rates else "none"
    return f"{100 * mean(row['success'] for row in rows):.0f}, {rate}"


def _table(title: str, header: list[str], lines: list[list[str]]) -> str:
    rows = [header, ["---"] * len(header), *lines]
    return f"{title}\n\n" + "".join(f"| {' | '.join(row)} |\n" for row in rows)


def _by_rate(folder: Path, tasks: tuple[str, ...]) -> str:
    lines: dict[str, dict[float, str]] = defaultdict(dict)
    for (rule, rate), rows in read(folder, *_BY_RATE).items():
        if all(task in rows for task in tasks):
            lines[rule.partition(":")[0]][rate] = _cell([rows[task] for task in tasks])
    rates = sorted({rate for line in lines.values() for rate in line})
    return _table(
        ", ".join(tasks),
        ["Rule", *(f"{rate:g}×" for rate in rates)],
        [[f"`{rule}`", *(line.get(rate, "") for rate in rates)] for rule, line in lines.items()],
    )


def _task_by_rate(folder: Path, title: str, parts: tuple[str, ...], tasks: tuple[str, ...]) -> str:
    cells = sorted((rate, rows) for (_, rate), rows in read(folder, *parts).items())
    lines = []
    for name, some in (*((f"`{task}`", (task,)) for task in tasks), ("Mean", tasks)):
        each = [[rows[t] for t in some] if rows.keys() >= set(some) else [] for _, rows in cells]
        if known := next(filter(None, each), None):
            reference = f"{100 * mean(row['reference_success'] for row in known):.0f}"
            lines.append([name, reference, *(_cell(rows) if rows else "" for rows in each)])
    return _table(title, ["Task", "1×", *(f"{rate:g}×" for rate, _ in cells)], lines)


def _by_task(folder: Path, part: str, tasks: tuple[str, ...]) -> str:
    lines = [
        [rule, f"{rate:g}×", *(_cell([rows[task]]) if task in rows else "" for task in tasks)]
        for (rule, rate), rows in read(folder, part).items()
    ]
    return _table(part, ["", "Rate", *(f"`{task}`" for task in tasks)], lines)


def _latency(folder: Path) -> str:
    columns = {"reference_success": ".0%", "success": ".0%", "wall_clock_rate": ".2f"}
    columns["stalled"] = ".1%"
    lines = []
    for (rule, _), rows in read(folder, "latency").items():
        for name, some in (*((task, [row]) for task, row in rows.items()), ("Mean", rows.values())):
            means = (format(mean(row[c] for row in some), f) for c, f in columns.items())
            lines.append([rule, name, *means])
    return _table("latency", ["Profile", "Task", *(c.replace("_", " ") for c in columns)], lines)


def tables(folder: Path, tasks: tuple[str, ...]) -> str:
    """All tables. A cell is success in percent, then the realized rate."""
    return "\n".join(
        [
            _task_by_rate(folder, "tuned", _BY_RATE[:2], tasks),
            _task_by_rate(folder, "untuned", _BY_RATE[2:4], tasks),
            *(_by_rate(folder, some) for some in (tasks[:2], tasks[2:3])),
            *(_by_task(folder, part, tasks) for part in ("ablations", "stock", "factors")),
            _latency(folder),
        ]
    )
