"""A sidecar that is told to stop first brings velocities to rest."""

import signal
import time

import numpy as np

from freespeed_client import PolicyClient
from tests.service.common import lockstep
from tests.support import eventually

# It needs 30 s to brake, so that the driver has ample time to ask for each command.
HEAVY_BASE = """
version = 1
hz = 2
horizon = 200

[[groups]]
name = "base"
kind = "position"
columns = [0]
mode = "velocity"
top_step = { length = 0.3 }
max_acceleration = { length = 0.01 }
"""


def test_sigterm_waits_for_a_base_to_brake(serve, tmp_path):
    (profile := tmp_path / "base.toml").write_text(HEAVY_BASE)
    served = serve("--profile", profile)
    with PolicyClient(served.address) as policy, lockstep(served.address) as driver:
        policy.submit(np.full((200, 1), 0.3))
        commands = [driver.step() for _ in range(130)]
        assert commands[-1].action[0] > 0.29
        served.process.send_signal(signal.SIGTERM)
        eventually(lambda: not driver.status().commanded_rate)
        time.sleep(1)  # A sidecar with nothing to brake would have gone by now.
        while not commands[-1].hold:
            commands.append(driver.step())
    speeds = [command.action[0] for command in commands]
    assert (commands[-1].hold_reason, speeds[-1]) == ("shutdown", 0)
    assert np.abs(np.diff(speeds)).max() <= 0.01 / 2 + 1e-9
    assert served.process.wait(30) == 0
