"""Where a policy server is, and what the adapters share to reach it."""

import socket
import ssl
import threading
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from freespeed.errors import FreeSpeedError

CONNECT_TIMEOUT = 10.0


@dataclass(frozen=True)
class Endpoint:
    """A checked policy URL."""

    host: str
    port: int
    path: str
    tls: bool
    options: Mapping[str, str]
    api_key: str | None = field(repr=False)

    @property
    def address(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    def choice(self, option: str, *choices: str) -> str | None:
        """The value of `option`, if it was given, which must be one of `choices`."""
        value = self.options.get(option)
        if value is not None and value not in choices:
            raise FreeSpeedError(f"the policy URL's '{option}' must be {' or '.join(choices)}")
        return value

    def names(self, option: str) -> list[str]:
        """The comma-separated values of `option`."""
        return self.options[option].split(",") if option in self.options else []

    def tls_context(self) -> ssl.SSLContext | None:
        """Verifies the server against the `ca` file, or else the system's authorities."""
        if not self.tls:
            return None
        ca = self.options.get("ca")
        try:
            return ssl.create_default_context(cafile=ca)
        except OSError as error:
            raise FreeSpeedError(f"cannot load the CA file {ca!r}: {error}") from error


class Breaker:
    """Cuts a TCP connection under a thread that is blocked on it, in a read or a write.

    Closing a socket wakes nobody, but shutting it down does. The duplicate that is kept for this
    stays valid when a library wraps the original in TLS.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._socket: socket.socket | None = None
        self._tripped = False

    def watch(self, connection: socket.socket) -> None:
        """Watch `connection` in place of the one before."""
        with self._lock:
            self._cut()
            self._socket = connection.dup()
            if self._tripped:
                self._cut()

    def trip(self) -> None:
        """Cut the connection, and any that is watched later."""
        with self._lock:
            self._tripped = True
            self._cut()

    def _cut(self) -> None:
        if self._socket is not None:
            with self._socket, suppress(OSError):  # The peer may have hung up first.
                self._socket.shutdown(socket.SHUT_RDWR)
            self._socket = None
