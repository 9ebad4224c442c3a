"""Clients for a FreeSpeed sidecar, one for each role. Needs only grpcio, protobuf and numpy."""

import importlib
from typing import TYPE_CHECKING

from freespeed_client.answers import LimitAnswer, RateAnswer, ResetAnswer
from freespeed_client.connection import DEFAULT_ADDRESS, Tls
from freespeed_client.episodes import Episodes, LoggedEpisode, RateSummary, TrialStep
from freespeed_client.errors import (
    AccessDeniedError,
    BusyError,
    ClientError,
    DeadlineError,
    RefusedError,
    UnavailableError,
)
from freespeed_client.operator import OperatorClient
from freespeed_client.status import Figure, Limit, Status

if TYPE_CHECKING:
    from freespeed_client.command import Command
    from freespeed_client.driver import DriverClient
    from freespeed_client.history import History
    from freespeed_client.policy import PolicyClient, Receipt

__all__ = [
    "DEFAULT_ADDRESS",
    "AccessDeniedError",
    "BusyError",
    "ClientError",
    "Command",
    "DeadlineError",
    "DriverClient",
    "Episodes",
    "Figure",
    "History",
    "Limit",
    "LimitAnswer",
    "LoggedEpisode",
    "OperatorClient",
    "PolicyClient",
    "RateAnswer",
    "RateSummary",
    "Receipt",
    "RefusedError",
    "ResetAnswer",
    "Status",
    "Tls",
    "TrialStep",
    "UnavailableError",
]

# Imported on first use, so that an operator's pause does not wait for numpy.
_MODULES = {
    "Command": "command",
    "DriverClient": "driver",
    "History": "history",
    "PolicyClient": "policy",
    "Receipt": "policy",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module 'freespeed_client' has no attribute {name!r}")
    return getattr(importlib.import_module(f"freespeed_client.{_MODULES[name]}"), name)
