"""Fixtures for all tests. `tests/support.py` has the plain helpers."""

from contextlib import ExitStack

import pytest
from hypothesis import HealthCheck, settings

from freespeed.motion.profile_files import load_profile
from freespeed.service.config import Config
from freespeed.sidecar import Sidecar
from tests.support import Served

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")


@pytest.fixture
def stack():
    """Closes what a test opened, last first."""
    with ExitStack() as opened:
        yield opened


@pytest.fixture
def sidecar(stack):
    """Starts a sidecar in this process, on a free port."""

    def start(profile="libero", horizon=None, **options):
        return stack.enter_context(
            Sidecar(Config(load_profile(profile, horizon=horizon), **options))
        )

    return start


@pytest.fixture
def serve(stack, tmp_path):
    """Starts `freespeed serve` as a process, on free ports."""
    return lambda *options, **how: stack.enter_context(Served(tmp_path, *options, **how))
