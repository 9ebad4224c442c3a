from types import SimpleNamespace

import pytest

from freespeed.service import beat


@pytest.mark.parametrize(
    ("until_tick", "work", "wait"),
    [
        (0.0005, beat.LONG, 0.0008),
        (-0.0001, beat.LONG, 0.0002),  # The command is on its way out.
        (0.0004, beat.BRIEF, 0.0007),
        (0.0006, beat.BRIEF, 0),
        (0.02, beat.LONG, 0),
        (-0.02, beat.LONG, 0),  # The driver has gone.
        (None, beat.LONG, 0),
    ],
)
def test_work_waits_only_for_a_tick_that_it_would_meet(monkeypatch, until_tick, work, wait):
    slept = []
    monkeypatch.setattr(beat, "time", SimpleNamespace(monotonic=lambda: 5.0, sleep=slept.append))
    ticks = beat.Beat()
    if until_tick is not None:
        ticks.expect(5.0 + until_tick - 0.0002, 5.0 + until_tick)
    ticks.give_way(work)
    assert sum(slept) == pytest.approx(wait)
