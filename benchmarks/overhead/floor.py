"""The client of a bare server. Its messages are plain bytes, which nobody parses."""

import queue
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import grpc

from benchmarks.overhead.bench import Bench
from benchmarks.overhead.processes import COMMAND


class Floor:
    """Starts a bare server, `bare` or `bare_aio`, and connects to it."""

    def __init__(self, bench: Bench, module: str = "bare") -> None:
        self.server = bench.helper(module)
        self._channel = bench.stack.enter_context(grpc.insecure_channel(self.server.address))
        self.call = self._channel.unary_unary("/Bare/Call")

    @contextmanager
    def stream(self, hz: float | None = None) -> Iterator[Callable[[bytes], bytes]]:
        """A function that sends a message and reads the next: its echo, or a tick at `hz`."""
        outbox: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        method = self._channel.stream_stream("/Bare/Pace" if hz else "/Bare/Echo")
        replies = method(iter(outbox.get, None))

        def exchange(message: bytes) -> bytes:
            outbox.put(message)
            return next(replies)

        try:
            exchange(str(hz).encode() if hz else COMMAND)
            yield exchange
        finally:
            outbox.put(None)
            replies.cancel()
