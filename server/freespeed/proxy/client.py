"""The client of the proxy, and the waits that end when it or the sidecar goes."""

import math
import time
from collections.abc import Mapping

from freespeed.adapters.websocket import WebSocket
from freespeed.errors import FreeSpeedError
from freespeed.proxy.observation import ProxyError
from freespeed.service.hub import Hub
from freespeed.service.policy_runner import PolicyRunner

POLL_SECONDS = 0.1
PING_SECONDS = 5.0


class HangUpError(FreeSpeedError):
    """The connection cannot go on."""


class Client:
    """One that leaves a ping unanswered for `patience` seconds gives up the driver's place."""

    def __init__(
        self, link: WebSocket, hub: Hub, runner: PolicyRunner | None, patience: float
    ) -> None:
        self._link, self._hub, self._runner, self._patience = link, hub, runner, patience
        self._pinged_at = -math.inf
        self.send = link.send

    @property
    def policy_error(self) -> Exception | None:
        """The last one that the policy server answered with."""
        return self._runner.error if self._runner else None

    @property
    def policy_metadata(self) -> Mapping[str, object]:
        return self._runner.metadata if self._runner else {}

    def request(self, timeout: float = math.inf) -> bytes:
        """The client's next message, or TimeoutError."""
        deadline = time.monotonic() + timeout
        while True:
            self._check_sidecar()
            try:
                frame = self._link.receive(time.monotonic() + POLL_SECONDS)
            except TimeoutError:
                if time.monotonic() > deadline:
                    raise
                self._check()
                continue
            if isinstance(frame, str):
                raise HangUpError("a request must be a binary frame of msgpack, not text")
            return frame

    def await_policy_server(self) -> ProxyError | None:
        """Wait until it has been reached once. Returns why not, if it turns the sidecar away."""
        runner, earlier = self._runner, self.policy_error
        while runner and not runner.reached.wait(POLL_SECONDS):
            if runner.error is not earlier:
                return ProxyError(f"the policy server failed: {runner.error}")
            self._check()
        return None

    def news(self) -> object:
        """Changes whenever another tick might give another answer."""
        engine = self._hub.engine
        return engine.epoch, engine.totals.chunks, engine.totals.refusals.total(), self._hub.policy

    def await_news(self, seen: object) -> None:
        """Wait until `news` is no longer `seen`, or for a moment."""
        self._hub.wait_until(lambda: seen != self.news(), timeout=POLL_SECONDS)
        if seen == self.news():
            self._check()
        self._check_sidecar()

    def sleep(self, seconds: float) -> None:
        """Let that much time pass, or less if the sidecar shuts down."""
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            if self._hub.closed.wait(min(left, POLL_SECONDS)):
                return
            self._link.attend()

    def _check_sidecar(self) -> None:
        if self._hub.closed.is_set():
            raise HangUpError("the sidecar has shut down")

    def _check(self) -> None:
        self._check_sidecar()
        link, now = self._link, time.monotonic()
        link.attend()
        if self._pinged_at <= link.heard_at:
            if now - link.heard_at > PING_SECONDS:
                self._pinged_at = now
                link.ping()
        elif now - self._pinged_at > self._patience:
            raise HangUpError(f"the client answered no ping for {self._patience:g} s")
