"""`DriverClient`'s own holds brake a base at its limit."""

import time

import pytest

from freespeed.driver_check.stand_in import StandIn
from freespeed.service.config import ANY_PORT
from freespeed_client import ClientError, DriverClient, PolicyClient
from freespeed_client.v1 import speed_control_pb2 as pb
from tests.drivers.robots import BASE, CRUISE, MIXED, TARGETS, assert_brakes
from tests.faults.relay import Relay
from tests.service.common import onward
from tests.support import eventually

HZ = 5  # Its commands are valid for 0.6 s, which a busy machine does not use up.
AT_REST = [0, 0, 0, 1]


@pytest.fixture
def cruising(stack, sidecar):
    """A driver whose base runs at full speed, its link, and its actions so far."""
    address = sidecar(BASE).address
    relay = stack.enter_context(Relay(address))
    driver = stack.enter_context(DriverClient(relay.address, clock="driver", hz=HZ, timeout=30))
    stack.enter_context(PolicyClient(address, timeout=30)).submit(CRUISE)
    actions = [driver.step().action for _ in range(15)]
    assert actions[-1] == pytest.approx(CRUISE[0])
    return driver, relay, actions


@pytest.mark.parametrize("fault", ["cut", "silent"])
def test_it_brakes_to_rest_though_the_sidecar_is_back_at_once(cruising, stack, fault):
    driver, relay, actions = cruising
    relay.cut() if fault == "cut" else relay.down.clear()
    commands = [driver.step()]
    relay.mend()
    while driver.braking:
        time.sleep(0.1)
        commands.append(driver.step())
    assert_brakes(actions + [command.action for command in commands], HZ)
    assert {command.hold_reason for command in commands[1:]} == {"disconnected"}
    while driver.step().hold_reason == "disconnected":
        time.sleep(0.01)


def test_the_caller_can_brake_with_it_even_once_it_is_closed(cruising):
    driver, _, actions = cruising
    actions += [driver.hold(), driver.step().action]
    driver.close()
    while driver.braking:
        actions.append(driver.hold())
    assert_brakes(actions, HZ)


@pytest.mark.parametrize("absence", ["left", "froze", "froze, then holds"])
def test_a_base_that_has_stopped_without_it_is_not_started_again(cruising, absence):
    driver, relay, _ = cruising
    if absence == "left":
        driver.leave()
    else:
        relay.cut()
        time.sleep(0.7)
    action = driver.hold() if absence.endswith("holds") else driver.step().action
    assert action.tolist() == AT_REST


def test_a_lasting_failure_is_raised_only_once_the_base_is_at_rest(stack, monkeypatch):
    monkeypatch.setattr("freespeed_client.driver.is_lasting", lambda _: True)
    stand_in = StandIn(BASE, None, 30)
    stand_in.braking = [pb.BrakingLimit(columns=[0], deceleration=0.5)]
    address = str(stack.enter_context(stand_in.serving(ANY_PORT)))
    driver = stack.enter_context(DriverClient(address, clock="driver", hz=HZ, timeout=30))
    stand_in.stream().send(pb.Command(episode=1, action=[0.25, 0, 0, 1]))
    stand_in.stream().end(cut=True)
    assert [driver.step().action[0] for _ in range(4)] == pytest.approx([0.25, 0.15, 0.05, 0])
    with pytest.raises(ClientError):
        driver.step()


@pytest.mark.parametrize("profile", [TARGETS, MIXED])
def test_dropped_targets_are_not_repeated_and_the_sidecar_hears_of_them_once(stack, profile):
    stand_in, state = StandIn(profile, None, 30), [0.7] * profile.width
    stand_in.braking = [pb.BrakingLimit(columns=[0], deceleration=1)] * (profile is MIXED)
    address = str(stack.enter_context(stand_in.serving(ANY_PORT)))
    driver = stack.enter_context(DriverClient(address, clock="driver", hz=1, timeout=30))

    (stream := stand_in.stream()).send(pb.Command(episode=1, action=[1.5] * profile.width))
    driver.step()
    hold = driver.hold(state, targets_dropped=True)
    assert hold is None if profile is TARGETS else hold == pytest.approx([0.5, 0.7, 1.5])
    for told in (True, False):
        driver.leave()
        assert stream.ends_within(30)
        driver.step()
        (stream := stand_in.stream()).send(pb.Command(episode=1, hold=True))
        assert stream.hello.targets_dropped == told
        eventually(lambda: driver.step().hold_reason != "disconnected")


def test_after_dropped_targets_motion_goes_on_from_the_measured_state(stack, sidecar):
    address, state = sidecar(TARGETS).address, [0.0] * 7
    driver = stack.enter_context(DriverClient(address, clock="driver", hz=HZ, state=lambda: state))
    policy = stack.enter_context(PolicyClient(address, timeout=30))
    policy.submit(onward(0))
    assert [driver.step().action for _ in range(3)][-1][0] > 0.08
    driver.hold(targets_dropped=True)
    eventually(lambda: driver.step().hold_reason != "disconnected")
    policy.submit(onward(0))
    assert driver.step().action[0] < 0.05


def test_a_stream_that_was_opened_before_the_targets_were_dropped_is_not_used(stack):
    stand_in = StandIn(TARGETS, None, 30)
    relay = stack.enter_context(Relay(str(stack.enter_context(stand_in.serving(ANY_PORT)))))
    driver = stack.enter_context(DriverClient(relay.address, clock="driver", hz=0.5, timeout=30))
    first = stand_in.stream()
    relay.down.clear()
    driver.leave()
    driver.step()
    assert first.ends_within(30)
    early = stand_in.stream()
    early.send(pb.Command(episode=1, action=[1.0] * 7))
    driver.hold(targets_dropped=True)
    relay.mend()
    eventually(lambda: driver.step().action is not None or early.ended)
    assert early.ended
    assert stand_in.stream().hello.targets_dropped
