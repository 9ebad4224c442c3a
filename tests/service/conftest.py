import time
from types import SimpleNamespace

import pytest

from freespeed_client import OperatorClient, PolicyClient


@pytest.fixture
def cell(sidecar, stack):
    """Starts a sidecar in this process, with a policy and an operator."""

    def start(*arguments, **options):
        running = sidecar(*arguments, **options)
        return SimpleNamespace(
            sidecar=running,
            address=running.address,
            hub=running.hub,
            policy=stack.enter_context(PolicyClient(running.address, timeout=30)),
            operator=stack.enter_context(OperatorClient(running.address, timeout=30)),
        )

    return start


@pytest.fixture
def clock(monkeypatch):
    """The clients' time, which passes only when a test moves `now`. Give it to the hub too."""
    fake = SimpleNamespace(now=1000.0, sleep=time.sleep)
    fake.monotonic = lambda: fake.now
    for module in ("driver", "link", "policy"):
        monkeypatch.setattr(f"freespeed_client.{module}.time", fake)
    return fake


@pytest.fixture
def still_cell(cell, clock):
    """A cell on that clock, so that no command expires on a loaded machine."""

    def start(*arguments, **options):
        made = cell(*arguments, **options)
        made.hub.clock = clock.monotonic
        return made

    return start
