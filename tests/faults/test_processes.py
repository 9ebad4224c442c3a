"""Each process is killed, frozen and restarted, in motion and while paused."""

import signal
import time

import pytest

from freespeed_client.v1 import speed_control_pb2 as pb
from tests.faults.actors import CRAWL
from tests.faults.rig import PROFILES, SLOW, Rig, confirm
from tests.support import eventually, scrape

ROLES = ["policy", "driver", "operator", "sidecar"]
both_states = pytest.mark.parametrize("paused", [False, True], ids=["moving", "paused"])


@pytest.fixture(scope="module", params=PROFILES)
def rig(request, tmp_path_factory):
    with Rig(tmp_path_factory.mktemp("rig"), PROFILES[request.param]) as running:
        running.start("operator")
        yield running


def feel_the_loss(rig, role, paused, drivers_lost):
    if role == "sidecar":
        rig.holds_by_itself()
    elif role == "driver":
        eventually(lambda: lost(rig) > drivers_lost)
    elif paused:
        rig.rests()
    elif role == "operator":
        rig.moves()
    else:
        rig.sees(lambda command: command["hold"], 4)


def lost(rig):
    return scrape(rig.served.metrics)["freespeed_drivers_lost_total"]


@both_states
@pytest.mark.parametrize("role", ROLES)
def test_killed_and_restarted(rig, role, paused):
    rig.watched()
    rig.prepare(paused)
    before = lost(rig)
    rig.kill(role)
    feel_the_loss(rig, role, paused, before)
    rig.start(role)
    rig.watched()
    rig.recovers()


@both_states
@pytest.mark.parametrize("role", ROLES)
def test_frozen_and_thawed(rig, role, paused):
    rig.prepare(paused)
    before = lost(rig)
    rig.processes[role].send_signal(signal.SIGSTOP)
    try:
        feel_the_loss(rig, role, paused, before)
    finally:
        rig.processes[role].send_signal(signal.SIGCONT)
    rig.recovers()


def test_frozen_peers_give_way_to_their_successors(rig):
    rig.prepare(paused=False)
    for role in ("driver", "policy"):
        rig.processes[role].send_signal(signal.SIGSTOP)
    eventually(lambda: not rig.status().driver_connected)
    for role in ("driver", "policy"):
        rig.start(role)
    rig.recovers()


@pytest.mark.parametrize("rate", [0, 0.2])
def test_a_change_confirmed_just_before_a_crash_is_kept(rig, rate):
    rig.prepare(paused=False)
    confirm(rig.stub, rate)
    rig.kill("sidecar")
    rig.holds_by_itself()
    rig.start("sidecar")
    commands = rig.moves() if rate else rig.rests()
    assert {command["rate"] for command in commands} == {rate}
    assert rig.status().resume_rate == (rate or SLOW)
    (entry,) = rig.served.logged("state restored")
    assert (entry["paused"], entry["rate"]) == (not rate, rate or SLOW)


def test_a_driver_brings_the_pause_to_a_sidecar_whose_file_is_gone(rig):
    rig.prepare(paused=True)
    rig.kill("sidecar")
    (file,) = rig.folder.glob("state-home/freespeed/*.json")
    file.unlink()
    rig.holds_by_itself()
    rig.start("sidecar")
    eventually(lambda: rig.served.logged("rate changed"))
    (entry,) = rig.served.logged("rate changed")
    assert (entry["role"], entry["rate"]) == ("driver", 0)
    rig.recovers()


@both_states
def test_the_sidecar_and_the_driver_die_together(rig, paused):
    rig.prepare(paused)
    rig.kill("sidecar")
    rig.kill("driver")
    rig.start("sidecar")
    rig.start("driver")
    rig.recovers()


def test_a_scanner_is_killed_in_motion(rig):
    rig.prepare(paused=False)
    rig.start("scanner")
    rig.sees(lambda command: command["stride"] == pytest.approx(CRAWL, rel=0.1), 4)
    rig.kill("scanner")
    rig.sees(lambda command: command["hold_reason"] == "limit", 4)
    (entry, *_) = eventually(lambda: rig.served.logged("limit lapsed"))
    assert (entry["name"], entry["rate"]) == ("scanner", 0)
    rig.kill("sidecar")
    rig.start("sidecar")
    rig.sees(lambda command: command["hold_reason"] == "limit", 4)
    rig.stub.SetLimit(pb.SetLimitRequest(name="scanner", clear=True), timeout=30)
    rig.recovers()


def test_sigterm_ramps_to_a_stop_and_sends_a_last_hold(rig):
    # On a loaded machine a command may expire first, which is safe but shows no ramp.
    for _ in range(5):
        rig.prepare(paused=False)
        began = time.monotonic()
        rig.processes["sidecar"].terminate()
        assert rig.processes["sidecar"].wait(30) == 0
        rig.holds_by_itself()
        reasons = [c["hold_reason"] for c in rig.trace() if c["got"] > began - 1]
        strides = [c["stride"] for c in rig.trace() if c["got"] > began - 1]
        rig.start("sidecar")
        rig.recovers()
        if "shutdown" in reasons:
            last = reasons.index("shutdown")
            assert not any(strides[last:])
            if strides[last - 3] > strides[last - 2] > strides[last - 1] > 0:
                return
    pytest.fail("no shutdown ramped down to a hold")
