"""The floor: a threaded grpcio server that does no work."""

import contextlib
import threading
import time
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy  # noqa: F401  Any server of actions pays for it, in memory and at the start.

from benchmarks.overhead.processes import COMMAND, announce, next_deadline


def _drain(messages: Iterator[bytes]) -> None:
    with contextlib.suppress(grpc.RpcError):
        deque(messages, maxlen=0)


def _pace(messages: Iterator[bytes], context: grpc.ServicerContext) -> Iterator[bytes]:
    period = 1 / float(next(messages))
    threading.Thread(target=_drain, args=(messages,), daemon=True).start()
    deadline = time.monotonic()
    while True:
        if (early := deadline - time.monotonic()) > 0:
            time.sleep(early)
        deadline = next_deadline(deadline, time.monotonic(), period)
        yield COMMAND


if __name__ == "__main__":
    methods = {
        "Call": grpc.unary_unary_rpc_method_handler(lambda *_: b""),
        "Echo": grpc.stream_stream_rpc_method_handler(lambda messages, _: messages),
        "Pace": grpc.stream_stream_rpc_method_handler(_pace),
    }
    handler = grpc.method_handlers_generic_handler("Bare", methods)
    server = grpc.server(ThreadPoolExecutor(4), [handler])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    announce(port)
    server.wait_for_termination()
