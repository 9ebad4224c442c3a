"""Finding, by trial, the fastest settings at which a policy keeps its success."""

from freespeed.tuning.report import Tuned, text
from freespeed.tuning.search import tune

__all__ = ["Tuned", "text", "tune"]
