"""An openpi server on `openpi-client`'s codec. A policy that returns bytes has them sent raw."""

import contextlib
import traceback

from openpi_client import msgpack_numpy as codec
from websockets import ConnectionClosed
from websockets.sync.server import serve

from tests.adapters.servers import StandIn, cut, in_background


class OpenpiServer(StandIn):
    def __init__(self, policy, *, port=0, metadata=None, api_key=None, tls=None):
        self.policy, self.metadata, self.api_key = policy, metadata or {}, api_key
        self._connections = []
        self._server = serve(
            self._handle,
            "127.0.0.1",
            port,
            ssl=tls,
            process_request=self._authorize,
            compression=None,
            max_size=None,
        )
        self.port = self._server.socket.getsockname()[1]
        self.url = f"{'openpis' if tls else 'openpi'}://127.0.0.1:{self.port}"
        self._thread = in_background(self._server.serve_forever)

    def stop(self):
        cut(self._connections)
        in_background(self._server.shutdown)  # It may wait for a policy that hangs.
        self._thread.join(1)

    def _authorize(self, connection, request):
        if self.api_key and request.headers.get("Authorization") != f"Api-Key {self.api_key}":
            return connection.respond(401, "wrong key")
        return None

    def _handle(self, connection):
        self._connections.append(connection.socket)
        with contextlib.suppress(ConnectionClosed):
            connection.send(codec.packb(self.metadata))
            for frame in connection:
                try:
                    chunk = self.policy(codec.unpackb(frame))
                except Exception:
                    connection.send(traceback.format_exc())
                    connection.close(1011)
                    return
                reply = {"actions": chunk, "server_timing": {"infer_ms": 1.0}}
                connection.send(chunk if isinstance(chunk, bytes) else codec.packb(reply))
