"""Clients for policy servers that do not speak gRPC, one module for each protocol."""

from freespeed.adapters.base import (
    ActionLayout,
    Observation,
    PolicyServer,
    PolicyServerError,
    Reason,
)
from freespeed.adapters.urls import DEFAULT_TIMEOUT, open_policy

__all__ = [
    "DEFAULT_TIMEOUT",
    "ActionLayout",
    "Observation",
    "PolicyServer",
    "PolicyServerError",
    "Reason",
    "open_policy",
]
