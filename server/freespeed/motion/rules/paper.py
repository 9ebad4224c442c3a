"""The paper's rule and its three baselines. Each rewrites a chunk once, before it starts."""

import math
from bisect import bisect_left
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from freespeed.motion.chunk import Rows
from freespeed.motion.fitted import Amount, Factor
from freespeed.motion.path import Path
from freespeed.motion.profile import Profile
from freespeed.motion.robot import Robot
from freespeed.motion.rules import caps
from freespeed.motion.rules.base import Plan, Rule
from freespeed.motion.space import Array, Row, Space


def kept_rows(count: int, rate: float) -> NDArray[np.intp]:
    """Which of `count` source rows a grid of stride `rate` lands on."""
    size = max(1, int(count / rate + 0.5 + 1e-9))
    return np.minimum(count - 1, (np.arange(size) * rate + 1e-9).astype(np.intp))


class Resampled(Rows):
    """A chunk's rows up to its horizon on a grid of stride ρ, none longer than max_step.

    The kept rows are multiplied by `factor`. Without one, they take the skipped motion too.
    """

    def __init__(self, own: Rows, anchor: Row, rate: float, factor: float | None) -> None:
        super().__init__(own.space, own.chunk, own.origin, own.first)
        self._own, self._anchor, self._factor = own, anchor, factor
        self._kept = kept_rows(own.horizon, rate)
        self.count = self.horizon = len(self._kept)
        self.source_steps = own.horizon / self.count
        skips = np.diff(self._kept, append=own.horizon) / np.bincount(self._kept)[self._kept]
        self.top_rate = max(self.source_steps, factor or float(skips.max()))
        self._worth = np.full(self.count, factor or 1.0)
        self._shortened: set[int] = set()

    def take(self, start: int, stop: int, before: Row) -> Array:
        space, kept = self.space, self._kept[start:stop]
        if self._factor is None:
            rows = self._cover(start, stop)
        else:
            rows = space.scaled(self.chunk.rows[self.first + kept], self._factor)
        if space.max_step.sizes(space.steps(rows, before)).max() > 1 + 1e-12:
            for i in range(len(rows)):
                row = rows[i : i + 1]
                size = space.max_step.size(space.step(before, row[0].tolist()))
                if size > 1 + 1e-12:
                    shorter = space.scaled(row, 1 / size)[0].tolist()
                    row[0] = space.between(before, shorter, 1 / size)
                    self._worth[start + i] /= size
                    self._shortened.add(start + i)
                before = row[0].tolist()
        return rows

    def worth(self, row: int) -> float:
        return float(self._worth[row])

    def shortened(self, row: int) -> bool:
        return row in self._shortened

    def _cover(self, start: int, stop: int) -> Array:
        """One command for each kept row, which together cover the whole path."""
        space, own = self.space, self._own
        kept = self._kept[start : stop + 1]
        first_repeat, end = (np.searchsorted(self._kept, kept, side) for side in ("left", "right"))
        edges = kept + (np.arange(start, start + len(kept)) - first_repeat) / (end - first_repeat)
        if stop == self.count:
            edges = np.append(edges, own.horizon)
        low = max(0, int(edges[0]) - 1)
        path = Path(space, own.take(low, math.ceil(edges[-1]), self._anchor), self._anchor, {})
        spans = zip((edges[:-1] - low).tolist(), (edges[1:] - low).tolist(), strict=True)
        rows = np.array([path.command(*span) for span in spans])
        passed = [c for group in space.profile.groups if not group.moves for c in group.columns]
        passed = [column for column in passed if column not in space.accelerations]
        rows[:, passed] = path.rows[kept[: stop - start] - low][:, passed]
        self._worth[start:stop] = np.diff(edges)
        return rows


class PaperRule(Rule, frozen=True):
    """Resamples a chunk on a grid of stride ρ, and rescales the rows that are kept."""

    live: ClassVar = False
    takes_targets: ClassVar = False

    def scale(self, space: Space, rate: float, inconsistency: float) -> float | None:
        """The factor for the kept rows; None to add the skipped motion to them instead."""
        raise NotImplementedError

    def rows(self, own: Rows, anchor: Row, rate: float) -> Rows:
        return Resampled(own, anchor, rate, self.scale(own.space, rate, own.chunk.inconsistency))

    def plan(self, profile: Profile, rate: float, trusted: bool) -> Plan:
        return Plan(
            (caps.Range(), caps.Acceleration(), caps.TargetAcceleration()),
            Robot(profile, lags=False),
        )

    def stride(self, rate: float) -> float:
        return float(rate > 0)


class FreeSpeed(PaperRule, frozen=True, rename={"lam": "lambda"}):
    """The paper's rule: f = f_c + (f_s − f_c) · exp(−λ · inconsistency).

    `lam` and `smooth` replace the profile's λ and the table's f_s.
    """

    name: ClassVar = "freespeed"

    lam: Amount | None = None
    smooth: Factor | None = None

    def endpoints(self, space: Space, rate: float) -> tuple[float, float]:
        """f_s and f_c at `rate`, linear between the rows of the profile's table."""
        table = space.profile.tuning.endpoints
        above = max(1, bisect_left(table, (rate,)))
        (r0, s0, c0), (r1, s1, c1) = table[above - 1], table[above]
        t = (rate - r0) / (r1 - r0)
        return self.smooth or (1 - t) * s0 + t * s1, (1 - t) * c0 + t * c1

    def scale(self, space: Space, rate: float, inconsistency: float) -> float:
        smooth, critical = self.endpoints(space, rate)
        lam = self.constants(space.profile)["lam"]
        return critical + (smooth - critical) * math.exp(-lam * inconsistency)

    def constants(self, profile: Profile) -> dict[str, float]:
        return {"lam": profile.tuning.freespeed_lambda, **super().constants(profile)}


class Vanilla(PaperRule, frozen=True):
    """Uniform time scaling."""

    name: ClassVar = "vanilla"
    takes_targets: ClassVar = True

    def scale(self, space: Space, rate: float, inconsistency: float) -> None:
        return None


class Ungated(PaperRule, frozen=True):
    """The paper's rule without its gate: f = ρ. Below 1× it is `vanilla`."""

    name: ClassVar = "ungated"

    def scale(self, space: Space, rate: float, inconsistency: float) -> float | None:
        return rate if rate >= 1 else None


class Constant(PaperRule, frozen=True):
    """One fixed factor, whatever the rate and the inconsistency."""

    name: ClassVar = "constant"

    factor: Factor

    def scale(self, space: Space, rate: float, inconsistency: float) -> float:
        return self.factor
