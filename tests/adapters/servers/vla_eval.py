"""vla-eval's real model server around a policy. `episodes` has the episode messages it got."""

import asyncio
import contextlib
from concurrent.futures import Future
from types import SimpleNamespace

from vla_eval.model_servers.predict import PredictModelServer
from vla_eval.model_servers.serve import serve_async
from vla_eval.specs import POSITION_DELTA

from tests.adapters.servers import StandIn, in_background


class Model(PredictModelServer):
    def __init__(self, policy, params, **options):
        super().__init__(**options)
        self.policy, self.params, self.episodes = policy, params, []

    def predict(self, obs, ctx):
        return {"actions": self.policy(obs)}

    async def on_episode_start(self, config, ctx):
        self.episodes.append(config)
        await super().on_episode_start(config, ctx)

    async def on_episode_end(self, result, ctx):
        self.episodes.append("end")
        await super().on_episode_end(result, ctx)

    def get_observation_params(self):
        return self.params

    def get_action_spec(self):
        return {"position": POSITION_DELTA}

    def get_observation_spec(self):
        return {}


class VlaEvalServer(StandIn):
    def __init__(self, policy, *, port=0, params=None, **options):
        started = Future()

        async def serve():
            self.model = Model(policy, params or {}, **options)
            self._loop, self._task = asyncio.get_running_loop(), asyncio.current_task()
            status = SimpleNamespace(started=started.set_result)
            with contextlib.suppress(asyncio.CancelledError):
                await serve_async(self.model, "127.0.0.1", port, task_status=status)

        self._thread = in_background(asyncio.run, serve())
        self.port = started.result(30)
        self.url, self.episodes = f"vla-eval://127.0.0.1:{self.port}", self.model.episodes

    def stop(self):
        with contextlib.suppress(RuntimeError):  # It has stopped already.
            self._loop.call_soon_threadsafe(self._task.cancel)
        self._thread.join(2)  # It may wait for a policy that hangs.
