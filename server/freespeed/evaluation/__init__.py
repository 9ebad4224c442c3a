"""Closed-loop evaluation: the rates at which a policy still succeeds."""

from freespeed.evaluation.cells import Cell, grid
from freespeed.evaluation.protocol import evaluate
from freespeed.evaluation.report import table
from freespeed.evaluation.statistics import Row, preserved_range
from freespeed.evaluation.task import Task

__all__ = ["Cell", "Row", "Task", "evaluate", "grid", "preserved_range", "table"]
