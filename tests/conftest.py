"""Fixtures for all tests. `tests/support.py` has the plain helpers."""

import os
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


@pytest.fixture(scope="session", autouse=True)
def no_real_state(tmp_path_factory):
    """No process that any fixture starts may find the user's own state folder."""
    os.environ.pop("FREESPEED_STATE_DIR", None)
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))


@pytest.fixture(autouse=True)
def state_home(tmp_path, monkeypatch):
    """Nor may a test find another's: a port that is free again would bring back its pause."""
    monkeypatch.setenv("XDG_STATE_HOME", str(folder := tmp_path / "state-home"))
    return folder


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
