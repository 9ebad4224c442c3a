"""Scripted demonstrations: an operator that slows and hesitates near contact, and recovers."""

from dataclasses import dataclass

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from benchmarks.closed_loop.geometry import grasp_yaw, hand_yaw, upright_hand
from benchmarks.closed_loop.tasks import INCREMENT_UNIT, Array, Observation, Task

OPEN, CLOSE = -1.0, 1.0
MAX_STEPS = 260
JOINT_TARGET_UNIT = 0.26 * INCREMENT_UNIT
"""How far joint targets move the hand for a stick deflection of 1: as far as OSC_POSE gets."""


@dataclass(frozen=True)
class Layout:
    """Where the operator takes things, in metres."""

    grasp_height: float  # of the hand above the object's centre
    place_offset: tuple[float, float, float]  # of the object from the goal
    place_tolerance: float
    clearance: float  # of the carried object above its place
    is_cube: bool


LAYOUTS = {
    "PickPlaceCan": Layout(0.022, (-0.035, -0.055, 0.08), 0.022, 0.105, is_cube=False),
    "Stack": Layout(0.002, (0.0, 0.0, 0.046), 0.005, 0.03, is_cube=True),
}


@dataclass(frozen=True)
class Demonstration:
    observations: list[Observation]
    actions: Array
    disturbed: list[bool]
    """Whether each action was a disturbance and not the operator's own."""
    succeeded: bool


def _shorten(vector: Array, limit: float) -> Array:
    return vector * min(1.0, limit / max(float(np.linalg.norm(vector)), 1e-12))


class Operator:
    """Reaches, grasps, carries and releases, as a six-axis stick deflection within ±1."""

    def __init__(self, layout: Layout, rng: np.random.Generator) -> None:
        self._layout, self._rng = layout, rng
        self._pace = rng.uniform(0.9, 1.0)
        self._stick = np.zeros(6)
        self._tremor = np.zeros(3)
        self._enter("reach")

    def _enter(self, phase: str) -> None:
        self.phase = phase
        self._hesitation = self._rng.integers(1, 4)

    def _hesitate_then(self, phase: str) -> None:
        self._hesitation -= 1
        if self._hesitation < 0:
            self._enter(phase)

    def act(
        self, observation: Observation, position: Array, rotation: Array
    ) -> tuple[Array, float]:
        """The deflection that steers the commanded pose on, and the gripper command."""
        waypoint, yaw, to_contact = self._plan(observation, position)
        far = min(1.0, to_contact / 0.07)
        self._tremor = 0.6 * self._tremor + self._rng.normal(0, 0.025, 3)
        move = _shorten(
            1.15 * (waypoint - position) / INCREMENT_UNIT[:3], self._pace * (0.3 + 0.7 * far)
        )
        turn = Rotation.from_matrix(upright_hand(yaw) @ rotation.T).as_rotvec()
        wanted = np.concatenate(
            [move + (1 - far) * self._tremor, _shorten(turn / INCREMENT_UNIT[3:], 0.6)]
        )
        self._stick += 0.55 * (wanted - self._stick)
        return self._stick.copy(), CLOSE if self.phase in ("grasp", "carry") else OPEN

    def _plan(self, observation: Observation, position: Array) -> tuple[Array, float, float]:
        """Advance the phase; return the hand's waypoint, its yaw and the distance to contact."""
        layout = self._layout
        hand, item = observation["hand_position"][0], observation["object_position"][0]
        goal = observation["goal_position"][0]
        gap, previous_gap = observation["fingers"][:, 0]
        yaw = hand_yaw(observation["hand_rotation"][0])
        grasp = item + np.array([0, 0, layout.grasp_height])
        to_grasp = float(np.linalg.norm(grasp - hand))
        if self.phase in ("grasp", "carry") and (gap < 0.03 or to_grasp > 0.035):
            self._enter("reach")

        if self.phase == "reach":
            wanted_yaw = (
                grasp_yaw(observation["object_rotation"][0], goal - item) if layout.is_cube else 0.0
            )
            misfit = float(np.linalg.norm((grasp - hand)[:2])) + max(0.0, 0.07 - gap)
            misfit += 0.04 * max(0.0, abs(wanted_yaw - yaw) - 0.1)
            waypoint = grasp + np.array([0, 0, np.clip(2.0 * (misfit - 0.01), 0, 0.085)])
            if misfit > 0.025 and hand[2] < grasp[2] + 0.04:  # rise before moving sideways
                waypoint[:2] = position[:2] + 0.2 * (waypoint - position)[:2]
            if to_grasp < 0.011 and misfit < 0.009:
                self._hesitate_then("grasp")
            return waypoint, wanted_yaw, to_grasp

        if self.phase == "grasp":
            if gap < 0.06 and abs(gap - previous_gap) < 0.001:
                self._hesitation -= 1
                self._hesitate_then("carry")
            return grasp, yaw, 0.0

        if self.phase == "carry":
            to_place = goal + layout.place_offset - item
            aside, distance = float(np.linalg.norm(to_place[:2])), float(np.linalg.norm(to_place))
            rise = np.clip(1.5 * (aside - 1.5 * layout.place_tolerance), 0, layout.clearance)
            waypoint = hand + to_place + np.array([0, 0, rise])
            # Move sideways only as the object clears what is in its way.
            cleared = np.clip((0.075 - (to_place[2] + rise)) / 0.05, 0, 1)
            waypoint[:2] = position[:2] + _shorten((waypoint - position)[:2], 0.12) * cleared
            if distance < 1.3 * layout.place_tolerance:
                self._hesitate_then("release")
            return waypoint, yaw, distance

        if self.phase == "release":
            if gap - previous_gap > 0.002:
                self._enter("leave")
            return position, yaw, 0.0

        return np.array([*position[:2], item[2] + 0.11]), yaw, 2 * to_grasp


