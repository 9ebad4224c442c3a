"""What the node asks of ros2_control, without holding up a tick."""

import contextlib
import importlib
import math
import time
from typing import Any

from rclpy.node import Node

_PATIENCE_SECONDS = 1.0
_STATE_SECONDS = 0.1


class Question:
    """One request to a service, made again every `interval` seconds while it is polled."""

    def __init__(self, client: Any, request: Any, interval: float = _PATIENCE_SECONDS) -> None:
        self.client, self._request, self._interval = client, request, interval
        self._pending: Any = None
        self._asked_at = -math.inf

    def poll(self) -> Any:
        """The answer, if a new one has come."""
        if self._pending and self._pending.done():
            answer, self._pending = self._pending.result(), None
            return answer
        now = time.monotonic()
        if now - self._asked_at > (_PATIENCE_SECONDS if self._pending else self._interval):
            self.forget()
            if self.client.service_is_ready():
                self._asked_at, self._pending = now, self.client.call_async(self._request)
        return None

    def forget(self) -> None:
        """Drop an answer that is on its way."""
        if self._pending:
            self.client.remove_pending_request(self._pending)
        self._pending = None


class Activity:
    """Whether the controller behind a topic is active, by the manager in its namespace.

    An inactive one listens too, and once active it would take all that it missed as one step.
    """

    def __init__(self, node: Node, topic: str) -> None:
        self._node, self._owner = node, topic.rpartition("/")[0]
        namespace, _, self._name = self._owner.rpartition("/")
        self._service = f"{namespace}/controller_manager/list_controllers"
        self._state: str | None = None
        self._looked_at, self._managed = -math.inf, False
        self._question: Question | None = None
        # Its messages are not in ros-base, and only a robot that has a manager needs them.
        with contextlib.suppress(ImportError):
            kind = importlib.import_module("controller_manager_msgs.srv").ListControllers
            client = node.create_client(kind, self._service)
            self._question = Question(client, kind.Request(), _STATE_SECONDS)

    def problem(self) -> str:
        """Why it must get no targets; empty also if no manager has it."""
        if not self._question:
            needs = "install ros-$ROS_DISTRO-controller-manager-msgs"
            return (
                f"cannot ask whether {self._owner} is active: {needs}"
                if self._has_manager()
                else ""
            )
        if answer := self._question.poll():
            states = {controller.name: controller.state for controller in answer.controller}
            self._state = states.get(self._name, "active")
        if self._state is None and self._question.client.service_is_ready():
            return f"{self._service} has not said whether {self._owner} is active"
        if self._state in (None, "active"):
            return ""
        return f"the controller {self._owner} is {self._state}: activate it"

    def forget(self) -> None:
        """The controller has gone, and the next one may be in another state."""
        self._state, self._looked_at = None, -math.inf
        if self._question:
            self._question.forget()

    def _has_manager(self) -> bool:
        if time.monotonic() - self._looked_at > _PATIENCE_SECONDS:
            self._looked_at = time.monotonic()
            self._managed = self._service in dict(self._node.get_service_names_and_types())
        return self._managed
