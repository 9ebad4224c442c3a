"""What a tuning found, and the same as text."""

import json
from collections.abc import Iterable
from typing import NamedTuple

from freespeed.evaluation.report import REAL_TIME, aligned, real_time_rate, success
from freespeed.evaluation.statistics import Row
from freespeed.motion.fitted import Slow
from freespeed.motion.profile import Profile

GIVEN = "as given"
_TOLERANCE = 0.02
"""By how much a confirmation may fall short of the reference's success: about its noise."""


def keeps_success(row: Row) -> bool:
    """Whether it is as good as the unchanged policy at 1×, as far as one can tell."""
    return row.success >= row.reference_success - _TOLERANCE - 1e-9


class Tried(NamedTuple):
    """A candidate's name, its options, and what it gave at the target."""

    name: str
    settings: Slow
    row: Row


class Tuned(NamedTuple):
    """The result of `tune`."""

    profile: Profile
    """The winner's, or else the given one."""
    notes: list[str]
    """On what was learnt of the robot."""
    raced: list[Tried]
    confirmed: list[Tried]
    """The given profile, and then up to two candidates, on seeds that the race never saw."""
    won: bool
    """Whether the last of those is worth keeping."""

    @property
    def chosen(self) -> Tried:
        """The confirmation of `profile`."""
        return self.confirmed[-1 if self.won else 0]


def text(tuned: Tuned) -> str:
    """The trade between speed and success among the candidates, and then the verdict."""
    name, _, row = tuned.chosen
    fastest_first = sorted(tuned.raced, key=lambda each: -(each.row.real_time_rate or 0.0))
    robot = f"replies take {row.latency:g} ms" if row.latency else "the robot waits for each reply"
    lines = [
        *tuned.notes,
        f"The dial is at {row.rate:g}×, and {robot}. Brackets hold 95% intervals.",
        REAL_TIME,
        "\nThe race, in which the worse candidates dropped out early:",
        *_table(fastest_first),
        f"\nOn new seeds, where the policy alone succeeds in {row.reference_success:.0%}:",
        *_table(tuned.confirmed),
        f'\nThe winner is "{name}".'
        if tuned.won
        else "\nNothing was found that is worth keeping, so the profile stays as it was given.",
    ]
    if not keeps_success(row):
        lines.append(f"Success is NOT kept at {row.rate:g}×: try a --target nearer to 1.")
    return "\n".join(lines)


def _table(tried: Iterable[Tried]) -> list[str]:
    lines = [["candidate", "real-time rate", "success", "episodes", "options"]]
    for name, settings, row in tried:
        options = ", ".join(f"{k} = {json.dumps(v)}" for k, v in settings.fields().items())
        lines.append([name, real_time_rate(row), success(row), str(row.episodes), options or "-"])
    return aligned(lines)
