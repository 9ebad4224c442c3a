"""The proxy's port: who may connect, and how a connection ends."""

import contextlib
import socket
import threading
import time
from collections.abc import Iterator
from http import HTTPStatus
from typing import Protocol

from websockets import CloseCode, ConnectionClosed, InvalidHeader, Request, WebSocketException
from websockets.headers import parse_authorization_basic
from websockets.http11 import Response
from websockets.server import ServerProtocol

from freespeed.adapters.websocket import UNHEARD, WebSocket
from freespeed.adapters.wire import MAX_BYTES
from freespeed.errors import FreeSpeedError, require
from freespeed.proxy.client import POLL_SECONDS, Client
from freespeed.service.addresses import Address
from freespeed.service.config import Config
from freespeed.service.hub import Hub
from freespeed.service.logs import log
from freespeed.service.policy_runner import PolicyRunner

_HANDSHAKE_SECONDS = 10.0
_HANDOVER_SECONDS = 1.0


class Dialect(Protocol):
    """One protocol, from the server's side. It is made from the hub and the settings."""

    health: tuple[str, str, str]
    """The path of its health check, and the type and the text of the answer."""
    patience: float
    """The seconds for which a client may leave a ping unanswered."""

    def converse(self, client: Client) -> None:
        """Serve `client` as the driver, until it leaves or an error ends the connection."""


@contextlib.contextmanager
def serve(hub: Hub, config: Config, runner: PolicyRunner | None) -> Iterator[Address]:
    """Listen on `config.proxy`, and yield the address that was bound."""
    assert config.proxy is not None
    proxy = _Proxy(hub, config, runner)
    with config.proxy.listen("the proxy") as listener:
        threading.Thread(target=proxy.accept, args=(listener,), name="proxy", daemon=True).start()
        try:
            yield config.proxy._replace(port=listener.getsockname()[1])
        finally:
            with contextlib.suppress(OSError):  # Closing alone would not end the accept on Linux.
                listener.shutdown(socket.SHUT_RDWR)
            for handler in list(proxy.handlers):
                handler.join(POLL_SECONDS)  # It tells its client why.


class _Proxy:
    def __init__(self, hub: Hub, config: Config, runner: PolicyRunner | None) -> None:
        self._hub, self._access, self._runner = hub, config.access, runner
        self._tls, name = config.access.ssl_context(), config.proxy_protocol
        module = require(f"freespeed.proxy.{name.replace('-', '_')}", name)
        self._dialect: Dialect = module.Server(hub, config)
        self.handlers: set[threading.Thread] = set()

    def accept(self, listener: socket.socket) -> None:
        """Give each connection a thread, until `listener` is closed."""
        while listener.fileno() >= 0:
            try:
                connection, _ = listener.accept()
            except OSError:  # Also for a caller that has given up, or for want of descriptors.
                time.sleep(POLL_SECONDS)
            else:
                threading.Thread(target=self._greet, args=(connection,), daemon=True).start()

    def _greet(self, connection: socket.socket) -> None:
        with contextlib.suppress(OSError, WebSocketException), contextlib.ExitStack() as opened:
            opened.enter_context(connection).settimeout(_HANDSHAKE_SECONDS)
            if self._tls:
                connection = self._tls.wrap_socket(connection, server_side=True)
            protocol = ServerProtocol(max_size=MAX_BYTES, logger=UNHEARD)
            link = opened.enter_context(contextlib.closing(WebSocket(connection, protocol)))
            request = link.handshake(time.monotonic() + _HANDSHAKE_SECONDS)
            assert isinstance(request, Request)
            protocol.send_response(response := self._respond(protocol, request))
            link.flush()
            if response.status_code == HTTPStatus.SWITCHING_PROTOCOLS:
                self._handle(link)

    def _respond(self, protocol: ServerProtocol, request: Request) -> Response:
        """Answer a health check, or turn a client away before any message of its is read."""
        hub, (health_path, health_type, health_text) = self._hub, self._dialect.health
        if "Origin" in request.headers:
            return protocol.reject(HTTPStatus.FORBIDDEN, "web pages may not drive a robot\n")
        if request.path == health_path:
            response = protocol.reject(HTTPStatus.OK, health_text)
            del response.headers["Content-Type"]
            response.headers["Content-Type"] = health_type
            return response
        roles = self._access.roles(_token(request))
        if not roles:
            return protocol.reject(HTTPStatus.UNAUTHORIZED, "the API key is missing or wrong\n")
        if "driver" not in roles:
            return protocol.reject(HTTPStatus.FORBIDDEN, "the proxy needs the driver's token\n")
        # A client that closes and reconnects at once may overtake the end of its own session.
        hub.wait_until(lambda: not hub.driver, timeout=_HANDOVER_SECONDS)
        if hub.driver:
            return protocol.reject(HTTPStatus.CONFLICT, "another driver is connected\n")
        return protocol.accept(request)

    def _handle(self, link: WebSocket) -> None:
        self.handlers.add(threading.current_thread())
        try:
            self._dialect.converse(Client(link, self._hub, self._runner, self._dialect.patience))
        except ConnectionClosed as closed:
            if closed.sent and closed.sent.code == CloseCode.MESSAGE_TOO_BIG:
                log.warning("the proxy dropped its client", cause=closed.sent.reason)
        except FreeSpeedError as error:
            log.warning("the proxy dropped its client", cause=str(error))
            link.close(CloseCode.INTERNAL_ERROR, str(error))
        except Exception:
            log.exception("the proxy failed")
            link.close(CloseCode.INTERNAL_ERROR)
        finally:
            self.handlers.remove(threading.current_thread())


def _token(request: Request) -> str:
    """An API key; or the password of a client that can put a token only in its URL."""
    header = " ".join(request.headers.get_all("Authorization"))
    try:
        return parse_authorization_basic(header)[1]
    except (InvalidHeader, UnicodeError):
        return header.removeprefix("Api-Key ")
