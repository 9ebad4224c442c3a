"""An openpi server on asyncio and `openpi-client`'s codec, like the real one.

At `/SEED` it runs the embedded task's policy in 100 ms. At `/` it answers at once.
"""

import asyncio
import contextlib
import time

import numpy as np
from openpi_client import msgpack_numpy
from websockets import ConnectionClosed
from websockets.asyncio.server import ServerConnection, serve

from benchmarks.overhead.processes import announce
from freespeed.sim import make_policy

_INFERENCE_SECONDS = 0.1
_LINE = np.tile([0.1, 0.0, 0.0, 0.0, 0.0, 0.0, 1.0], (10, 1))


async def _answer(connection: ServerConnection) -> None:
    packer, policy = msgpack_numpy.Packer(), None
    if seed := connection.request.path.strip("/"):
        policy = make_policy()
        policy.reset(int(seed))
    with contextlib.suppress(ConnectionClosed):
        await connection.send(packer.pack({}))
        async for frame in connection:
            observation, actions = msgpack_numpy.unpackb(frame), _LINE
            if policy:
                due = time.monotonic() + _INFERENCE_SECONDS
                actions = policy(observation)
                await asyncio.sleep(due - time.monotonic())
            await connection.send(packer.pack({"actions": actions}))


async def _serve() -> None:
    async with serve(_answer, "127.0.0.1", 0, compression=None, max_size=None) as server:
        announce(server.sockets[0].getsockname()[1])
        await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(_serve())
