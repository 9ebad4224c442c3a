"""LeRobot's real `lerobot-policy-server`, with a small untrained ACT. Too large for CI."""

import contextlib
import json
import os
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

from freespeed.adapters import PolicyServerError
from tests.adapters.common import STATE, client_of, fails
from tests.adapters.servers import free_port

PYTHON = os.environ.get("FREESPEED_TEST_LEROBOT_FULL_PYTHON")
pytestmark = [
    pytest.mark.skipif(
        not PYTHON, reason="set FREESPEED_TEST_LEROBOT_FULL_PYTHON to a Python with lerobot[remote]"
    ),
    pytest.mark.timeout(900),
]


@contextlib.contextmanager
def serving(config, client):
    """Run the server, and connect `client` once it is ready."""
    command = [Path(PYTHON).with_name("lerobot-policy-server"), f"--config_path={config}"]
    with subprocess.Popen(command) as process:
        try:
            while True:
                assert process.poll() is None, "the server exited"
                with contextlib.suppress(PolicyServerError):
                    metadata = client.connect()
                    break
                time.sleep(0.5)
            yield metadata
        finally:
            process.kill()


def test_the_real_server_infers_resets_and_restarts(tmp_path):
    script = Path(__file__).parent / "servers" / "untrained_act.py"
    subprocess.run([PYTHON, "-I", script, tmp_path / "act"], check=True)
    port = free_port()

    def feature(name, shape, **more):
        return {"name": name, "shape": shape, "dtype": "float32", "semantics": "test", **more}

    settings = {
        "deployment": "arm",
        "semantics": "test",
        "model": {"repo_or_path": str(tmp_path / "act"), "device": "cpu"},
        "execution": {"action_fps": 30, "action_deadline_s": 60, "warmup_calls": 1},
        "zenoh": {"listen_endpoints": [f"tcp/127.0.0.1:{port}"]},
        "features": [
            feature("observation.state", [2], names=["a", "b"]),
            feature("observation.images.front", [480, 640, 3], dtype="uint8", kind="rgb"),
        ],
        "action_feature": feature("action", [3], names=["a", "b", "gripper"]),
    }
    config = tmp_path / "server.json"
    config.write_text(json.dumps(settings))
    image = np.random.default_rng(0).integers(0, 256, (480, 640, 3), dtype=np.uint8)
    observation = {"observation.state": STATE, "observation.images.front": image}

    with client_of(f"lerobot://127.0.0.1:{port}/arm") as client:
        with serving(config, client) as metadata:
            assert metadata["deployment"] == "arm"
            chunk = client.infer(observation)
            assert chunk.shape == (20, 3)
            assert not np.allclose(
                client.infer({**observation, "observation.state": -STATE}), chunk
            )
            client.reset()
            np.testing.assert_allclose(client.infer(observation), chunk, atol=1e-5)
            client.connect()  # The old session is freed at once, not after the server's grace.
            np.testing.assert_allclose(client.infer(observation), chunk, atol=1e-5)
        with fails("unreachable"):
            client.infer(observation)
        with serving(config, client):
            np.testing.assert_allclose(client.infer(observation), chunk, atol=1e-5)
