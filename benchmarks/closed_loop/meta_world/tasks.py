"""Meta-World's scenes as Gymnasium environments, named as in `tasks:BY_NAME.door-open`.

The physics is stock. An action is the hand's target in metres, then the gripper: 1 closes and -1
opens. One step counts as 50 ms, which gives the hand and the fingers the speed and the lag of a
real arm's. Things then fall a quarter as fast as they should.
"""

from functools import partial
from types import SimpleNamespace
from typing import Any

import gymnasium
import mujoco
import numpy as np
from metaworld.env_dict import ALL_V3_ENVIRONMENTS
from numpy.typing import NDArray

from benchmarks.closed_loop.meta_world import NAMES

Array = NDArray[np.float64]
Observation = NDArray[np.float32]

# Where things are in the suite's own observation.
_HAND, _GAP, _OBJECT, _OTHER, _GOAL = slice(0, 3), 3, slice(4, 7), slice(11, 14), slice(36, 39)


class Task(gymnasium.Env[Observation, Array]):
    """One scene, with no time limit, whose object and goal are drawn anew at each reset.

    The observation is one frame: the hand (3), the fingers' gap from 0 to 1, the way from the hand
    to the object (3), the way from there to the goal (3), and a second object or zeros (3).
    """

    def __init__(self, name: str) -> None:
        self.name = name
        self.suite = suite = ALL_V3_ENVIRONMENTS[f"{name}-v3"]()
        # The suite otherwise hides the goal, and wants one of a fixed list of layouts to be set.
        suite._partially_observable = suite._freeze_rand_vec = False
        suite._set_task_called = suite.seeded_rand_vec = True
        self.suite_observation: Array = np.zeros(suite.observation_space.shape)
        low, high = np.append(suite.mocap_low, -1), np.append(suite.mocap_high, 1)
        self.action_space = gymnasium.spaces.Box(low, high, dtype=np.float64)
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (13,), np.float32)

    @property
    def target(self) -> Array:
        """Where the hand is drawn to: the last action's target, inside the workspace."""
        return np.array(self.suite.data.mocap_pos[0])

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        if seed is not None:
            self.suite.seed(seed)
        self.suite_observation, _ = self.suite.reset()
        return self._observe(), self._info(success=False)

    def step(self, action: Array) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        # The suite's own step takes increments of a centimetre at most, and ends after 500 of them.
        suite, gripper = self.suite, min(1.0, max(-1.0, action[3]))
        suite.data.mocap_pos[0] = np.clip(action[:3], suite.mocap_low, suite.mocap_high)
        suite.data.ctrl[:] = gripper, -gripper
        mujoco.mj_step(suite.model, suite.data, nstep=suite.frame_skip)
        for site, position in suite._target_site_config:
            suite._set_pos_site(site, position)
        mujoco.mj_kinematics(suite.model, suite.data)
        self.suite_observation = suite._get_obs()
        _, verdict = suite.evaluate_state(self.suite_observation, np.array(action))
        success = bool(verdict["success"])
        return self._observe(), float(success), success, False, self._info(success)

    def close(self) -> None:
        self.suite.close()

    def _observe(self) -> Observation:
        seen = self.suite_observation
        hand, item = seen[_HAND], seen[_OBJECT]
        parts = [hand, [seen[_GAP]], item - hand, seen[_GOAL] - item, seen[_OTHER]]
        return np.concatenate(parts, dtype=np.float32)

    def _info(self, success: bool) -> dict[str, Any]:
        seen = self.suite_observation
        # The fingers in the command's units: -1 at the full gap, 1 when shut.
        return {"is_success": success, "measured_state": np.append(seen[_HAND], 1 - 2 * seen[_GAP])}


BY_NAME = SimpleNamespace(**{name: partial(Task, name) for name in NAMES})
"""A factory for each task."""
