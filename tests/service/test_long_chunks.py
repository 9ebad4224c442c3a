"""Ticks go on while a long chunk is converted and checked."""

import threading

import numpy as np
import pytest

from freespeed.engine import intake
from freespeed.service import wire
from freespeed.service.tick_schedule import TickSchedule
from freespeed_client import DriverClient
from tests.service.common import straight
from tests.support import eventually, in_background


@pytest.mark.parametrize("way", ["submit", "reply"])
def test_commands_go_out_while_a_chunk_is_being_checked(still_cell, monkeypatch, way):
    c, checking, ticked, checks = still_cell(), threading.Event(), threading.Event(), []
    check = intake.check_chunk

    def slow_check(*arguments):
        checking.set()
        checks.append(ticked.wait(10))
        return check(*arguments)

    with DriverClient(c.address, clock="driver") as driver:
        monkeypatch.setattr(intake, "check_chunk", slow_check)
        if way == "submit":
            in_background(c.policy.submit, straight(10_000))
        else:
            in_background(c.policy.serve, lambda _: straight(10_000))
        eventually(lambda: driver.step() and checking.is_set())
        driver.step()
        ticked.set()
        eventually(lambda: c.hub.engine.totals.chunks)
        assert checks == [True]


def test_a_long_chunk_gives_way_in_its_conversion_and_its_checks(cell, monkeypatch):
    turns = []
    monkeypatch.setattr(TickSchedule, "take_turns", lambda _: turns.append(1))
    rows = np.random.default_rng(0).uniform(-1, 1, (10_000, 7))
    assert (wire.numbers(rows.ravel().tolist(), TickSchedule().take_turns) == rows.ravel()).all()
    converting = len(turns)
    assert converting >= rows.size // 8192
    cell().policy.submit(rows)
    assert len(turns) >= 2 * converting + len(rows) // 256
