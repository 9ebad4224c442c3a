"""MoveIt Servo, which ignores commands until it is told their type, and may halt by itself."""

import math
from collections.abc import Iterable
from typing import Any

from std_srvs.srv import Trigger

from freespeed.ros2.graph import Graph, Inbox, Parameters, Question, optional
from freespeed.ros2.settings import SettingsError

TWIST, POSE = 1, 2
"""Those of moveit_msgs/ServoCommandType."""
_HALTS = (-1, 2, 5, 6)
"""ServoStatus: an invalid command, a singularity, a collision, a joint's bound."""


class Servo:
    """The Servo behind a topic. If the topic is not a Servo's, this finds nothing wrong."""

    def __init__(self, graph: Graph, topic: str, command_type: int) -> None:
        self._graph, self._owner, self._type = graph, topic.rpartition("/")[0], command_type
        self._questions: tuple[Question, Question] | None = None
        self._status: Iterable[Any] = ()
        self._since = -math.inf
        self.remark = ""
        """Why Servo has halted. The node does not hold for it, since the policy may retreat."""

    def problem(self, since: float) -> str:
        """Why Servo would not do as it is told. `since` is as for a Graph."""
        try:
            self._questions = self._questions or self._meet(self._graph.services(since))
        except SettingsError as error:
            return f"cannot switch the command type of {self._owner}: {error}"
        if not self._questions:
            return ""
        for status in self._status:
            halted = status.code in _HALTS
            self.remark = f"{self._owner} has halted: {status.message:.200}" if halted else ""
        parameters, switch = self._questions
        if not (answer := parameters.answer(since)):
            return f"{self._owner} has not said which units it takes"
        units, controller = [value.string_value for value in answer.values] or ["", ""]
        if units == "unitless" and self._type == TWIST:
            return f"{self._owner} takes no m/s: set its command_in_type to speed_units"
        if why := self._graph.inactivity(controller, since):
            return why
        if self._since != since:
            if not getattr(switch.answer(since), "success", False):
                return f"{self._owner} has not been switched to this type of command"
            self._since = since
        return ""

    def insist(self) -> None:
        """Call it in motion: another program, such as a joystick's, may have switched Servo."""
        if self._questions:
            self._questions[1].answer(self._since)

    def _meet(self, services: set[str]) -> tuple[Question, Question] | None:
        node, owner = self._graph.node, self._owner
        if (name := f"{owner}/switch_command_type") in services:
            kind = optional("moveit_msgs.srv", "ServoCommandType")
            switch = Question(node.create_client(kind, name), kind.Request(command_type=self._type))
            self._status = Inbox(
                node, optional("moveit_msgs.msg", "ServoStatus"), f"{owner}/status"
            )
        elif (name := f"{owner}/start_servo") in services:  # Humble's, where each call restarts it.
            switch = Question(node.create_client(Trigger, name), Trigger.Request(), math.inf)
        else:
            return None
        names = ("moveit_servo.command_in_type", "moveit_servo.command_out_topic")
        return Parameters(node, owner, *names), switch
