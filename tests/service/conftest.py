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
