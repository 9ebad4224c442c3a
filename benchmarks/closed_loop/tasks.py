"""The benchmark's tasks: stock robosuite scenes with a Panda at 20 Hz, as Gymnasium environments.

The last action column is the gripper: 1 closes and -1 opens. The others are either end-effector
increments (1.0 is 0.05 m or 0.5 rad) or absolute joint targets in radians.
"""

from typing import Any

import gymnasium
import numpy as np
import robosuite
from numpy.typing import NDArray
from robosuite.controllers import load_composite_controller_config, load_part_controller_config
from scipy.spatial.transform import Rotation

Array = NDArray[np.float64]
Observation = dict[str, Array]

CONTROL_HZ = 20
LASTING_STEPS = 10
"""Success counts once it has held for this many further steps."""
INCREMENT_UNIT = np.array([0.05, 0.05, 0.05, 0.5, 0.5, 0.5])
"""Metres and radians of an increment of 1.0."""


class Task(gymnasium.Env[Observation, Array]):
    """One robosuite scene, with no time limit, in which an object is taken to a goal.

    The observation holds world-frame state: `hand_position`, `hand_rotation`, `joints`, `fingers`
    (their gap), `gripper_command` (the last one), `object_position`, `object_rotation` and
    `goal_position`. Each has two rows: the state now, then the state one step earlier.
    """

    def __init__(self, scene: str, arm: dict[str, Any]) -> None:
        controller = load_composite_controller_config(robot="Panda")
        controller["body_parts"]["right"] = arm | {"gripper": {"type": "GRIP"}}
        self.scene = scene
        self.takes_joints = arm["type"] == "JOINT_POSITION"
        self.suite = robosuite.make(
            scene,
            robots="Panda",
            controller_configs=controller,
            control_freq=CONTROL_HZ,
            has_offscreen_renderer=False,
            use_camera_obs=False,
            use_object_obs=False,
            ignore_done=True,
            hard_reset=False,
        )
        self.model, self._data = self.suite.sim.model._model, self.suite.sim.data._data
        self.hand_site: int = self.suite.robots[0].eef_site_id["right"]
        self._hand = self._data.site(self.hand_site)
        if scene == "Stack":
            self._object = self._data.body(self.suite.cubeA_body_id)
            self._goal = self._data.body(self.suite.cubeB_body_id).xpos
        else:
            self._object = self._data.body(self.suite.obj_body_id["Can"])
            self._goal = self.suite.target_bin_placements[self.suite.object_id]
        self._successes, self._gripper_command = 0, -1.0
        self._frame = self._read_frame()

        low, high = self.suite.action_spec
        if self.takes_joints:
            low[:7], high[:7] = self.model.jnt_range[:7].T
        self.action_space = gymnasium.spaces.Box(low, high, dtype=np.float64)
        self.observation_space = gymnasium.spaces.Dict(
            {
                name: gymnasium.spaces.Box(-np.inf, np.inf, (2, *value.shape), np.float64)
                for name, value in self._frame.items()
            }
        )

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        # The scene's samplers share this generator, so it is reseeded in place.
        self.suite.rng.bit_generator.state = self.np_random.spawn(1)[0].bit_generator.state
        self.suite.reset()
        # robosuite would sample these between physics steps; the state is read directly instead.
        for name in self.suite.enabled_observables:
            self.suite.modify_observable(name, "enabled", False)
        self._successes, self._gripper_command = 0, -1.0
        self._frame = self._read_frame()
        return self._observe(), self._info()

    def step(self, action: Array) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        # The sparse reward is positive exactly when robosuite's own success check holds.
        _, reward, _, _ = self.suite.step(np.array(action, dtype=np.float64))
        self._gripper_command = float(action[-1])
        self._successes = self._successes + 1 if reward > 0 else 0
        observation, info = self._observe(), self._info()
        return observation, float(info["is_success"]), info["is_success"], False, info

    def close(self) -> None:
        self.suite.close()

    def _read_frame(self) -> Observation:
        qpos = self._data.qpos
        return {
            "hand_position": self._hand.xpos.copy(),
            "hand_rotation": self._hand.xmat.reshape(3, 3).copy(),
            "joints": qpos[:7].copy(),
            "fingers": qpos[7:8] - qpos[8:9],
            "gripper_command": np.array([self._gripper_command]),
            "object_position": self._object.xpos.copy(),
            "object_rotation": self._object.xmat.reshape(3, 3).copy(),
            "goal_position": self._goal.copy(),
        }

    def _observe(self) -> Observation:
        previous, self._frame = self._frame, self._read_frame()
        return {name: np.stack([now, previous[name]]) for name, now in self._frame.items()}

    def _info(self) -> dict[str, Any]:
        frame = self._frame
        if self.takes_joints:
            arm = frame["joints"]
        else:
            turn = Rotation.from_matrix(frame["hand_rotation"]).as_rotvec()
            arm = np.concatenate([frame["hand_position"], turn])
        # The fingers in the command's units: -1 at the full gap of 0.08 m, 1 when shut.
        gripper = np.clip(1 - frame["fingers"] / 0.04, -1, 1)
        return {
            "is_success": self._successes > LASTING_STEPS,
            "measured_state": np.concatenate([arm, gripper]),
        }


def _increments(limit: float) -> dict[str, Any]:
    """The Panda's own OSC_POSE controller, taking inputs up to `limit` at the stock scale."""
    stock: dict[str, Any] = load_composite_controller_config(robot="Panda")["body_parts"]["right"]
    return stock | {
        "input_max": limit,
        "input_min": -limit,
        "output_max": list(limit * INCREMENT_UNIT),
        "output_min": list(-limit * INCREMENT_UNIT),
    }


def can() -> Task:
    """PickPlaceCan on end-effector increments within ±4."""
    return Task("PickPlaceCan", _increments(4))


def stack() -> Task:
    """Stack on end-effector increments within ±4."""
    return Task("Stack", _increments(4))


def stack_joints() -> Task:
    """Stack on absolute joint targets, with the stock gains of JOINT_POSITION."""
    stock = load_part_controller_config(default_controller="JOINT_POSITION")
    return Task("Stack", stock | {"input_type": "absolute"})
