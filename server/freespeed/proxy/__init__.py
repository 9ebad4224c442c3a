"""The sidecar as a policy server, so that a stock robot client can be the driver."""

from freespeed.proxy.server import serve_proxy

__all__ = ["serve_proxy"]
