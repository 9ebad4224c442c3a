"""An OpenVLA-OFT server on `json-numpy`. A policy that returns bytes has them sent raw."""

import contextlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import json_numpy

from tests.adapters.servers import StandIn, cut, in_background


class OftServer(StandIn):
    def __init__(self, policy, *, port=0, api_key=None, tls=None):
        self.policy, self.api_key = policy, api_key
        self.connections = []
        self._server = ThreadingHTTPServer(("127.0.0.1", port), _Handler)
        self._server.stand_in = self
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.port = self._server.server_port
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        in_background(self._server.serve_forever, 0.01)

    def stop(self):
        self._server.shutdown()
        self._server.server_close()
        cut(self.connections)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.stand_in.connections.append(self.connection)
        with contextlib.suppress(OSError):
            super().handle()

    def do_GET(self):
        self._send(405, b"{}")

    def do_POST(self):
        server = self.server.stand_in
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.path != "/act":
            return self._send(404, b"{}")
        if server.api_key and self.headers["Authorization"] != f"Bearer {server.api_key}":
            return self._send(401, b"{}")
        try:
            chunk = server.policy(json_numpy.loads(body))
            reply = chunk if isinstance(chunk, bytes) else json_numpy.dumps(list(chunk)).encode()
        except Exception:
            reply = b'"error"'
        return self._send(200, reply)

    def _send(self, status, body):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass
