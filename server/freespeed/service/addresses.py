"""Addresses to listen on."""

import contextlib
import errno
import ipaddress
import socket
from collections.abc import Iterator
from typing import NamedTuple

from freespeed.errors import FreeSpeedError


class AddressError(FreeSpeedError):
    """An address that is misspelt or cannot be listened on."""


class Address(NamedTuple):
    """A host and a port; port 0 takes any free one."""

    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> "Address":
        """Read HOST:PORT, with an IPv6 host in brackets."""
        host, _, port = text.strip().rpartition(":")
        if not (host and port.isdecimal() and int(port) < 65536) or "/" in host:
            raise AddressError(f"{text!r} is not HOST:PORT, such as 127.0.0.1:50051")
        return cls(host.strip("[]"), int(port))

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def loopback(self) -> bool:
        """Whether only this machine can reach it. No name but "localhost" is trusted to mean so."""
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"

    @property
    def family(self) -> socket.AddressFamily:
        """IPv4 or IPv6."""
        return socket.AF_INET6 if ":" in self.host else socket.AF_INET

    def listen(self, purpose: str) -> socket.socket:
        """A listening socket, or an AddressError that names `purpose` and the cause."""
        with self.explained(purpose):
            return socket.create_server(self, family=self.family)

    @contextlib.contextmanager
    def explained(self, purpose: str) -> Iterator[None]:
        """Turn a failure to listen here into an AddressError."""
        try:
            yield
        except OSError as error:
            cause = "the port is in use" if error.errno == errno.EADDRINUSE else error.strerror
            raise AddressError(f"cannot listen on {self} for {purpose}: {cause}") from None