class JointTargets:
    """Turns stick deflections into joint targets, by differential inverse kinematics."""

    def __init__(self, task: Task, joints: Array) -> None:
        self._model, self._site = task.model, task.hand_site
        self._data = mujoco.MjData(task.model)
        self._rest = joints.copy()
        self._place(joints)

    def _place(self, joints: Array) -> None:
        self._data.qpos[:7] = joints
        mujoco.mj_kinematics(self._model, self._data)
        mujoco.mj_comPos(self._model, self._data)

    def pose(self) -> tuple[Array, Array]:
        site = self._data.site(self._site)
        return site.xpos.copy(), site.xmat.reshape(3, 3).copy()

    def advance(self, stick: Array) -> Array:
        full = np.zeros((6, self._model.nv))
        mujoco.mj_jacSite(self._model, self._data, full[:3], full[3:], self._site)
        jacobian, joints = full[:, :7], self._data.qpos[:7]
        to_rest = 0.1 * (self._rest - joints)
        twist = stick * JOINT_TARGET_UNIT - jacobian @ to_rest
        targets: Array = joints + to_rest + np.linalg.pinv(jacobian) @ twist
        self._place(targets)
        return targets


def demonstrate(task: Task, seed: int) -> Demonstration:
    """One episode, with shoves and early grasps that the operator has to recover from."""
    rng = np.random.default_rng([seed, 1])
    observation, _ = task.reset(seed=seed)
    operator = Operator(LAYOUTS[task.scene], rng)
    targets = JointTargets(task, observation["joints"][0]) if task.takes_joints else None
    observations, actions, disturbed = [], [], []
    shove_at = {int(rng.integers(0, 4)), *rng.integers(12, 95, size=rng.integers(0, 3))}
    fumbles = rng.random() < 0.15
    shove, shove_steps, shove_closes = np.zeros(6), 0, False
    succeeded = False
    while not succeeded and len(actions) < MAX_STEPS:
        hand = observation["hand_position"][0], observation["hand_rotation"][0]
        stick, gripper = operator.act(observation, *(targets.pose() if targets else hand))
        height = hand[0][2] - observation["object_position"][0, 2]
        if fumbles and operator.phase == "reach" and height < 0.075:
            fumbles, shove_closes = False, True
            shove, shove_steps = np.array([0, 0, 0.2, 0, 0, 0]), int(rng.integers(6, 13))
        elif len(actions) in shove_at and operator.phase in ("reach", "carry"):
            shove = np.clip(rng.normal(0, [0.45, 0.45, 0.35, 0.12, 0.12, 0.2]), -1, 1)
            shove_steps, shove_closes = int(rng.integers(2, 5)), False
        disturbed.append(shove_steps > 0)
        if shove_steps > 0:
            stick, gripper = shove, CLOSE if shove_closes else gripper
            shove_steps -= 1
        stick = np.clip(stick, -1, 1)
        observations.append(observation)
        actions.append(np.append(targets.advance(stick) if targets else stick, gripper))
        observation, _, succeeded, _, _ = task.step(actions[-1])
    return Demonstration(observations, np.array(actions), disturbed, succeeded)
