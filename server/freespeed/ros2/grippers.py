"""Grippers that take action goals.

A goal goes out when the value changes, and the arm does not wait for its result: the sidecar
gives the fingers their time. rclpy's action client is used only on the executor's thread.
"""

import math
import time
from typing import Any

from action_msgs.msg import GoalStatus
from rclpy.action import ActionClient

from freespeed.ros2.controllers import Controller
from freespeed.ros2.graph import Graph, optional
from freespeed.ros2.routes import Output, Tick

_SPACING_SECONDS = 0.05
_ANSWER_SECONDS = 2.0
_RETRY_SECONDS = 1.0
_FRANKA_NEWTONS, _FRANKA_METRES_A_SECOND = 20.0, 0.1


class _Gripper(Controller):
    def __init__(self, graph: Graph, output: Output, *clients: Any) -> None:
        super().__init__(graph, output)
        self._clients, self._route = clients, output.routes[0]
        self._wanted: float | None = None
        self._taken: float | None = None
        self._sent_at, self._answered = -math.inf, True
        self._failure, self._failed_at = "", -math.inf

    def send(self, tick: Tick | None) -> None:
        if tick:
            self._wanted = self._position(tick)
        now = time.monotonic()
        free = self._answered and now - self._sent_at >= _SPACING_SECONDS
        if free and self._wanted not in (None, self._taken):
            self._taken, self._sent_at, self._answered = self._wanted, now, False
            self._node.executor.create_task(self._start, self._wanted)

    def hold(self, tick: Tick | None) -> None:
        self._wanted = self._taken

    def forget(self) -> None:
        self._wanted = self._taken = None

    def _listens(self) -> bool:
        return all(client.server_is_ready() for client in self._clients)

    def _objection(self) -> str:
        now = time.monotonic()
        if not self._answered and now - self._sent_at > _ANSWER_SECONDS:
            self._fail("did not answer a goal")
        return self._failure if now - self._failed_at < _RETRY_SECONDS else ""

    def _position(self, tick: Tick) -> float | None:
        return self.output.values(tick)[0]

    def _start(self, position: float) -> None:
        client, goal = self._goal(position)
        client.send_goal_async(goal).add_done_callback(lambda done: self._on_answer(done.result()))

    def _goal(self, position: float) -> tuple[Any, Any]:
        raise NotImplementedError

    def _on_answer(self, handle: Any) -> None:
        if not handle.accepted:
            self._fail("refused a goal")
        self._answered = True

    def _fail(self, how: str) -> None:
        self._failure, self._failed_at = f"{self.output.topic} {how}", time.monotonic()
        self._answered = True


class GripperCommand(_Gripper):
    """A new goal replaces the last. A goal that stalls has grasped something, so none fails."""

    action = "GripperCommand"

    def __init__(self, graph: Graph, output: Output) -> None:
        self._kind = optional("control_msgs.action", self.action)
        super().__init__(graph, output, ActionClient(graph.node, self._kind, output.topic))

    def _goal(self, position: float) -> tuple[Any, Any]:
        goal = self._kind.Goal()
        goal.command.position, goal.command.max_effort = position, self._route.effort
        return self._clients[0], goal


class ParallelGripper(GripperCommand):
    """Its successor, from Jazzy on. With no effort, the controller uses its own."""

    action = "ParallelGripperCommand"

    def _goal(self, position: float) -> tuple[Any, Any]:
        goal, effort = self._kind.Goal(), self._route.effort
        goal.command.name, goal.command.position = self.output.names, [position]
        goal.command.effort = [effort] if effort else []
        return self._clients[0], goal


class FrankaHand(_Gripper):
    """It opens or grasps, and takes a goal only once the last has ended.

    Its own GripperCommand fails on any object that is 5 mm wider than the goal.
    """

    def __init__(self, graph: Graph, output: Output) -> None:
        self._move = optional("franka_msgs.action", "Move")
        self._grasp = optional("franka_msgs.action", "Grasp")
        move = ActionClient(graph.node, self._move, f"{output.topic}/move")
        grasp = ActionClient(graph.node, self._grasp, f"{output.topic}/grasp")
        super().__init__(graph, output, move, grasp)
        self._running: Any = None
        self._next: float | None = None

    def _position(self, tick: Tick) -> float | None:
        side = self._route.side(tick.action)
        return self._wanted if side is None else side

    def _start(self, position: float) -> None:
        if self._running:
            self._next = position
            self._running.cancel_goal_async()
        else:
            super()._start(position)

    def _goal(self, position: float) -> tuple[Any, Any]:
        (closed, opened), (move, grasp) = self._route.range, self._clients
        speed, force = _FRANKA_METRES_A_SECOND, self._route.effort or _FRANKA_NEWTONS
        if position == opened:
            return move, self._move.Goal(width=2 * opened, speed=speed)
        goal = self._grasp.Goal(width=2 * closed, speed=speed, force=force)
        goal.epsilon.inner = goal.epsilon.outer = 2 * opened
        return grasp, goal

    def _on_answer(self, handle: Any) -> None:
        if handle.accepted:
            self._running = handle
            handle.get_result_async().add_done_callback(lambda done: self._on_end(done.result()))
        super()._on_answer(handle)

    def _on_end(self, end: Any) -> None:
        position, self._running, self._next = self._next, None, None
        if position is not None:
            self._start(position)
        elif end.status == GoalStatus.STATUS_ABORTED:
            self._fail(f"failed: {end.result.error or 'it may need homing':.200}")

    def _fail(self, how: str) -> None:
        self._running = self._next = None
        super()._fail(how)
