"""The examples in docs/clients.md and docs/protocol.md, run as they stand."""

import re
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import freespeed_client
from freespeed_client import ClientError
from tests.service.common import lockstep, onward
from tests.support import ROOT


def examples(page, language, address):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8").replace("127.0.0.1:50051", address)
    return re.findall(f"```{language}\n(.*?)```", text, re.DOTALL)


class ArrivedError(Exception):
    pass


class Arm:
    """Both the robot and the model: it turns one joint until it has arrived."""

    def __init__(self):
        self.pose, self.give_up = np.zeros(7), time.monotonic() + 60

    def state(self):
        assert time.monotonic() < self.give_up
        return self.pose

    def observe(self):
        return {"joints": self.pose}

    def send(self, action):
        self.pose = action
        if action[0] > 0.1:
            raise ArrivedError

    def wait_for_tick(self):
        time.sleep(0.01)
        return True

    def predict(self, observation):
        return onward(observation["joints"].reshape(-1, 7)[-1, 0], rows=4)

    def reset(self):
        pass


@pytest.mark.parametrize("driver", [0, 1, 5])
@pytest.mark.parametrize("policy", [2, 3])
def test_each_driver_example_moves_with_each_policy_example(cell, monkeypatch, driver, policy):
    c, arm = cell("ur5"), Arm()
    code = examples("clients.md", "python", c.address)
    assert len(code) == 6
    assert all(len(example.splitlines()) < 10 for example in code)
    # The example gets our own real client, so that we can close it.
    monkeypatch.setattr(freespeed_client, "PolicyClient", {c.address: c.policy}.get)
    with ThreadPoolExecutor(1) as pool, c.policy:
        running = pool.submit(exec, code[policy], {"robot": arm, "model": arm})
        with pytest.raises(ArrivedError):
            exec(code[driver], {"robot": arm})
    assert isinstance(running.exception(), ClientError | None)


def test_the_operator_example(cell, capsys):
    exec(examples("clients.md", "python", cell().address)[4], {})
    assert capsys.readouterr().out.endswith("2.0 none\n")


@pytest.mark.skipif(not shutil.which("grpcurl"), reason="grpcurl is not on PATH")
def test_the_grpcurl_examples(cell):
    c = cell()
    (script,) = examples("protocol.md", "sh", c.address)
    with lockstep(c.address) as driver:
        result = subprocess.run(["sh", "-ec", script], capture_output=True, text=True, timeout=60)
        assert result.returncode == 0, result.stderr
        assert '"SERVING"' in result.stdout
        assert '"libero"' in result.stdout
        assert [driver.step().action[0] for _ in range(4)] == pytest.approx([0.05, 0.05, 0.1, 0.1])
