"""The floor's two streams on `grpc.aio`."""

import asyncio
import time
from collections.abc import AsyncIterator

import grpc

from benchmarks.overhead.processes import COMMAND, announce, next_deadline


async def _echo(messages: AsyncIterator[bytes], _: object) -> AsyncIterator[bytes]:
    async for message in messages:
        yield message


async def _drain(messages: AsyncIterator[bytes]) -> None:
    async for _ in messages:
        pass


async def _pace(messages: AsyncIterator[bytes], _: object) -> AsyncIterator[bytes]:
    messages = aiter(messages)
    period = 1 / float(await anext(messages))
    draining = asyncio.create_task(_drain(messages))
    deadline = time.monotonic()
    while not draining.done():
        await asyncio.sleep(deadline - time.monotonic())
        deadline = next_deadline(deadline, time.monotonic(), period)
        yield COMMAND


async def _serve() -> None:
    streams = {"Echo": _echo, "Pace": _pace}
    methods = {name: grpc.stream_stream_rpc_method_handler(f) for name, f in streams.items()}
    server = grpc.aio.server(handlers=[grpc.method_handlers_generic_handler("Bare", methods)])
    port = server.add_insecure_port("127.0.0.1:0")
    await server.start()
    announce(port)
    await server.wait_for_termination()


if __name__ == "__main__":
    asyncio.run(_serve())
