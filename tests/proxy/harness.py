"""vla-eval's own client and benchmarks, on simulators that need no assets."""

import asyncio
import json
import os
from pathlib import Path

import numpy as np
from vla_eval.benchmarks.base import StepBenchmark, StepResult
from vla_eval.benchmarks.calvin.benchmark import CALVINBenchmark
from vla_eval.connection import Connection

from tests.adapters.common import IMAGE


class Harness:
    """The real `Connection`, with calls that block. Between them it answers no ping."""

    def __init__(self, url, timeout=60):
        self.link, self._loop = Connection(url, timeout, max_retries=1), asyncio.new_event_loop()
        self.run = self._loop.run_until_complete

    def __enter__(self):
        self.run(self.link.connect())
        return self

    def __exit__(self, *exception):
        self.run(self.link.close())
        self._loop.close()

    def start(self, **payload):
        self.run(self.link.start_episode(payload))

    def end(self, **result):
        self.run(self.link.end_episode(result))

    def act(self, **observation):
        return self.run(self.link.act(observation))["actions"]


class Rail(StepBenchmark):
    """A point that follows its actions until x is `goal`. ACTIONS names a file for all of them."""

    def __init__(self, goal, send_wrist_image=False):
        super().__init__()
        self.goal, self.cameras = goal, ["wrist", "agentview"][: 1 + send_wrist_image]

    def get_tasks(self):
        return [{"name": "slide", "suite": "rails"}]

    def reset(self, task):
        self.place = np.zeros(7)
        return self.place

    def follow(self, action):
        return self.place + action["actions"]

    def step(self, action):
        with Path(os.environ["ACTIONS"]).open("a") as file:
            print(json.dumps(action["actions"].tolist()), file=file)
        self.place = self.follow(action)
        return StepResult(self.place, 0.0, bool(self.place[0] >= self.goal), {})

    def make_obs(self, place, task):
        images = dict.fromkeys(self.cameras, IMAGE)
        return {"images": images, "states": place, "task_description": task["name"]}

    def get_step_result(self, result):
        return {"success": result.done}


class CalvinRail(Rail):
    """The targets come from the real CALVIN benchmark's arithmetic."""

    def follow(self, action):
        calvin = CALVINBenchmark()
        calvin._last_act = self.place
        return calvin._process_delta_action(action)
