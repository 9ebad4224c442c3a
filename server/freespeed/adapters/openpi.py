"""openpi: metadata from the server, then one reply for each observation, over a WebSocket."""

from collections.abc import Mapping
from typing import Any

from numpy.typing import NDArray

from freespeed.adapters.base import ActionLayout, Observation
from freespeed.adapters.endpoint import Endpoint
from freespeed.adapters.observation import nest
from freespeed.adapters.openpi_codec import Verbatim, decode, encode
from freespeed.adapters.websocket_client import WebSocketClient
from freespeed.adapters.wire import malformed


class Client:
    def __init__(self, endpoint: Endpoint, layout: ActionLayout) -> None:
        self._link = WebSocketClient(endpoint)
        self._nested = endpoint.names("nest")

    def connect(self) -> Mapping[str, object]:
        self._link.open()
        return decode(self._link.exchange())

    def infer(self, observation: Observation) -> NDArray[Any]:
        if isinstance(observation, Verbatim) and not self._nested:
            request = observation.frame
        else:
            request = encode(nest(observation, self._nested))
        reply = decode(self._link.exchange(request))
        if "actions" not in reply:
            raise malformed("the reply has no 'actions'")
        chunk: NDArray[Any] = reply["actions"]
        return chunk

    def reset(self) -> None:
        """The protocol has no episodes."""

    def close(self) -> None:
        self._link.close()
