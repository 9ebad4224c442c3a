"""The saved results: one JSON object a line, with the fields of `evaluation.Row` and the task.

A part has one file. Those of the paper's rules have one for each task, which its name tells.
"""

import json
from pathlib import Path
from typing import Any

from benchmarks.closed_loop.parts import PAPER_PARTS, PARTS

Row = dict[str, Any]


def read(folder: Path, part: str) -> list[Row]:
    """A part's rows, task by task. There are none if it has not run."""
    return [
        {"task": task} | row
        for task in PARTS[part].tasks
        for row in _load(_file(folder, part, task))
        if row.get("task", task) == task
    ]


def save(folder: Path, part: str, task: str, rows: list[Row], rates: list[float] | None) -> None:
    """Replace a task's rows in a part: all of them, or only those at these `rates`."""
    file, order = _file(folder, part, task), PARTS[part].tasks
    kept = [
        row
        for row in _load(file)
        if row.get("task", task) != task or (rates and row["rate"] not in rates)
    ]
    ordered = sorted(kept + rows, key=lambda row: order.index(row.get("task", task)))
    file.write_text("".join(json.dumps(row) + "\n" for row in ordered))


def _file(folder: Path, part: str, task: str) -> Path:
    return folder / (f"{part}-{task}.jsonl" if part in PAPER_PARTS else f"{part}.jsonl")


def _load(file: Path) -> list[Row]:
    return list(map(json.loads, file.read_text().splitlines())) if file.exists() else []
