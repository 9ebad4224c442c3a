"""Clients for policy servers that do not speak gRPC, one module for each protocol."""

from freespeed.adapters.base import ActionLayout, PolicyServer, PolicyServerError
from freespeed.adapters.urls import open_policy

__all__ = ["ActionLayout", "PolicyServer", "PolicyServerError", "open_policy"]
