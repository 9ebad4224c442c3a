"""Each process is killed, frozen and restarted, in motion and while paused."""

import signal
import time

import pytest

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
    (entry,) = eventually(lambda: rig.served.logged("rate changed"))
    assert (entry["role"], entry["rate"]) == ("driver", rate)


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
