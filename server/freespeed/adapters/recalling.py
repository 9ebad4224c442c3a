"""A policy server that sees several frames."""

from collections.abc import Sequence
from typing import Protocol, runtime_checkable

from freespeed.adapters.base import Observation


@runtime_checkable
class Recalling(Protocol):
    """A `PolicyServer` that stacks the frames itself, a source step apart."""

    span: int
    """Once connected: how many source steps they reach back."""

    def recall(self, times: Sequence[float], earlier: Sequence[Observation]) -> None:
        """What came before the next observation. `times` are in source steps, its own the last."""
