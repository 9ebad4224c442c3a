"""The paper's rule and its three baselines. Each rewrites a chunk once, before it starts."""

import math
from bisect import bisect_left
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from freespeed.motion.path import Path
from freespeed.motion.space import Array, Row, Space


class Plan(NamedTuple):
    """Rows to play one a period, and the source steps' worth of motion in each."""

    rows: Array
    worth: list[float]
    shortened: list[bool]


def kept_rows(count: int, rate: float) -> list[int]:
    """Which of `count` source rows a grid of stride `rate` lands on."""
    size = max(1, int(count / rate + 0.5 + 1e-9))
    return [min(count - 1, int(m * rate + 1e-9)) for m in range(size)]


@dataclass(frozen=True)
class PaperRule:
    """Resamples a chunk on a grid of stride ρ, and rescales the rows that are kept."""

    def scale(self, space: Space, rate: float, inconsistency: float) -> float | None:
        """The factor for the kept rows; None to add the skipped motion to them instead."""
        raise NotImplementedError

    def plan(
        self, space: Space, rows: Array, anchor: Row, rate: float, inconsistency: float
    ) -> Plan:
        """The commands for `rows`, none longer than max_step."""
        kept = kept_rows(len(rows), rate)
        factor = self.scale(space, rate, inconsistency)
        if factor is None:
            planned, worth = _cover(Path(space, rows, anchor, {}), kept)
        else:
            planned, worth = space.scaled(rows.take(kept, 0), factor), [factor] * len(kept)
        shortened = [False] * len(kept)
        if space.max_step.sizes(space.steps(planned, anchor)).max() > 1 + 1e-12:
            for i in range(len(planned)):
                row = planned[i : i + 1]
                size = float(space.max_step.sizes(space.steps(row, anchor))[0])
                if size > 1 + 1e-12:
                    row[0] = space.between(
                        anchor, space.scaled(row, 1 / size)[0].tolist(), 1 / size
                    )
                    worth[i] /= size
                    shortened[i] = True
                anchor = row[0].tolist()
        return Plan(planned, worth, shortened)


def _cover(path: Path, kept: list[int]) -> tuple[Array, list[float]]:
    """One command for each kept row, which together cover the whole path."""
    repeats = Counter(kept)
    starts = [row + (m - bisect_left(kept, row)) / repeats[row] for m, row in enumerate(kept)]
    spans = list(zip(starts, [*starts[1:], len(path.rows)], strict=True))
    planned = np.array([path.command(start, end) for start, end in spans])
    passed = [c for group in path.space.profile.groups if not group.moves for c in group.columns]
    planned[:, passed] = path.rows[kept][:, passed]
    return planned, [end - start for start, end in spans]


@dataclass(frozen=True)
class FreeSpeed(PaperRule):
    """The paper's rule: f = f_c + (f_s − f_c) · exp(−λ · inconsistency).

    `lam` and `smooth` replace the profile's λ and the table's f_s.
    """

    lam: float | None = None
    smooth: float | None = None

    def endpoints(self, space: Space, rate: float) -> tuple[float, float]:
        """f_s and f_c at `rate`, linear between the rows of the profile's table."""
        table = space.profile.tuning.endpoints
        above = max(1, bisect_left(table, (rate,)))
        (r0, s0, c0), (r1, s1, c1) = table[above - 1], table[above]
        t = (rate - r0) / (r1 - r0)
        return self.smooth or (1 - t) * s0 + t * s1, (1 - t) * c0 + t * c1

    def scale(self, space: Space, rate: float, inconsistency: float) -> float:
        smooth, critical = self.endpoints(space, rate)
        lam = space.profile.tuning.freespeed_lambda if self.lam is None else self.lam
        return critical + (smooth - critical) * math.exp(-lam * inconsistency)


@dataclass(frozen=True)
class Vanilla(PaperRule):
    """Uniform time scaling."""

    def scale(self, space: Space, rate: float, inconsistency: float) -> None:
        return None


@dataclass(frozen=True)
class Ungated(PaperRule):
    """The paper's rule without its gate: f = ρ. Below 1× it is `vanilla`."""

    def scale(self, space: Space, rate: float, inconsistency: float) -> float | None:
        return rate if rate >= 1 else None


@dataclass(frozen=True)
class Constant(PaperRule):
    """One fixed factor, whatever the rate and the inconsistency."""

    factor: float

    def scale(self, space: Space, rate: float, inconsistency: float) -> float:
        return self.factor
