"""The pick-and-stack task as a Gymnasium environment."""

import math
from pathlib import Path
from typing import Any

import gymnasium
import mujoco
import numpy as np
from numpy.typing import NDArray

from freespeed.errors import FreeSpeedError
from freespeed.sim.render import draw_scene
from freespeed.sim.task import (
    CONTROL_HZ,
    INPUT_RANGE,
    METRES_PER_UNIT,
    OPEN_WIDTH,
    RADIANS_PER_UNIT,
    SUCCESS_STEPS,
    Observation,
    Vector,
    is_stacked,
    square_angle,
)

_SCENE = Path(__file__).with_name("scene.xml")


class StackEnv(gymnasium.Env[Observation, Vector]):
    """Pick up the cube, set it squarely on the block, and let go.

    An action is a translation increment, a rotation-vector increment (both in the world frame)
    and a gripper value, which closes the fingers when positive. Values past ±4 are clipped.
    As in LIBERO, an increment sets a goal relative to the measured pose, and the lagging arm
    covers about a quarter of it in one step. A run of zero increments keeps one goal, so a
    held arm does not sag under its load.

    The episode terminates once the stack has stood free for 10 more steps. It has no time limit.
    `info["measured_state"]` is the hand's position and rotation vector, and the gripper.
    """

    def __init__(self) -> None:
        self.metadata = {"render_modes": ["rgb_array"], "render_fps": CONTROL_HZ}
        self.render_mode = "rgb_array"
        self.model = mujoco.MjModel.from_xml_path(str(_SCENE))
        self.data = mujoco.MjData(self.model)
        self._substeps = round(1 / CONTROL_HZ / self.model.opt.timestep)
        self._hand, self._cube, self._block = map(self.data.body, ("hand", "cube", "block"))
        self._fingers = {self.model.geom(name).id for name in ("left", "right")}
        self._stood = 0
        self._moving = False
        limit = np.array([INPUT_RANGE] * 6 + [1.0])
        self.action_space = gymnasium.spaces.Box(-limit, limit, dtype=np.float64)
        observed: gymnasium.Space[Any] = gymnasium.spaces.Dict(
            {
                name: gymnasium.spaces.Box(-np.inf, np.inf, values.shape, np.float64)
                for name, values in self._observe().items()
            }
        )
        self.observation_space = observed

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        """Scatter the cube, the block and the hand."""
        super().reset(seed=seed)
        uniform = self.np_random.uniform
        mujoco.mj_resetData(self.model, self.data)
        for name, low, high in (("cube", -0.18, -0.06), ("block", 0.06, 0.18)):
            half_yaw = uniform(-0.6, 0.6) / 2
            position = uniform(low, high), uniform(-0.1, 0.1), self.model.geom(name).size[2]
            self.data.joint(name).qpos = *position, math.cos(half_yaw), 0, 0, math.sin(half_yaw)
        reach = np.array([0.08, 0.08, 0.02, 0.3, 0.05, 0.05])
        self.data.qpos[:6] = uniform(-reach, reach) + np.array([0, 0, 0.16, 0, 0, 0])
        self.data.qpos[6:8] = OPEN_WIDTH / 2
        self.data.ctrl[:] = self.data.qpos[:7]
        mujoco.mj_forward(self.model, self.data)
        self._stood = 0
        self._moving = False
        return self._observe(), self._info(False)

    def step(self, action: Vector) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        """Apply one action for 50 ms."""
        action = np.asarray(action, dtype=np.float64)
        if action.shape != (7,) or not np.isfinite(action).all():
            raise FreeSpeedError(f"an action is 7 finite numbers, not {action.tolist()}")
        increment = action[:6].clip(-INPUT_RANGE, INPUT_RANGE)
        was_moving, self._moving = self._moving, bool(increment.any())
        if self._moving or was_moving:
            self.data.ctrl[:3] = self.data.qpos[:3] + increment[:3] * METRES_PER_UNIT
            self.data.ctrl[3:6] = self._wrist_goal(increment[3:] * RADIANS_PER_UNIT)
        self.data.ctrl[6] = 0 if action[6] > 0 else OPEN_WIDTH / 2
        mujoco.mj_step(self.model, self.data, self._substeps)
        mujoco.mj_kinematics(self.model, self.data)  # mj_step leaves the poses one substep old

        observation = self._observe()
        free = is_stacked(observation) and self._fingers.isdisjoint(self.data.contact.geom.flat)
        self._stood = self._stood + 1 if free else 0
        success = self._stood > SUCCESS_STEPS
        return observation, float(success), success, False, self._info(success)

    def render(self) -> NDArray[np.uint8]:
        """Draw the scene as a 280 × 320 RGB array. This needs no display and no GL library."""
        return draw_scene(
            self.data.geom_xpos,
            self.data.geom_xmat.reshape(-1, 3, 3),
            self.model.geom_size,
            self.model.geom_rgba[:, :3],
        )

    def _wrist_goal(self, rotation: Vector) -> tuple[float, float, float]:
        """The yaw, pitch and roll of the hand after a world-frame rotation vector."""
        turn, goal = np.array([1.0, 0, 0, 0]), np.empty(4)
        mujoco.mju_quatIntegrate(turn, rotation, 1)
        mujoco.mju_mulQuat(goal, turn, self._hand.xquat)
        w, x, y, z = goal.tolist()
        return (
            math.atan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z)),
            math.asin(max(-1, min(1, 2 * (w * y - z * x)))),
            math.atan2(2 * (w * x + y * z), 1 - 2 * (x * x + y * y)),
        )

    def _info(self, success: bool) -> dict[str, Any]:
        turn = np.empty(3)
        mujoco.mju_quat2Vel(turn, self._hand.xquat, 1)
        gripper = 1 - 2 * self.data.qpos[6:8].sum() / OPEN_WIDTH
        return {"is_success": success, "measured_state": np.r_[self.data.qpos[:3], turn, gripper]}

    def _observe(self) -> Observation:
        x, y, z, yaw, pitch, roll, left, right = self.data.qpos[:8].tolist()
        return {
            "hand": np.array([x, y, z, yaw]),
            "tilt": np.array([roll, pitch]),
            "gripper": np.array([left + right, -1.0 if self.data.ctrl[6] else 1.0]),
            "cube": _pose(self._cube),
            "block": _pose(self._block),
        }


def _pose(body: Any) -> Vector:
    """The position and yaw of a cubic body, whichever face it lies on."""
    matrix = body.xmat.tolist()
    level = 0 if abs(matrix[6]) < 0.7 else 1
    yaw = square_angle(math.atan2(matrix[3 + level], matrix[level]))
    return np.array([*body.xpos.tolist(), yaw])
