from types import SimpleNamespace

import pytest

from freespeed.service import tick_schedule


@pytest.mark.parametrize(
    ("until_tick", "work", "wait"),
    [
        (0.0005, tick_schedule.LONG, 0.0008),
        (-0.0001, tick_schedule.LONG, 0.0002),  # The command is on its way out.
        (0.0004, tick_schedule.BRIEF, 0.0007),
        (0.0006, tick_schedule.BRIEF, 0),
        (0.02, tick_schedule.LONG, 0),
        (-0.02, tick_schedule.LONG, 0),  # The driver has gone.
        (None, tick_schedule.LONG, 0),
    ],
)
def test_work_waits_only_for_a_tick_that_it_would_meet(monkeypatch, until_tick, work, wait):
    slept = []
    monkeypatch.setattr(
        tick_schedule, "time", SimpleNamespace(monotonic=lambda: 5.0, sleep=slept.append)
    )
    schedule = tick_schedule.TickSchedule()
    if until_tick is not None:
        schedule.expect(5.0 + until_tick - 0.0002, 5.0 + until_tick)
    schedule.give_way(work)
    assert sum(slept) == pytest.approx(wait)
