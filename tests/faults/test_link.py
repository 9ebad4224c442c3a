"""The link between the sidecar and its peers is cut, stalled and delayed."""

import numpy as np
import pytest

from freespeed_client import DriverClient, PolicyClient
from tests.faults.relay import Relay
from tests.faults.rig import PROFILES, Rig
from tests.service.common import onward, straight
from tests.support import eventually


@pytest.fixture(scope="module", params=PROFILES)
def rig(request, tmp_path_factory):
    with Rig(tmp_path_factory.mktemp("rig"), PROFILES[request.param], relayed=True) as running:
        yield running


@pytest.mark.parametrize("paused", [False, True], ids=["moving", "paused"])
@pytest.mark.parametrize("fault", ["cut", "stalled", "delayed"])
def test_a_bad_link(rig, fault, paused):
    rig.prepare(paused)
    if fault == "cut":
        rig.relay.cut()
    elif fault == "stalled":
        rig.relay.up.clear()
        rig.relay.down.clear()
    else:
        rig.relay.delay = 0.3
    try:
        rig.holds_by_itself()
        assert all(command["hold"] for command in rig.sees(lambda _: True, 12))
    finally:
        rig.relay.mend()
    rig.recovers()


def test_a_short_delay_only_slows_the_robot(rig):
    rig.prepare(paused=False)
    rig.relay.delay = 0.03
    try:
        rig.moves()
        rig.recovers()
    finally:
        rig.relay.mend()


@pytest.mark.parametrize("profile", PROFILES.values())
def test_a_gripper_command_lost_in_flight_is_not_sent_later_as_a_hold(sidecar, stack, profile):
    running = sidecar(profile)
    relay = stack.enter_context(Relay(running.address))
    policy = stack.enter_context(PolicyClient(running.address))
    driver = DriverClient(relay.address, clock="driver", hz=4, state=lambda: np.zeros(7))
    stack.enter_context(driver)
    rows = straight(gripper=1.0) if profile == "libero" else onward(0) + np.eye(7)[6]
    rows[5:, 6] -= 2 if profile == "libero" else 1
    policy.submit(rows)
    assert driver.step().action[6] == 1
    relay.down.clear()
    commands = [driver.step()]
    assert commands[0].hold_reason == "expired"
    eventually(lambda: running.hub.engine.position > 5)  # The opening did leave the sidecar.
    relay.mend()
    eventually(lambda: commands.append(driver.step()) or commands[-1].sequence > 3)
    assert all(command.hold for command in commands)
    assert {command.action[6] for command in commands if command.action is not None} == {1}
