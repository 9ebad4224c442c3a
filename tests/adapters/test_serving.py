"""`freespeed serve --policy URL` as a process, between a stand-in server and a real driver."""

import time

import numpy as np
import pytest

from freespeed.errors import FreeSpeedError
from freespeed_client import DriverClient
from tests.adapters.common import OBSERVATION, Policy
from tests.adapters.servers import free_port
from tests.adapters.servers.gr00t import Gr00tServer
from tests.adapters.servers.lerobot import LerobotServer
from tests.adapters.servers.oft import OftServer
from tests.adapters.servers.openpi import OpenpiServer
from tests.support import eventually, scrape

KEY = "k3y-of-the-policy-server"
ROW = [0.25, 0, 0, 0, 0, 0, 1]
GOOD = np.tile(ROW, (4, 1))
GROUPS = [(name, 1) for name in ("x", "y", "z", "roll", "pitch", "yaw", "gripper")]
FAILED = "the policy server failed; holding and retrying"
SERVERS = {
    "openpi": (OpenpiServer, "openpi://{}", {"api_key": KEY}),
    "gr00t": (Gr00tServer, "gr00t://{}?gripper=unchanged", {"api_key": KEY, "groups": GROUPS}),
    "lerobot": (LerobotServer, "lerobot://{}/stand-in", {"width": 7, "hz": 20}),
    "oft": (OftServer, "http://{}?gripper=unchanged", {"api_key": KEY}),
}


@pytest.mark.parametrize("protocol", SERVERS)
def test_every_fault_is_a_hold_a_log_line_and_a_count_and_is_survived(protocol, serve, stack):
    stand_in, url, shape = SERVERS[protocol]
    policy, port = Policy(GOOD), free_port()
    stack.callback(policy.running.set)
    served = serve(
        *("--profile", "libero", "--policy", url.format(f"127.0.0.1:{port}")),
        *("--policy-timeout", 1),
        env={"FREESPEED_POLICY_API_KEY": KEY} if "api_key" in shape else {},
    )
    driver = stack.enter_context(DriverClient(served.address, clock="driver"))

    def step():
        command = driver.step(observation=OBSERVATION)
        if command.hold and command.action is not None:
            assert command.action.tolist() == [0] * 6 + [1]
        elif not command.hold:
            assert 0 < command.action[0] <= 0.25
            assert command.action[1:].tolist() == ROW[1:]
        return command

    def count(reason):
        return scrape(served.metrics)[f"freespeed_policy_faults_total{{{reason}}}"]

    def fails_as(reason, since):
        def lines():
            return [e for e in served.logged(FAILED)[since:] if e["reason"] == reason]

        before = count(reason)
        eventually(lambda: step().hold and lines())
        if reason != "timeout":  # A second one would take the first inference's two minutes.
            eventually(lambda: step().hold and count(reason) > before + 1)
        assert count(reason) > before
        assert all(step().hold for _ in range(5))
        assert "policy server" in driver.status().problem or reason == "timeout"
        (line,) = lines()
        assert f"127.0.0.1:{port}" in line["cause"]

    def recovers():
        policy.reply = GOOD
        policy.running.set()
        backs = len(served.logged("the policy server is back"))
        eventually(lambda: step() and len(served.logged("the policy server is back")) > backs)
        eventually(lambda: not step().hold)
        return len(served.logged(FAILED))

    fails_as("unreachable", 0)
    assert step().action is None
    server = stack.enter_context(stand_in(policy, port=port, **shape))
    since = recovers()
    for policy.reply, reason in [
        (RuntimeError(f"bad request from {KEY if 'api_key' in shape else 'you'}"), "server_error"),
        (np.zeros((4, 7, 2)), "malformed"),
        # LeRobot's codec refuses to encode NaN, so its server reports that itself.
        (GOOD * np.nan, "server_error" if protocol == "lerobot" else "malformed"),
    ]:
        if protocol == "gr00t" and np.ndim(policy.reply) == 3:
            policy.reply = {name: np.zeros((1, 4, 2), np.float32) for name, _ in GROUPS}
        fails_as(reason, since)
        since = recovers()
    policy.running.clear()
    fails_as("timeout", since)
    since = recovers()
    server.stop()
    fails_as("unreachable", since)
    stack.enter_context(stand_in(policy, port=port, **shape))
    recovers()
    assert KEY not in served.log_file.read_text()


def test_retries_back_off(sidecar, stack):
    tried = []

    def failing(observation):
        tried.append(time.monotonic())
        raise RuntimeError("no")

    running = sidecar(policy=stack.enter_context(OpenpiServer(failing)).url)
    driver = stack.enter_context(DriverClient(running.address, clock="driver"))
    eventually(lambda: driver.step(observation=OBSERVATION).hold and len(tried) >= 4)
    assert (np.diff(tried[:4]) >= [0.1, 0.2, 0.4]).all()


@pytest.mark.parametrize(
    ("stand_in", "shape"), [(Gr00tServer, {"groups": GROUPS}), (OftServer, {})]
)
def test_a_libero_gripper_of_0_and_1_is_converted_and_guarded(sidecar, stack, stand_in, shape):
    chunk = np.tile(ROW, (10, 1))
    chunk[5:, 6] = 0
    url = stack.enter_context(stand_in(Policy(chunk), **shape)).url
    with pytest.raises(FreeSpeedError, match="gripper=libero"):
        sidecar(policy=url)
    running = sidecar(policy=f"{url}?gripper=libero", rate=4)
    with DriverClient(running.address, clock="driver", lockstep=True) as driver:
        commands = [driver.step(observation=OBSERVATION) for _ in range(8)]
    grippers = [command.action[6] for command in commands]
    assert grippers[0] == -1
    assert commands[grippers.index(1)].stride <= 1


def test_the_conversion_follows_the_side_that_the_profile_calls_open(sidecar, stack):
    chunk = np.tile(ROW, (10, 1))
    chunk[5:, 6] = 0
    url = stack.enter_context(OftServer(Policy(chunk))).url
    with pytest.raises(FreeSpeedError, match=r"-1 closed, \+1 open, or"):
        sidecar("calvin", policy=url)
    running = sidecar("calvin", policy=f"{url}?gripper=libero")
    with DriverClient(running.address, clock="driver", lockstep=True) as driver:
        grippers = [driver.step(observation=OBSERVATION).action[6] for _ in range(10)]
    assert grippers == [1] * 5 + [-1] * 5


def test_the_conversion_is_refused_where_it_does_not_fit(sidecar, stack):
    url = stack.enter_context(OftServer(Policy(-GOOD))).url
    sidecar("bridge", policy=url)
    with pytest.raises(FreeSpeedError, match="threshold 0"):
        sidecar("bridge", policy=f"{url}?gripper=libero")
    with pytest.raises(FreeSpeedError, match="libero, unchanged"):
        sidecar(policy=f"{url}?gripper=yes")
    running = sidecar(policy=f"{url}?gripper=libero")
    driver = stack.enter_context(DriverClient(running.address, clock="driver"))
    eventually(lambda: driver.step(observation=OBSERVATION) and driver.status().problem)
    assert "expects 0 to 1" in driver.status().problem
    assert driver.step().action is None
