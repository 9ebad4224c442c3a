"""The sidecar's clock, the driver's, and lockstep."""

import itertools
import random
import time

import numpy as np
import pytest

from freespeed_client import ClientError, DriverClient, UnavailableError
from freespeed_client.v1 import speed_control_pb2 as pb
from tests.service.common import BareDriver, lockstep, onward, straight
from tests.support import eventually, in_background


def test_the_sidecars_clock_paces_the_commands(cell, stack):
    c = cell()
    driver = BareDriver(stack, c.address, pb.CLOCK_SIDECAR, hz=100)
    assert (driver.session.window, driver.session.valid_for) == (5, 0.2)
    began = time.monotonic()
    commands = [driver.step(ack=ack) for ack in range(21)]
    assert time.monotonic() - began >= 0.2
    assert [command.sequence for command in commands] == list(range(1, 22))


def test_no_action_then_the_chunk_then_holds_with_the_last_gripper(cell):
    c = cell()
    with DriverClient(c.address, hz=4) as driver:  # So slow that load cannot expire a command.
        first = driver.step()
        assert (first.action, first.hold_reason) == (None, "awaiting_first_chunk")
        c.policy.submit(straight(gripper=1))
        moves = [next(command for command in driver if not command.hold), driver.step()]
        hold = driver.step()
    assert [move.action[0] for move in moves] == pytest.approx([0.5, 0.5])
    assert (hold.hold_reason, hold.action.tolist()) == ("starved", [0, 0, 0, 0, 0, 0, 1])


def test_the_drivers_clock_gives_one_command_for_each_request(cell):
    c = cell()
    with DriverClient(c.address, clock="driver", hz=1) as driver:
        assert [driver.step().sequence for _ in range(50)] == list(range(1, 51))
        assert c.hub.engine.totals.commands == 50


@pytest.mark.parametrize("hz", [10, 20, 50, 100])
def test_a_driver_at_another_hz_gets_the_same_motion_in_the_same_time(cell, hz):
    c = cell("ur5", horizon=20)
    with lockstep(c.address, hz=hz, state=np.zeros(7)) as driver:
        c.policy.submit(onward(0, rows=20))
        targets = [driver.step().action[0] for _ in range(hz)]
    assert targets == pytest.approx(0.2 * np.arange(1, hz + 1) / hz)


def test_targets_wait_for_the_measured_state(cell):
    c = cell("ur5")
    with lockstep(c.address) as driver:
        c.policy.submit(onward(1.0))
        assert driver.needs_state
        assert driver.step()[:3] == (None, True, "awaiting_state")
        assert driver.step(state=[1.0, *[0] * 6]).action[0] == pytest.approx(1.01)


@pytest.mark.parametrize("style", ["serve", "submit"])
def test_lockstep_repeats_exactly_whatever_the_timing(cell, style):
    def run(seed):
        c, pose, jitter = cell(), np.zeros(7), random.Random(seed)

        def plan(observation):
            time.sleep(jitter.uniform(0, 0.01))
            return 0.3 * np.cos(observation["pose"] + np.outer(np.arange(16), np.arange(7)) / 9)

        def submit():
            while not (receipt := c.policy.submit(plan({"pose": pose}), wait=True)).discarded:
                assert receipt.covered == 10

        def policy():
            with pytest.raises(ClientError):
                submit()

        with lockstep(c.address, hz=50, observation=lambda: {"pose": pose}) as driver:
            in_background(*((c.policy.serve, plan) if style == "serve" else (policy,)))
            eventually(lambda: c.operator.status().policy_connected)
            trace = []
            for tick in range(150):
                if tick % 40 == 20:
                    c.operator.set_rate((2.0, 0.5, 3.0, 1.0)[tick // 40])
                command = driver.step()
                pose += command.action
                trace.append((command.action.tobytes(), *command[1:]))
                time.sleep(jitter.uniform(0, 0.001))
            c.policy.close()
        return trace

    first = run(1)
    assert first == run(2)
    assert not any(hold for _, hold, *_ in first)
    assert len({action for action, *_ in first}) > 50


def test_lockstep_raises_when_the_sidecar_is_lost(cell):
    c = cell()
    with lockstep(c.address) as driver:
        c.sidecar.stop()
        with pytest.raises(UnavailableError):
            list(itertools.islice(driver, 5))
