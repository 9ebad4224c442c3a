"""A LeRobot 0.7 server on LeRobot's own codec and transport, which need a Python of their own.

The server runs as `lerobot_process.py`, and calls back to this process for each inference.
"""

import contextlib
import io
import json
import os
import subprocess
from multiprocessing import Pipe
from pathlib import Path

import numpy as np
import pytest

from tests.adapters.servers import StandIn, free_port, in_background

PYTHON = "FREESPEED_TEST_LEROBOT_PYTHON"
FEATURES = (
    ("observation.state", (2,), "float32", "tensor"),
    ("observation.images.front", (48, 64, 3), "uint8", "rgb"),
)


class LerobotServer(StandIn):
    """The policy sees the features, and the other fields of a request as arrays.

    `offer` adds to the capabilities. A model's row is the robot's, negated and padded with a 0.
    """

    def __init__(self, policy, *, port=0, width=3, hz=30, features=FEATURES, names=(), **offer):
        if not os.environ.get(PYTHON):
            pytest.skip(f"set {PYTHON} to a Python that can import lerobot.transport")
        self.policy = policy
        self.port = port or free_port()
        self.url = f"lerobot://127.0.0.1:{self.port}/stand-in"
        self._pipe, theirs = Pipe()
        settings = {
            "port": self.port,
            "width": width,
            "hz": hz,
            "features": features,
            "names": names,
            "offer": offer,
        }
        script = Path(__file__).with_name("lerobot_process.py")
        with theirs:
            self._process = subprocess.Popen(
                [os.environ[PYTHON], "-I", script, str(theirs.fileno()), json.dumps(settings)],
                pass_fds=[theirs.fileno()],
            )
        assert self._pipe.recv_bytes() == b"ready"
        in_background(self._serve)

    def stop(self):
        self._process.kill()
        self._process.wait()

    def _serve(self):
        with self._pipe, contextlib.suppress(EOFError, OSError):
            while True:
                observation = dict(np.load(io.BytesIO(self._pipe.recv_bytes())))
                reply = io.BytesIO()
                try:
                    np.savez(reply, chunk=self.policy(observation))
                except Exception as error:
                    np.savez(reply, error=str(error))
                self._pipe.send_bytes(reply.getvalue())
