"""openpi's WebSocket protocol, from the server's side."""

import contextlib
import logging
import threading
from collections.abc import Iterator
from http import HTTPStatus

import numpy as np
import structlog
from websockets import CloseCode, ConnectionClosed, Request, Response, State
from websockets.sync.server import ServerConnection, serve

from freespeed.adapters.openpi_codec import encode
from freespeed.adapters.wire import MAX_BYTES
from freespeed.engine.driver import Driver
from freespeed.errors import FreeSpeedError
from freespeed.motion.profile import MAX_ROWS
from freespeed.proxy.observation import ProxyError, StateReader, read_request
from freespeed.proxy.session import POLL_SECONDS, Session
from freespeed.service.addresses import Address
from freespeed.service.config import Config
from freespeed.service.hub import Hub
from freespeed.service.policy_runner import PolicyRunner

log = structlog.get_logger()

_HANDOVER_SECONDS = 1.0
_READ_BYTES = 1 << 19  # A usual request at once; the library's default takes five reads.
# The library's own log has a traceback for each stray connection, and headers with their tokens.
_UNHEARD = logging.Logger("websockets", logging.CRITICAL)


@contextlib.contextmanager
def serve_proxy(hub: Hub, config: Config, runner: PolicyRunner | None) -> Iterator[Address]:
    """Listen on `config.proxy`, and yield the address that was bound."""
    assert config.proxy is not None
    proxy = _Proxy(hub, config, runner)
    listener = config.proxy.listen("the proxy")
    address = config.proxy._replace(port=listener.getsockname()[1])
    server = serve(
        proxy.handle,
        sock=listener,
        ssl=config.access.ssl_context(),
        process_request=proxy.admit,
        compression=None,
        max_size=MAX_BYTES,
        max_queue=2,
        # A frozen or cut-off client gives up the driver's place, so that its successor gets it.
        ping_interval=5,
        ping_timeout=10,
        close_timeout=1,
        logger=_UNHEARD,
    )

    def close() -> None:
        for handler in list(proxy.handlers):
            handler.join()  # It tells its client why, before the library hangs up.
        server.shutdown()

    threading.Thread(target=server.serve_forever, name="proxy", daemon=True).start()
    try:
        yield address
    finally:
        # The library waits for every connection, even one that never speaks.
        closing = threading.Thread(target=close, daemon=True)
        closing.start()
        closing.join(POLL_SECONDS)


class _Proxy:
    def __init__(self, hub: Hub, config: Config, runner: PolicyRunner | None) -> None:
        self._hub, self._access, self._runner = hub, config.access, runner
        steps = config.proxy_steps or 0
        self._rows = steps if config.proxy_rows is None else config.proxy_rows
        if not 1 <= steps <= MAX_ROWS:
            raise ProxyError(f"--proxy-steps must be 1 to {MAX_ROWS}")
        if not steps <= self._rows <= MAX_ROWS:
            raise ProxyError(f"--proxy-rows must be from --proxy-steps ({steps}) to {MAX_ROWS}")
        self._driver = Driver(config.driver_hz, lockstep=True, batch=steps)
        self._states = StateReader(hub.engine.space, config.proxy_state)
        self.handlers: set[threading.Thread] = set()

    def admit(self, connection: ServerConnection, request: Request) -> Response | None:
        """Answer a health check, or turn a client away before any message of its is read."""
        hub = self._hub
        if "Origin" in request.headers:
            return connection.respond(HTTPStatus.FORBIDDEN, "web pages may not drive a robot\n")
        if request.path == "/healthz":
            return connection.respond(HTTPStatus.OK, "OK\n")
        key = " ".join(request.headers.get_all("Authorization")).removeprefix("Api-Key ")
        roles = self._access.roles(key)
        if not roles:
            return connection.respond(HTTPStatus.UNAUTHORIZED, "the API key is missing or wrong\n")
        if "driver" not in roles:
            return connection.respond(HTTPStatus.FORBIDDEN, "the proxy needs the driver's token\n")
        # A client that closes and reconnects at once may overtake the end of its own session.
        woken = threading.Event()
        timer = threading.Timer(_HANDOVER_SECONDS, woken.set)
        timer.start()
        hub.wait_until(lambda: not hub.driver, woken)
        timer.cancel()
        if hub.driver:
            return connection.respond(HTTPStatus.CONFLICT, "another driver is connected\n")
        return None

    def handle(self, connection: ServerConnection) -> None:
        """Serve one client. As in openpi, an error is a text frame and ends the connection."""
        self.handlers.add(threading.current_thread())
        connection.recv_bufsize = _READ_BYTES
        try:
            self._converse(connection)
        except ConnectionClosed as closed:
            if closed.sent and closed.sent.code == CloseCode.MESSAGE_TOO_BIG:
                log.warning("the proxy dropped its client", cause=closed.sent.reason)
        except FreeSpeedError as error:
            if connection.state is State.OPEN:
                log.warning("the proxy dropped its client", cause=str(error))
                with contextlib.suppress(ConnectionClosed):
                    connection.send(f"freespeed: {error}")
                connection.close(CloseCode.INTERNAL_ERROR)
        except Exception:
            log.exception("the proxy failed")
            raise
        finally:
            self.handlers.remove(threading.current_thread())

    def _converse(self, connection: ServerConnection) -> None:
        hub, runner = self._hub, self._runner

        def check_link() -> None:
            if hub.closed.is_set():
                raise ProxyError("the sidecar has shut down")
            if connection.state is not State.OPEN:
                raise ProxyError("the client has gone")

        def error() -> Exception | None:
            return runner.error if runner else None

        # The library reads on a thread of its own, which answers pings during every wait here.
        with contextlib.closing(Session(hub, self._driver, check_link, error)) as session:
            earlier = error()
            while runner and not runner.reached.wait(POLL_SECONDS) and error() is earlier:
                check_link()
            # A stock client shows an error only as the answer to a request.
            failure = error() if runner and not runner.reached.is_set() else None
            connection.send(encode(runner.metadata if runner else {}))
            warned = False
            while True:
                check_link()
                try:
                    observation = read_request(connection.recv(POLL_SECONDS))
                except TimeoutError:
                    continue
                if failure:
                    raise ProxyError(f"the policy server failed: {failure}")
                state = self._states.read(observation)
                if state is None and not warned:
                    warned = True
                    log.warning("no state is known, so no jump can end an episode: --proxy-state")
                rows = session.answer(observation, state)
                padding = [hub.engine.space.hold(rows[-1])] * (self._rows - len(rows))
                connection.send(encode({"actions": np.array(rows + padding)}))
