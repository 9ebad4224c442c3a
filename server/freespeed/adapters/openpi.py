"""openpi: metadata from the server, then one reply for each observation, over a WebSocket."""

import socket
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

from numpy.typing import NDArray
from websockets import CloseCode, ConnectionClosed, InvalidStatus, WebSocketException
from websockets.sync.client import connect

from freespeed.adapters.base import ActionLayout, Observation, failing_as, reported
from freespeed.adapters.endpoint import CONNECT_TIMEOUT, Breaker, Endpoint
from freespeed.adapters.observation import NestedKey
from freespeed.adapters.openpi_codec import decode, encode
from freespeed.adapters.wire import MAX_BYTES, malformed


class Client:
    def __init__(self, endpoint: Endpoint, layout: ActionLayout) -> None:
        self._endpoint = endpoint
        self._tls = endpoint.tls_context()
        self._nested = endpoint.names("nest")
        self._breaker = Breaker()
        self._opened = ExitStack()

    def connect(self) -> Mapping[str, object]:
        endpoint, key = self._endpoint, self._endpoint.api_key
        self._breaker = Breaker()
        tcp = socket.create_connection((endpoint.host, endpoint.port), CONNECT_TIMEOUT)
        tcp.settimeout(None)
        self._breaker.watch(tcp)
        with _websocket_errors():
            link = connect(
                f"{'wss' if self._tls else 'ws'}://{endpoint.address}/{endpoint.path}",
                sock=tcp,
                ssl=self._tls,
                additional_headers={"Authorization": f"Api-Key {key}"} if key else None,
                compression=None,
                max_size=MAX_BYTES,
                open_timeout=CONNECT_TIMEOUT,
                ping_interval=None,  # The server answers no ping while it infers or compiles.
            )
            self._link = self._opened.enter_context(link)
            return self._receive(CONNECT_TIMEOUT)

    def infer(self, observation: Observation) -> NDArray[Any]:
        message: dict[str, Any] = {}
        for key, value in observation.items():
            depth = -1 if isinstance(key, NestedKey) else int(key.split(".")[0] in self._nested)
            *outer, inner = key.split(".", depth)
            place = message
            for name in outer:
                place = place.setdefault(name, {})
            place[inner] = value
        with _websocket_errors():
            self._link.send(encode(message))
            reply = self._receive()
        if "actions" not in reply:
            raise malformed("the reply has no 'actions'")
        chunk: NDArray[Any] = reply["actions"]
        return chunk

    def reset(self) -> None:
        """The protocol has no episodes."""

    def close(self) -> None:
        self._breaker.trip()
        self._opened.close()

    def _receive(self, timeout: float | None = None) -> dict[str, Any]:
        frame = self._link.recv(timeout)
        if isinstance(frame, str):
            raise reported(frame)
        return decode(frame)


@contextmanager
def _websocket_errors() -> Iterator[None]:
    with failing_as("unreachable", "the connection failed", WebSocketException):
        try:
            yield
        except InvalidStatus as error:
            status = error.response.status_code
            raise reported(f"HTTP {status}; check the URL and the API key") from error
        except ConnectionClosed as error:
            if error.sent is not None and error.sent.code == CloseCode.MESSAGE_TOO_BIG:
                raise malformed(f"the reply is too large: {error.sent.reason}") from error
            raise
