"""vla-eval's own model server, with a policy that takes no time. An argument is its chunk_size."""

import sys

import anyio
import numpy as np
from vla_eval.model_servers.base import SessionContext
from vla_eval.model_servers.predict import PredictModelServer
from vla_eval.model_servers.serve import serve_async
from vla_eval.types import Action, Observation

from benchmarks.overhead.processes import announce

_LINE = np.tile([0.1, 0.0, 0.0, 0.0, 0.0, 0.0, 1.0], (10, 1))


class _Line(PredictModelServer):
    def predict(self, obs: Observation, ctx: SessionContext) -> Action:
        return {"actions": _LINE}


async def _serve() -> None:
    server = _Line(chunk_size=int(sys.argv[1]) if sys.argv[1:] else None)
    async with anyio.create_task_group() as tasks:
        announce(await tasks.start(serve_async, server, "127.0.0.1", 0))


if __name__ == "__main__":
    anyio.run(_serve)
