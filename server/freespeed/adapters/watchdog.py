"""Deadlines, checked chunks and clean errors, for every protocol alike.

Each call runs on its link's thread while the caller waits, so the deadline covers all of it:
a name lookup, a write to a full socket, a reply that trickles in. Any failure closes the link, so
that a late reply is never taken for the answer to a later observation.
"""

import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from freespeed.adapters.base import Observation, PolicyServer, PolicyServerError, Reason
from freespeed.adapters.endpoint import CONNECT_TIMEOUT
from freespeed.adapters.gripper import Gripper
from freespeed.adapters.wire import malformed

_T = TypeVar("_T")

_CLOSE_WAIT = 1.0  # Closing a link to a frozen host can take far longer; it goes on unwatched.


class _Link:
    """One connection's calls and their outcomes. Closing it puts None into both."""

    def __init__(self) -> None:
        self.open = True
        self.calls: SimpleQueue[Callable[[], object] | None] = SimpleQueue()
        self.outcomes: SimpleQueue[object] = SimpleQueue()
        self.dropped = threading.Event()
        """Set when the connection is really gone."""


class Watchdog:
    """A `PolicyServer` around another, whose calls it keeps from overlapping (but for `close`)."""

    def __init__(
        self,
        server: PolicyServer,
        *,
        name: str,
        width: int,
        timeout: float,
        first_timeout: float,
        rename: Mapping[str, str],
        secret: str | None,
        gripper: Gripper,
    ) -> None:
        self.client = server
        """For what only one protocol has. Its calls are not watched, so must not block."""
        self._name = name
        self._width = width
        self._timeout = timeout
        self._first_timeout = max(timeout, first_timeout)
        self._rename = rename
        self._secret = secret
        self.gripper = gripper
        self._warm = False
        self._calling = threading.Lock()
        self._closing = threading.Lock()
        self._dropping = threading.Lock()
        self._link: _Link | None = None

    def connect(self) -> Mapping[str, object]:
        self.close()
        with self._closing:
            before, self._link = self._link, _Link()
            links = (before, self._link)
            threading.Thread(target=self._work, args=links, name="policy-call", daemon=True).start()
        self._warm = False
        return self._call(lambda: dict(self.client.connect()), CONNECT_TIMEOUT)

    def renamed(self, observation: Observation) -> Observation:
        """With the server's keys."""
        if not self._rename:
            return observation
        return {self._rename.get(key, key): value for key, value in observation.items()}

    def infer(self, observation: Observation) -> NDArray[np.float64]:
        observation = self.renamed(observation)
        chunk = self._call(
            lambda: self.gripper.convert(_checked(self.client.infer(observation), self._width)),
            self._timeout if self._warm else self._first_timeout,
        )
        self._warm = True
        return chunk

    def reset(self) -> None:
        self._call(self.client.reset, self._timeout)

    def close(self) -> None:
        with self._closing:
            link = self._link
            if link is None or not link.open:
                return
            link.open = False
            link.calls.put(None)
            link.outcomes.put(None)
        threading.Thread(target=self._drop, args=(link,), name="policy-close", daemon=True).start()
        link.dropped.wait(_CLOSE_WAIT)

    def _drop(self, link: _Link) -> None:
        # A broken link may fail to close as well, which must not hide why it broke.
        with self._dropping, suppress(Exception):
            self.client.close()
        link.dropped.set()

    def _work(self, before: _Link | None, link: _Link) -> None:
        if before:
            before.dropped.wait()
        while operation := link.calls.get():
            with self._calling:
                if not link.open:
                    return
                try:
                    link.outcomes.put(operation())
                except Exception as error:
                    link.outcomes.put(error)
                if not link.open:  # The operation may have opened something since.
                    self._drop(link)

    def _call(self, operation: Callable[[], _T], timeout: float) -> _T:
        link, outcome = self._link, None
        if link and link.open:
            link.calls.put(operation)
            try:
                outcome = link.outcomes.get(timeout=timeout)
            except Empty:
                outcome = PolicyServerError("timeout", f"no answer within {timeout:g} s")
        if not (link and link.open):
            raise self._error("unreachable", "the link is closed")
        if isinstance(outcome, Exception):
            self.close()
            raise self._error(*_explain(outcome))
        return cast("_T", outcome)

    def _error(self, reason: Reason, detail: str) -> PolicyServerError:
        if self._secret:
            detail = detail.replace(self._secret, "***")
        return PolicyServerError(reason, f"{self._name}: {detail}")


def _explain(error: BaseException) -> tuple[Reason, str]:
    if isinstance(error, PolicyServerError):
        return error.reason, error.detail
    detail = f"{type(error).__name__}: {error}"
    if isinstance(error, TimeoutError):
        return "timeout", detail
    return "unreachable" if isinstance(error, OSError) else "server_error", detail


def _checked(chunk: object, width: int) -> NDArray[np.float64]:
    if not isinstance(chunk, np.ndarray) or chunk.dtype.kind not in "biuf":
        raise malformed("the chunk is not an array of numbers")
    if chunk.ndim != 2 or chunk.shape[1] != width or len(chunk) == 0:
        raise malformed(f"the chunk has shape {chunk.shape}; the profile needs (rows, {width})")
    if not np.isfinite(chunk).all():
        raise malformed("the chunk holds NaN or infinity")
    return chunk.astype(np.float64)
