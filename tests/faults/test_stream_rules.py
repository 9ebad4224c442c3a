"""Faults that people report with chunked policies, over real sockets."""

import fcntl
import json
import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from freespeed_client import DriverClient, OperatorClient, PolicyClient, RefusedError
from freespeed_client.v1 import speed_control_pb2 as pb
from tests.service.common import BareDriver, BarePolicy, lockstep, onward, straight, stub_for
from tests.support import FREESPEED, eventually, in_background, scrape

BASE = """
version = 1
name = "base"
hz = 4
horizon = 8
[[groups]]
name = "wheels"
kind = "joints"
columns = [0]
mode = "velocity"
top_step = { per_axis = 1.0 }
[[groups]]
name = "gripper"
kind = "gripper"
columns = [1]
gripper = "binary"
thresholds = [0.0]
"""


def test_neither_the_queue_nor_a_late_reply_moves_the_robot_after_a_reset(sidecar, stack):
    address = sidecar().address
    operator = stack.enter_context(OperatorClient(address))
    policy, driver = BarePolicy(stack, address), BareDriver(stack, address, hz=5)
    driver.step()
    old = policy.read().request
    operator.reset()
    policy.reply(old, -straight())
    assert not driver.step().action
    policy.reply(policy.read().request, straight())
    assert eventually(lambda: driver.step().action)[0] > 0
    assert operator.status().queued_chunks == 1
    operator.reset()
    for command in (driver.step() for _ in range(5)):
        assert (command.episode, command.hold, list(command.action)) == (3, True, [])


def test_a_driver_drops_what_was_in_flight_at_its_own_reset(sidecar, stack, tmp_path):
    (tmp_path / "base.toml").write_text(BASE)
    running = sidecar(str(tmp_path / "base.toml"))
    policy = stack.enter_context(PolicyClient(running.address))
    driver = stack.enter_context(DriverClient(running.address, hz=4))
    policy.submit([[0.5, 1]] + [[0.5, -1]] * 7)
    closed = driver.step()
    assert closed.action.tolist() == [0.5, 1]
    # Make room for the opening, as the wider window of a faster driver would.
    running.hub.driver.report(closed.sequence, None, None)
    eventually(lambda: running.hub.engine.position > 1)
    driver.reset()
    hold = driver.step()
    assert (hold.episode, hold.hold, hold.action.tolist()) == (2, True, [0, 1])


def test_an_arm_moved_by_hand_in_a_pause_does_not_snap_back(sidecar, stack):
    address, pose = sidecar("ur5").address, np.zeros(7)
    policy = stack.enter_context(PolicyClient(address))
    operator = stack.enter_context(OperatorClient(address))
    driver = stack.enter_context(lockstep(address, state=lambda: pose))
    policy.submit(onward(0))
    pose[:] = driver.step().action
    operator.pause()
    while not (command := driver.step()).hold:
        pose[:] = command.action
    before = pose[0]
    pose[0] += 0.5
    assert command.action is driver.step().action is None
    operator.resume()
    policy.submit(onward(before))
    assert driver.step()[:3] == (None, True, "chunk_refused")
    with pytest.raises(RefusedError, match="jump"):
        policy.submit(onward(before))
    policy.submit(onward(pose[0]))
    assert driver.step().action[0] == pytest.approx(pose[0] + 0.01)


def test_a_slow_driver_gets_no_backlog_and_no_burst(sidecar, stack):
    running = sidecar(horizon=1000)
    engine = running.hub.engine
    driver = BareDriver(stack, running.address, pb.CLOCK_SIDECAR, hz=100)
    stack.enter_context(PolicyClient(running.address)).submit(straight(1000))
    for ack in range(20):
        driver.step(ack=ack)
        time.sleep(0.02)
        assert engine.sequence <= ack + 5
    eventually(lambda: engine.totals.drivers_lost)
    assert engine.sequence == 19 + 5
    assert engine.position <= 24 / 5 + 1e-9
    assert [driver.read().command.sequence for _ in range(4)] == [21, 22, 23, 24]
    began = time.monotonic()
    driver.tell(ack=24)
    after = [driver.read().command for _ in range(5)]
    assert time.monotonic() - began >= 0.03
    assert all(command.hold for command in after)


def test_the_answer_to_a_pause_waits_for_the_driver_but_the_pause_does_not(sidecar, stack):
    running = sidecar()
    stub = stub_for(stack, running.address)
    driver = BareDriver(stack, running.address, hz=1, driver_id="arm")
    driver.step()
    began = time.monotonic()
    pause = stub.SetRate.future(pb.SetRateRequest(rate=0))
    eventually(lambda: running.hub.engine.rate == 0)
    assert driver.step().rate == 0
    assert not pause.result(30).remembered  # The command is out, but may not have arrived.
    assert time.monotonic() - began >= 1
    driver.step()
    assert stub.SetRate(pb.SetRateRequest(rate=0)).remembered


def test_the_thread_that_steps_the_driver_does_not_wait_for_itself(sidecar, stack, monkeypatch):
    monkeypatch.setattr("freespeed.service.changer._LONGEST_WAIT", 60)
    address = sidecar().address
    driver = stack.enter_context(DriverClient(address, clock="driver", hz=0.5))
    driver.step()
    assert stack.enter_context(OperatorClient(address, timeout=5)).set_rate(0) == 0


def test_commands_go_on_with_the_log_blocked_and_under_floods(stack):
    reader, writer = os.pipe()
    log = stack.enter_context(open(reader, "rb", buffering=0))  # noqa: SIM115
    options = ["--listen", "127.0.0.1:0", "--metrics", "127.0.0.1:0", "--log-level", "debug"]
    process = subprocess.Popen(
        [*FREESPEED, "serve", "--profile", "libero", *options], stderr=writer
    )
    stack.callback(process.wait)
    stack.callback(process.kill)
    serving = json.loads(log.readline())
    os.write(writer, bytes(fcntl.fcntl(writer, fcntl.F_GETPIPE_SZ)))  # Full, and never read again.
    os.close(writer)
    address = serving["address"]
    stub = stub_for(stack, address)
    policy = stack.enter_context(PolicyClient(address))
    in_background(policy.serve, lambda _: straight(40))
    driver = stack.enter_context(DriverClient(address, timeout=30))
    next(command for command in driver if not command.hold)

    floods = [
        lambda _: scrape(serving["metrics"]),
        lambda _: stub.GetStatus.future(pb.GetStatusRequest()).code(),
        lambda n: stub.SetRate.future(pb.SetRateRequest(rate=1 + n % 2)).code(),
    ]
    moves, give_up = 0, time.monotonic() + 60

    def flood(call):
        count = 0
        while moves < 20 and time.monotonic() < give_up:
            call(count := count + 1)
        return count

    with ThreadPoolExecutor(6) as pool:
        counts = pool.map(flood, floods * 2)
        while moves < 20:
            assert time.monotonic() < give_up
            moves += not driver.step().hold
    assert min(counts) > 1
    assert stub.SetRate(pb.SetRateRequest(rate=0), timeout=30).rate == 0
    process.terminate()
    assert process.wait(30) == 0
