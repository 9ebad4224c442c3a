"""The benchmark's results as the Markdown tables of docs/results.md."""

import json
from collections import defaultdict
from pathlib import Path
from statistics import mean
from typing import Any

Row = dict[str, Any]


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
    for (rule, rate), rows in read(folder, "slow", "fast", "paper", "constant").items():
        if all(task in rows for task in tasks):
            lines[rule.partition(":")[0]][rate] = _cell([rows[task] for task in tasks])
    rates = sorted({rate for line in lines.values() for rate in line})
    return _table(
        ", ".join(tasks),
        ["Rule", *(f"{rate:g}×" for rate in rates)],
        [[f"`{rule}`", *(line.get(rate, "") for rate in rates)] for rule, line in lines.items()],
    )


def _by_task(folder: Path, part: str, tasks: tuple[str, ...]) -> str:
    lines = []
    for (rule, rate), rows in read(folder, part).items():
        each = (_cell([rows[task]]) if task in rows else "" for task in tasks)
        lines.append([f"`{rule}`", f"{rate:g}×", *each, _cell(list(rows.values()))])
    return _table(part, ["Rule", "Rate", *tasks, "Mean"], lines)


def _latency(folder: Path) -> str:
    rows = read(folder, "latency")["guarded", 2.0]
    columns = {"success": ".0%", "reference_success": ".0%", "wall_clock_rate": ".2f"}
    columns["stalled"] = ".1%"
    lines = [[task, *(format(row[c], f) for c, f in columns.items())] for task, row in rows.items()]
    if rows:
        means = (format(mean(row[c] for row in rows.values()), f) for c, f in columns.items())
        lines.append(["Mean", *means])
    return _table("latency", ["Task", *(c.replace("_", " ") for c in columns)], lines)


def tables(folder: Path, tasks: tuple[str, ...]) -> str:
    """All tables. A cell is success in percent, then the realized rate."""
    reference = {
        t: row["reference_success"] for t, row in read(folder, "fast")["guarded", 2].items()
    }
    return "\n".join(
        [
            f"reference success: {reference}\n",
            *(_by_rate(folder, some) for some in (tasks, tasks[:2], *((task,) for task in tasks))),
            *(_by_task(folder, part, tasks) for part in ("ablations", "stock", "factors")),
            _latency(folder),
        ]
    )
