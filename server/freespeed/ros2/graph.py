"""What the node finds out about the other nodes, without holding up a tick."""

import importlib
import math
import time
from collections.abc import Iterator
from typing import Any

from rcl_interfaces.srv import GetParameters
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy

from freespeed.ros2.settings import SettingsError

PATIENCE_SECONDS = 1.0
_STATE_SECONDS = 0.1


def optional(module: str, name: str) -> Any:
    """A class from a ROS package that only some robots need; a SettingsError if it is missing."""
    try:
        return getattr(importlib.import_module(module), name)
    except (ImportError, AttributeError):
        package = module.split(".")[0].replace("_", "-")
        raise SettingsError(f"ROS has no {name}: install ros-$ROS_DISTRO-{package}") from None


class _NoExecutor(ReentrantCallbackGroup):  # type: ignore[misc]
    def can_execute(self, entity: Any) -> bool:
        return False


class Inbox:
    """A topic that is read on each tick. To wake the executor 1000 times a second costs more."""

    def __init__(self, node: Node, kind: Any, topic: str, depth: int = 1) -> None:
        self._kind, self._depth = kind, depth
        self.topic = node.resolve_topic_name(topic)
        qos = QoSProfile(depth=depth, reliability=ReliabilityPolicy.BEST_EFFORT)
        self._handle = node.create_subscription(
            kind, topic, lambda _: None, qos, callback_group=_NoExecutor()
        ).handle

    def __iter__(self) -> Iterator[Any]:
        """The messages that have come since the last time, oldest first."""
        for _ in range(self._depth):
            if not (taken := self._handle.take_message(self._kind, False)):
                return
            yield taken[0]


class Question:
    """One request to a service, made again every `interval` seconds while it is polled."""

    def __init__(self, client: Any, request: Any, interval: float = PATIENCE_SECONDS) -> None:
        self._client, self._request, self._interval = client, request, interval
        self._pending: Any = None
        self._asked_at = self._answered_for = -math.inf
        self._answer: Any = None

    def answer(self, since: float) -> Any:
        """The latest answer, if it was asked for after `since`; or else None."""
        if self._pending and self._pending.done():
            self._answer, self._answered_for = self._pending.result(), self._asked_at
            self._pending = None
        now = time.monotonic()
        due = now - self._asked_at > (PATIENCE_SECONDS if self._pending else self._interval)
        if due or self._asked_at < since or not (self._pending or self._answered_for > since):
            if self._pending:
                self._client.remove_pending_request(self._pending)
                self._pending = None
            if self._client.service_is_ready():
                self._asked_at, self._pending = now, self._client.call_async(self._request)
        return self._answer if self._answered_for > since else None


class Parameters(Question):
    """Some parameters of the node `owner`, which are asked for once each time that it starts."""

    def __init__(self, node: Node, owner: str, *names: str) -> None:
        client = node.create_client(GetParameters, f"{owner}/get_parameters")
        super().__init__(client, GetParameters.Request(names=names), math.inf)


class Graph:
    """The services that there are, and what ros2_control's managers say of their controllers.

    `since` is when a controller was last seen to be missing: what was known then no longer counts.
    """

    def __init__(self, node: Node) -> None:
        self.node = node
        self._looked_at = -math.inf
        self._services: set[str] = set()
        self._managers: dict[str, Question | str] = {}

    def services(self, since: float) -> set[str]:
        """Their full names."""
        now = time.monotonic()
        if self._looked_at < max(since, now - PATIENCE_SECONDS):
            self._looked_at = now
            self._services = {name for name, _ in self.node.get_service_names_and_types()}
            for name in self._services - self._managers.keys():
                if name.endswith("/list_controllers"):
                    self._managers[name] = self._question(name)
        return self._services

    def inactivity(self, topic: str, since: float) -> str:
        """Why the controller behind `topic` ignores it; empty also if no manager has it."""
        owner = topic.rpartition("/")[0]
        if owner in ("", self.node.get_fully_qualified_name()):
            return ""
        self.services(since)
        namespace, _, name = owner.rpartition("/")
        for service, question in self._managers.items():
            if service.rsplit("/", 2)[0] != namespace:
                continue
            if isinstance(question, str):
                return f"cannot ask whether {owner} is active: {question}"
            if not (answer := question.answer(since)):
                return f"{service} has not said whether {owner} is active"
            for controller in answer.controller:
                if controller.name == name and controller.state != "active":
                    cure = "activate it, or start the robot's program again"
                    return f"the controller {owner} is {controller.state}: {cure}"
        return ""

    def _question(self, service: str) -> Question | str:
        try:
            kind = optional("controller_manager_msgs.srv", "ListControllers")
        except SettingsError as error:
            return str(error)
        return Question(self.node.create_client(kind, service), kind.Request(), _STATE_SECONDS)
