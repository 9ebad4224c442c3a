"""The console's HTTP server: the page's files, and the calls for its script.

Pages poll. A stream for each would use up a browser's six connections to one host, and the pause
request would then wait in line behind them.
"""

import json
import socket
import sys
import threading
from contextlib import ExitStack
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingTCPServer
from typing import Annotated, Any, Literal

import msgspec
import structlog

from freespeed.console.relay import OvertakenError, Relay
from freespeed.service.access import Access, AccessError
from freespeed.service.addresses import Address
from freespeed_client import AccessDeniedError, ClientError, OperatorClient, RefusedError

log = structlog.get_logger()

MAX_BODY_BYTES = 1024

_STATIC = Path(__file__).with_name("static")
_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'; require-trusted-types-for 'script'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Frame-Options": "DENY",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class _Change(msgspec.Struct, forbid_unknown_fields=True):
    rate: Annotated[float, msgspec.Meta(gt=0)]
    stamp: float
    resume: bool = False


class _Outcome(msgspec.Struct, forbid_unknown_fields=True):
    outcome: Literal["success", "failure", "discard"]
    number: int


class _HttpError(Exception):
    """A status and its cause."""


class Console:
    """A running console, from construction until the end of a `with` block."""

    def __init__(self, operator: OperatorClient, listen: Address, access: Access) -> None:
        if not (listen.loopback or access.tokens):
            raise AccessError(
                f"{listen} is not loopback, so the console needs a token of its own: "
                "set FREESPEED_CONSOLE_TOKEN or --console-token-file"
            )
        access.check_listener(listen)
        relay, stop = Relay(operator), threading.Event()
        self._parts = ExitStack()
        server = self._parts.enter_context(_Server(listen.listen("the console"), relay, access))
        threading.Thread(target=relay.follow, args=(stop,), daemon=True).start()
        threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
        self._parts.callback(stop.set)
        self._parts.callback(server.shutdown)
        address = listen._replace(port=server.socket.getsockname()[1])
        self.url = f"{'https' if access.cert else 'http'}://{address}"

    def __enter__(self) -> "Console":
        return self

    def __exit__(self, *exception: object) -> None:
        self._parts.close()


class _Server(ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, listener: socket.socket, relay: Relay, access: Access) -> None:
        super().__init__(listener.getsockname(), _Handler, bind_and_activate=False)
        self.socket.close()
        if tls := access.ssl_context():
            # Each connection's own thread shakes hands, so a silent peer holds up no other.
            listener = tls.wrap_socket(listener, server_side=True, do_handshake_on_connect=False)
        self.socket, self.relay, self.access = listener, relay, access
        self.files = {
            f"/{file.name}".removesuffix("index.html"): (_TYPES[file.suffix], file.read_bytes())
            for file in _STATIC.iterdir()
            if file.suffix in _TYPES
        }

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exc_info()[1], OSError):
            log.exception("a request failed")


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    protocol_version = "HTTP/1.1"
    timeout = 10
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        try:
            self._check_site()
            path = self.path.partition("?")[0]
            if path in self.server.files:
                self._send(HTTPStatus.OK, *self.server.files[path])
            elif path == "/api/view":
                self._check_token()
                self._send_json(HTTPStatus.OK, self.server.relay.view())
            else:
                raise _HttpError(HTTPStatus.NOT_FOUND, "there is no such page")
        except _HttpError as error:
            self._refuse(*error.args)

    def do_POST(self) -> None:
        try:
            self._check_site()
            self._check_token()
            self._send_json(HTTPStatus.OK, self._change(self._body()))
        except _HttpError as error:
            self._refuse(*error.args)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            self._refuse(HTTPStatus.BAD_REQUEST, str(error))
        except (OvertakenError, RefusedError) as error:
            self._refuse(HTTPStatus.CONFLICT, str(error))
        except AccessDeniedError as error:
            self._refuse(HTTPStatus.FORBIDDEN, f"the sidecar refuses this console: {error}")
        except ClientError as error:
            self._refuse(HTTPStatus.BAD_GATEWAY, str(error))

    def log_message(self, format: str, *args: Any) -> None:
        """Requests are not logged: a page makes ten a second."""

    def _change(self, body: bytes) -> dict[str, object]:
        """The answer to a call. A `rate` in it is the commanded one afterwards; 0 while paused."""
        relay, answer = self.server.relay, dict[str, object]()
        match self.path:
            case "/api/pause":
                relay.pause()
                answer["rate"] = 0.0
            case "/api/rate":
                change = msgspec.json.decode(body, type=_Change)
                make = relay.resume if change.resume else relay.set_rate
                answer["rate"] = float(make(change.rate, change.stamp))
            case "/api/reset":
                ended = msgspec.json.decode(body, type=_Outcome)
                answer["text"] = relay.end_episode(ended.outcome, ended.number)
            case "/api/correct":
                logged = msgspec.json.decode(body, type=_Outcome)
                relay.correct(logged.outcome, logged.number)
            case "/api/trial":
                relay.start_trial()
            case _:
                raise _HttpError(HTTPStatus.NOT_FOUND, "there is no such call")
        log.info("changed", call=self.path, **answer, peer=self.client_address[0])
        return answer

    def _check_site(self) -> None:
        host = self.headers.get("Host", "")
        name = host if host.endswith("]") else host.rsplit(":", 1)[0]
        # A page that points its own name at this machine still lacks the token, if there is one.
        if not (self.server.access.tokens or Address(name.strip("[]"), 0).loopback):
            raise _HttpError(
                HTTPStatus.FORBIDDEN, "without a token, the console answers only to localhost"
            )
        if self.headers.get("Origin") not in (None, f"http://{host}", f"https://{host}"):
            raise _HttpError(HTTPStatus.FORBIDDEN, "another web page may not use the console")

    def _check_token(self) -> None:
        token = self.headers.get("Authorization", "").removeprefix("Bearer ")
        if not self.server.access.roles(token):
            raise _HttpError(HTTPStatus.UNAUTHORIZED, "the console's token is missing or wrong")

    def _body(self) -> bytes:
        # No form can send this type, and a foreign script must first ask, which is never granted.
        if self.headers.get_content_type() != "application/json":
            raise _HttpError(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, "send application/json")
        length = self.headers.get("Content-Length", "")
        if not (length.isdecimal() and len(length) < 10 and int(length) <= MAX_BODY_BYTES):
            raise _HttpError(
                HTTPStatus.BAD_REQUEST, f"Content-Length must be 0 to {MAX_BODY_BYTES}"
            )
        return self.rfile.read(int(length))

    def _refuse(self, status: HTTPStatus, cause: str) -> None:
        self.close_connection = True  # A body that was not read must not pass for a request.
        self._send_json(status, {"error": cause})

    def _send_json(self, status: HTTPStatus, content: object) -> None:
        self._send(status, "application/json", json.dumps(content).encode())

    def _send(self, status: HTTPStatus, kind: str, body: bytes) -> None:
        self.send_response(status)
        for name, value in _HEADERS.items():
            self.send_header(name, value)
        self.send_header("Content-Type", f"{kind}; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        if self.close_connection:
            self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(body)
