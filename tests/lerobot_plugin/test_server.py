"""The real `lerobot-policy-server` in each of its modes, behind a sidecar."""

import json

import numpy as np
import pytest

from freespeed_client import DriverClient
from tests.adapters.servers import free_port
from tests.lerobot_plugin.common import Command
from tests.support import eventually

# isort: split
from tests.lerobot_plugin import checkpoints
from tests.lerobot_plugin.props.flow import STEP

pytestmark = pytest.mark.timeout(900)


@pytest.fixture
def server(stack, tmp_path):
    def start(mode):
        port, feature = free_port(), {"shape": [6], "dtype": "float32", "semantics": "test"}
        folder = checkpoints.so101_flow(tmp_path / "flow", seconds=0.1, rtc_training_max_delay=3)
        execution = {"supported_modes": ["chunk", f"rtc_{mode}"], "action_deadline_s": 60}
        settings = {
            "deployment": "arm",
            "semantics": "test",
            "model": {"repo_or_path": str(folder), "device": "cpu"},
            "execution": {**execution, "rtc": {"mode": mode, "execution_horizon": 15}},
            "zenoh": {"listen_endpoints": [f"tcp/127.0.0.1:{port}"]},
            "features": [{"name": "observation.state", **feature}],
            "action_feature": {"name": "action", **feature},
        }
        (config := tmp_path / "server.json").write_text(json.dumps(settings))
        command = Command(tmp_path / "run", "lerobot-policy-server", f"--config_path={config}")
        return stack.enter_context(command), f"lerobot://127.0.0.1:{port}/arm"

    return start


def drive(sidecar, command, url, rate, replies):
    """The actions of an arm that follows at once, and the requests that the policy got."""
    with sidecar("so101", horizon=10, policy=url, rate=rate, policy_timeout=60) as served:
        eventually(lambda: command.log and served.hub.policy, 300)
        before, actions = len(command.log), [np.full(6, 5.0)]
        observation = lambda: {"observation.state": actions[-1]}  # noqa: E731
        with DriverClient(
            served.address, state=lambda: actions[-1], observation=observation
        ) as driver:
            for step in driver:
                if not step.hold:
                    actions.append(step.action)
                if served.hub.engine.totals.chunks >= replies:
                    break
        assert not served.hub.metrics.registry.get_sample_value(
            "freespeed_policy_faults_total", {"reason": "server_error"}
        )
    return np.array(actions), command.log[before:]


def turns(actions):
    """How often the second joint changes its mind."""
    steps = np.diff(actions[:, 1])
    return np.count_nonzero(np.diff(np.sign(steps[np.abs(steps) > STEP / 10])))


def test_guidance_keeps_a_policy_to_its_choice_at_any_rate(server, sidecar):
    command, url = server("guided")
    plain, requests = drive(sidecar, command, f"{url}?mode=chunk", 1, replies=20)
    assert turns(plain) >= 3
    assert not any(request["first"] for request in requests)
    delays = []
    for rate in (0.5, 1, 2):
        actions, requests = drive(sidecar, command, url, rate, replies=14)
        continued = [request for request in requests if request["first"]]
        assert turns(actions) <= len(requests) - len(continued) - 1 < 3
        ahead = [(x["first"][0] - x["state"][0]) / STEP for x in continued]
        assert 0 < np.median(ahead) < 1.1
        delays.append(np.median([request["delay"] for request in continued]))
    assert delays[0] < delays[2]


def test_the_server_takes_our_requests_for_a_trained_prefix(server, sidecar):
    command, url = server("trained")
    _, requests = drive(sidecar, command, url, 2, replies=6)
    assert max(request["delay"] for request in requests) == 3
