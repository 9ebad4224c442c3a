"""The metrics port. Scrapes take turns, so that a flood of them cannot starve the tick."""

import contextlib
import threading
import time
from collections.abc import Iterator
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler

from prometheus_client import CollectorRegistry, make_wsgi_app
from prometheus_client.exposition import ThreadingWSGIServer

from freespeed.service.addresses import Address

MAX_CONNECTIONS = 32
_REST_SECONDS = 0.05


class _Handler(WSGIRequestHandler):
    timeout = 5.0

    def log_message(self, format: str, *args: Any) -> None:
        """A scrape is not worth a line."""


class _Server(ThreadingWSGIServer):
    request_queue_size = MAX_CONNECTIONS

    def __init__(self, address: Address, registry: CollectorRegistry) -> None:
        self.address_family = address.family
        super().__init__(address, _Handler)
        self._slots, self._turn = threading.Semaphore(MAX_CONNECTIONS), threading.Lock()
        self._rested_at = 0.0
        self._render = make_wsgi_app(registry)
        self.set_app(self._scrape)

    def verify_request(self, request: Any, client_address: Any) -> bool:
        return self._slots.acquire(blocking=False)

    def finish_request(self, request: Any, client_address: Any) -> None:
        try:
            with contextlib.suppress(OSError):
                super().finish_request(request, client_address)
        finally:
            self._slots.release()

    def _scrape(self, environ: Any, start_response: Any) -> Any:
        with self._turn:
            time.sleep(max(0.0, self._rested_at - time.monotonic()))
            body = self._render(environ, start_response)
            self._rested_at = time.monotonic() + _REST_SECONDS
            return body


@contextlib.contextmanager
def serve_metrics(address: Address, registry: CollectorRegistry) -> Iterator[Address]:
    """Serve `registry`, and yield the address with its real port."""
    with address.explained("metrics"):
        server = _Server(address, registry)
    with server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield address._replace(port=server.server_port)
        finally:
            server.shutdown()
