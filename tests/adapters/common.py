"""One small robot, as each protocol's driver would describe it."""

import contextlib
import threading

import numpy as np
import pytest

from freespeed.adapters import ActionLayout, PolicyServerError, open_policy

LAYOUT = ActionLayout(width=3, hz=30, groups={"arm": (0, 1), "gripper": (2,)})
CHUNK = np.arange(12, dtype=np.float32).reshape(4, 3)
IMAGE = np.random.default_rng(0).integers(0, 256, (48, 64, 3), dtype=np.uint8)
STATE = np.array([0.25, -0.5])
OBSERVATION = {
    "video.front": IMAGE,
    "state.arm": STATE,
    "observation.images.front": IMAGE,
    "observation.state": STATE,
    "prompt": "pick up the cube",
}


class Policy:
    """Records what it saw, and returns or raises `reply`. It hangs while `running` is clear."""

    def __init__(self, reply=CHUNK):
        self.reply = reply
        self.seen = []
        self.called = threading.Event()
        self.running = threading.Event()
        self.running.set()

    def __call__(self, observation):
        reply = self.reply
        self.seen.append(observation)
        self.called.set()
        self.running.wait()
        if isinstance(reply, Exception):
            raise reply
        return reply


def client_of(url, layout=LAYOUT, timeout=60, **options):
    return contextlib.closing(open_policy(url, layout, timeout=timeout, **options))


@contextlib.contextmanager
def connected(url, **options):
    with client_of(url, **options) as client:
        client.connect()
        yield client


@contextlib.contextmanager
def fails(reason, match=None):
    with pytest.raises(PolicyServerError, match=match) as caught:
        yield caught
    assert caught.value.reason == reason, caught.value
    assert str(caught.value).isprintable()
