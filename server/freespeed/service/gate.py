"""Lets a call in or turns it away, before any of its messages is parsed."""

import functools
import time
from collections.abc import Callable
from typing import Any

import grpc

from freespeed.motion.refusal import Reason, RefusalError
from freespeed.service.access import Access, bearer
from freespeed.service.hub import Hub
from freespeed.service.quotas import ANYONE, QUOTAS, REFUSAL_SECONDS, Lane, Quota

_OPEN = "/grpc.health.v1.Health/"
_MOTION = ("SubmitChunk", "StreamChunks", "StreamCommands")


class Gate(grpc.ServerInterceptor):
    """Checks the token and the quota. gRPC calls it from one thread, which must never block."""

    def __init__(self, access: Access, hub: Hub, operator_only: bool = False) -> None:
        self._access, self._hub, self._operator_only = access, hub, operator_only
        self._lanes = {name: Lane(name, quota) for name, quota in QUOTAS.items()}
        self._routes: dict[str, tuple[Any, Lane]] = {}
        self.refusals = Lane("refusals", Quota(16, None, ANYONE))
        """The server's own pool: every call that is let in runs in its lane."""

    def intercept_service(
        self,
        continuation: Callable[[grpc.HandlerCallDetails], Any],
        details: grpc.HandlerCallDetails,
    ) -> Any:
        if self._access.tokens and (denial := self._check_token(details)):
            return denial
        if self._operator_only and _name(details) in _MOTION:
            why = "this port is only for operators: the policy and the driver are in its process"
            return self._deny(grpc.StatusCode.PERMISSION_DENIED, why)
        route = self._routes.get(details.method)
        if route is None:
            handler, lane = continuation(details), self._lanes.get(_name(details))
            if handler is None or lane is None:
                return None
            route = self._routes[details.method] = (_in_lane(handler, lane), lane)
        if why := route[1].why_full(self._hub.timed):
            return self._deny(grpc.StatusCode.RESOURCE_EXHAUSTED, why)
        return route[0]

    def _check_token(self, details: grpc.HandlerCallDetails) -> Any:
        """A handler that turns the call away, or None."""
        if details.method.startswith(_OPEN):
            return None
        name, roles = _name(details), self._access.roles(bearer(details.invocation_metadata))
        if not roles:
            return self._deny(grpc.StatusCode.UNAUTHENTICATED, "the token is missing or wrong")
        if name in QUOTAS and not roles & (allowed := QUOTAS[name].roles):
            return self._deny(
                grpc.StatusCode.PERMISSION_DENIED,
                f"{name} needs the token of: {', '.join(sorted(allowed))}",
            )
        return None

    def _deny(self, code: grpc.StatusCode, message: str) -> Any:
        def deny(_: object, context: grpc.ServicerContext) -> None:
            if code == grpc.StatusCode.RESOURCE_EXHAUSTED:
                self._hub.count(RefusalError(Reason.BUSY, message))
            if not self.refusals.backlogged:
                time.sleep(REFUSAL_SECONDS)
            context.abort(code, message)

        return grpc.stream_unary_rpc_method_handler(deny)


def _name(details: grpc.HandlerCallDetails) -> str:
    return details.method.rpartition("/")[2]


def _in_lane(handler: Any, lane: Lane) -> Any:
    sides = (handler.request_streaming, handler.response_streaming)
    kind = "_".join("stream" if streaming else "unary" for streaming in sides)
    behavior: Any = functools.partial(getattr(handler, kind))
    behavior.experimental_thread_pool = lane
    make = getattr(grpc, f"{kind}_rpc_method_handler")
    return make(behavior, handler.request_deserializer, handler.response_serializer)
