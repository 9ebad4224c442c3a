"""The connection to a policy server that speaks over a WebSocket."""

import socket
import threading
import time
from contextlib import suppress

from websockets import CloseCode, ConnectionClosed, InvalidStatus, WebSocketException
from websockets.client import ClientProtocol
from websockets.uri import parse_uri

from freespeed.adapters.base import MAX_TIMEOUT, PolicyServerError, failing_as, reported
from freespeed.adapters.endpoint import CONNECT_TIMEOUT, Breaker, Endpoint
from freespeed.adapters.websocket import UNHEARD, WebSocket
from freespeed.adapters.wire import MAX_BYTES, malformed

_ATTEND_SECONDS = 0.25


class WebSocketClient:
    """It sends no pings, since these servers answer none while they infer or compile."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint, self._tls = endpoint, endpoint.tls_context()
        self._breaker, self._closed = Breaker(), threading.Event()
        self._in_use = threading.Lock()

    def open(self) -> None:
        endpoint = self._endpoint
        self._breaker, self._closed = breaker, closed = Breaker(), threading.Event()
        tcp = socket.create_connection((endpoint.host, endpoint.port), CONNECT_TIMEOUT)
        breaker.watch(tcp)
        if self._tls:
            tcp = self._tls.wrap_socket(tcp, server_hostname=endpoint.host)
        uri = parse_uri(f"{'wss' if self._tls else 'ws'}://{endpoint.address}/{endpoint.path}")
        protocol = ClientProtocol(uri, max_size=MAX_BYTES, logger=UNHEARD)
        request = protocol.connect()
        if endpoint.api_key:
            request.headers["Authorization"] = f"Api-Key {endpoint.api_key}"
        protocol.send_request(request)
        self._link = link = WebSocket(tcp, protocol)
        with self._in_use, failing_as("unreachable", "the connection failed", WebSocketException):
            threading.Thread(target=self._attend, args=(link, closed), daemon=True).start()
            link.handshake(time.monotonic() + CONNECT_TIMEOUT)
            if isinstance(error := protocol.handshake_exc, InvalidStatus):
                raise reported(f"HTTP {error.response.status_code}; check the URL and the API key")
            if error:
                raise error

    def exchange(self, *messages: bytes) -> bytes:
        """Send `messages`, and return the next one that comes. One of text is an error report."""
        deadline = time.monotonic() + MAX_TIMEOUT  # The watchdog ends it sooner, with `close`.
        try:
            with self._in_use:
                for message in messages:
                    self._link.send(message, deadline)
                reply = self._link.receive(deadline)
        except ConnectionClosed as error:
            if error.sent is not None and error.sent.code == CloseCode.MESSAGE_TOO_BIG:
                raise malformed(f"the reply is too large: {error.sent.reason}") from error
            raise PolicyServerError("unreachable", f"the connection failed: {error}") from error
        if isinstance(reply, str):
            raise reported(reply)
        return reply

    def close(self) -> None:
        self._breaker.trip()
        self._closed.set()

    def _attend(self, link: WebSocket, closed: threading.Event) -> None:
        """Between inferences, as in a pause, the server's own pings still want an answer."""
        while not closed.wait(_ATTEND_SECONDS):
            with self._in_use, suppress(ConnectionClosed):
                link.attend()
        with self._in_use:
            link.close()
