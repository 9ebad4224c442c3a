from unittest import mock

import pytest

from freespeed.service import shared_engine


@pytest.fixture
def warned(monkeypatch):
    """Gives the refusals that were logged as warnings."""
    monkeypatch.setattr(shared_engine, "log", log := mock.Mock())
    return lambda: [str(call) for call in log.warning.call_args_list]
