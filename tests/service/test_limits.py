"""Limits and the pause over gRPC, from the command line, and in the log and the metrics."""

import json
from types import SimpleNamespace

import numpy as np
import pytest

from freespeed.recording.reader import read_runs
from freespeed.recording.replay import confirm
from freespeed.service import quotas
from freespeed.service.config import ANY_PORT
from freespeed_client import BusyError, DriverClient, OperatorClient, PolicyClient, RefusedError
from tests.service.common import lockstep, straight
from tests.service.test_docs import examples
from tests.support import error_of, eventually, run, scrape

HOSTILE = '<b>"a\\"} 1 # {{x}} %s zône'


def test_a_rate_during_a_pause_says_that_it_is_still_paused(cell, caplog):
    c = cell()
    c.operator.pause()
    answer = c.operator.set_rate(0.5)
    assert (answer, answer.paused, answer.resume_rate) == (0, True, 0.5)
    assert "still paused" in caplog.text
    assert (c.operator.status().state, c.operator.resume()) == ("paused", 0.5)


def test_the_dial_does_not_undo_a_scanner_and_the_recording_replays(serve, stack, tmp_path):
    served = serve("--profile", "libero", "--record", file := tmp_path / "flight.mcap")
    operator = stack.enter_context(OperatorClient(served.address))
    with PolicyClient(served.address) as policy, lockstep(served.address) as driver:
        operator.limit(HOSTILE, 0.3)
        answer = operator.set_rate(2)
        assert (answer, answer.allowed_rate, answer.binding_limit) == (2, 0.3, HOSTILE)
        policy.submit(straight())
        assert driver.step().stride == pytest.approx(0.3, rel=0.03)
        metrics = scrape(served.metrics)
        assert metrics[f"freespeed_limit_rate{{{HOSTILE}}}"] == metrics["freespeed_allowed_rate"]
        assert metrics[f"freespeed_limit_binding{{{HOSTILE}}}"] == 1
        operator.limit(HOSTILE, 0.3, lease=0.05)
        eventually(lambda: served.logged("limit lapsed"))
        assert [driver.step() for _ in range(5)][-1].hold_reason == "limit"
        assert scrape(served.metrics)[f"freespeed_limit_lapsed{{{HOSTILE}}}"] == 1
    served.process.terminate()
    served.process.wait(30)
    assert [entry["name"] for entry in served.logged("limit set")] == [HOSTILE] * 2
    (recorded,) = read_runs([file])
    assert (confirm(recorded).difference, confirm(recorded).confirmed) == (None, 6)
    assert {e.tick.binding_limit for _, e in recorded.entries() if e.tick.command.rate} == {HOSTILE}


def test_a_driver_does_not_take_a_limit_for_the_operators_rate(cell):
    c = cell()
    c.operator.limit("zone", 0.05)
    with lockstep(c.address) as driver:
        assert driver._rates == (1, 1)


def test_only_raising_a_limit_is_throttled(cell, monkeypatch):
    monkeypatch.setattr(quotas, "CALLS_PER_SECOND", 1)
    monkeypatch.setattr(quotas, "SPEED_UPS_PER_SECOND", 1)
    c = cell()
    with DriverClient(c.address, clock="driver"):
        with pytest.raises(BusyError, match="too many speed-ups"):
            [c.operator.limit("zone", rate) for rate in np.linspace(1, 4, 100)]
        for rate in (*np.linspace(1, 0, 50), *[0] * 50):
            assert c.operator.limit("zone", rate, lease=60).allowed_rate == rate


@pytest.mark.parametrize("terms", [("a", "slow"), (None, 1), ("\ud800", 1), ("x" * 10**6, 1)])
def test_the_client_names_a_bad_limit(cell, terms):
    with pytest.raises(RefusedError, match="limit") as refusal:
        cell().operator.limit(*terms)
    assert len(str(refusal.value)) < 300


def test_a_starved_robot_waits_for_its_policy(cell):
    c = cell()
    c.hub.clock = lambda: 0.0
    with DriverClient(c.address, clock="driver", hz=0.5) as driver:
        c.policy.submit(straight(1))
        eventually(lambda: driver.step().hold_reason == "starved")
        assert c.operator.status().limited_by == "policy_latency"


def test_the_command_line(sidecar):
    address = sidecar(required_limits=("plc",), metrics=ANY_PORT).address

    def say(*words):
        return run(*words, env={"FREESPEED_ADDRESS": address})

    assert say("limit", "zone", "30%", "--lease", "600", "--fallback", "0.1").stdout == (
        "limit 'zone' 0.3x for 600 s, then 0.1x; the limit 'plc' allows 0x\n"
    )
    status = say("status").stdout
    assert "'plc' 0x, required and not set (binds)" in status
    assert "of 600 s left, then 0.1x" in status
    say("pause")
    result = say("rate", "50%")
    assert result.stdout + result.stderr == "still paused; `freespeed resume` will go on at 0.5x\n"
    assert say("limit", "plc", "4").stdout == "limit 'plc' 4x; still paused\n"
    assert say("resume").stdout == "rate 0.5x; the limit 'zone' allows 0.3x\n"
    assert say("limit", "zone", "--clear").stdout == "cleared the limit 'zone'; rate 0.5x\n"
    assert [x["name"] for x in json.loads(say("status", "--json").stdout)["limits"]] == ["plc"]
    assert "out of range" in error_of(say("limit", "zone", "-1"))
    assert "either a rate" in error_of(say("limit", "plc", "0", "--clear"))
    assert "either a rate" in error_of(say("limit", "plc"))


def test_the_scanner_example_renews_its_lease_until_its_sensor_hangs(cell, clock):
    c, seen = cell(), []
    c.hub.clock = clock.monotonic
    distances = iter([5.0, 1.0, 1.0, 1.0, 0.2, 5.0])

    def nearest_person():
        clock.now += 0.3
        c.hub.watch()
        seen.append(c.operator.status().allowed_rate)
        return next(distances)

    (code,) = examples("limits.md", "python", c.address)
    with pytest.raises(StopIteration):
        exec(
            code.replace("timeout=0.5", "timeout=30"),
            {"scanner": SimpleNamespace(nearest_person=nearest_person)},
        )
    assert seen == [1, 1, 0.3, 0.3, 0.3, 0, 1]
    clock.now += 0.3
    eventually(lambda: c.operator.status().allowed_rate == 0)
