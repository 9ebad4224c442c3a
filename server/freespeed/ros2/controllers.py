"""The topics that move the robot: a class for each kind of controller."""

import math
import time
from collections.abc import Sequence
from typing import Any

from geometry_msgs.msg import PoseStamped, Twist, TwistStamped
from rclpy.duration import Duration
from std_msgs.msg import Float64MultiArray
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from freespeed.ros2.graph import Graph, Parameters
from freespeed.ros2.routes import Output, Tick
from freespeed.ros2.servo import POSE, TWIST, Servo

_LAST_DELIVERY = Duration(seconds=1)
_UNBROKEN_TICKS = 3


class Controller:
    """Takes one output to the robot."""

    remark = ""
    """Why the robot stands still although it gets its commands."""

    def __init__(self, graph: Graph, output: Output) -> None:
        self._graph, self._node, self.output = graph, graph.node, output
        self._missed_at = time.monotonic()

    def problem(self) -> str:
        """Why the robot must hold. Targets that nobody heard would be a jump for whoever comes."""
        if not self._listens():
            self._missed_at = time.monotonic()
            return f"no {self.output.kind} controller listens on {self.output.topic}"
        return self._graph.inactivity(self.output.topic, self._missed_at) or self._objection()

    def send(self, tick: Tick | None) -> None:
        """Pass a command on. None is a hold with no action, in which a velocity is zero."""
        raise NotImplementedError

    def hold(self, tick: Tick | None) -> None:
        """A hold that is not the sidecar's. It brakes velocities, and moves nothing else."""
        if self.output.rests_at_zero:
            self.send(tick)

    def forget(self) -> None:
        """The robot may no longer have what it was last sent."""

    def flush(self) -> None:
        """Wait for the last message to arrive."""

    def _listens(self) -> bool:
        raise NotImplementedError

    def _objection(self) -> str:
        return ""


class _Topic(Controller):
    message_type: Any

    def __init__(self, graph: Graph, output: Output) -> None:
        super().__init__(graph, output)
        # Only the latest is kept: one that is sent again must not be an old one.
        self._publisher = self._node.create_publisher(self.message_type, output.topic, 1)
        self._sent: list[float] | None = None

    def send(self, tick: Tick | None) -> None:
        if tick is None:
            if self.output.rests_at_zero:  # Some controllers keep the last velocity.
                self._publish([0.0] * len(self.output.names))
            return
        values = self.output.values(tick)
        # A controller keeps its target. One that was restarted elsewhere must not be pulled back.
        if not (tick.hold and self.output.has_targets and values == self._sent):
            self._publish(values)
            self._sent = values

    def flush(self) -> None:
        self._publisher.wait_for_all_acked(_LAST_DELIVERY)

    def _listens(self) -> bool:
        return bool(self._publisher.get_subscription_count())

    def _publish(self, values: list[float]) -> None:
        raise NotImplementedError


class Forward(_Topic):
    """Its message has no names, so one of ros2_control's is asked what it would do with it."""

    message_type = Float64MultiArray

    def __init__(self, graph: Graph, output: Output) -> None:
        super().__init__(graph, output)
        self._owner, _, leaf = output.topic.rpartition("/")
        self._order: Sequence[str] = output.order or output.names
        self._question = None
        if self._owner and leaf == "commands" and not output.order:
            self._question = Parameters(self._node, self._owner, "joints", "interface_name")

    def problem(self) -> str:
        if self._question:  # Until it has answered, not even zeros: it might take positions.
            self._order = ()
        return super().problem()

    def _objection(self) -> str:
        if not self._question:
            return ""
        if not (answer := self._question.answer(self._missed_at)):
            return f"{self._owner} has not said which joints it has"
        output, values = self.output, answer.values
        joints = list(values[0].string_array_value) if len(values) == 2 else []
        if not joints:
            return f"{self._owner} names no joints: set {output.parameters}.order"
        if (interface := values[1].string_value) != output.interface:
            return f"{self._owner} takes a {interface}, not a {output.interface}"
        if sorted(joints) != sorted(output.names):
            return (
                f"{self._owner} has the joints {', '.join(joints)}, not "
                f"{', '.join(output.names)}: set {output.parameters}.joints"
            )
        self._order = joints
        return ""

    def _publish(self, values: list[float]) -> None:
        if self._order:
            named = dict(zip(self.output.names, values, strict=True))
            self._publisher.publish(Float64MultiArray(data=[named[name] for name in self._order]))


class Trajectory(_Topic):
    """Each message goes from the last target to the new one in a tick.

    Given only the new one, a controller would by default set out from the measured position.
    """

    message_type = JointTrajectory
    _sent_at = -math.inf

    def _publish(self, values: list[float]) -> None:
        now, period = time.monotonic(), 1 / self.output.hz
        tick = Duration(nanoseconds=round(1e9 * period)).to_msg()
        points = [JointTrajectoryPoint(positions=values, time_from_start=tick)]
        if now - self._sent_at < _UNBROKEN_TICKS * period:  # Or the arm may have been moved.
            points.insert(0, JointTrajectoryPoint(positions=self._sent))
        self._sent_at = now
        self._publisher.publish(JointTrajectory(joint_names=self.output.names, points=points))


class UnstampedTwist(_Topic):
    """Metres and radians a second."""

    message_type = Twist

    def _publish(self, values: list[float]) -> None:
        self._publisher.publish(_filled(Twist(), self.output.names, values))


class _Stamped(_Topic):
    """A message with a frame and the time, which may be for MoveIt Servo."""

    field: str
    command_type: int

    def __init__(self, graph: Graph, output: Output) -> None:
        super().__init__(graph, output)
        self._servo = Servo(graph, output.topic, self.command_type)

    def send(self, tick: Tick | None) -> None:
        super().send(tick)
        if tick and not tick.hold:
            self._servo.insist()

    def _objection(self) -> str:
        why, self.remark = self._servo.problem(self._missed_at), self._servo.remark
        return why

    def _publish(self, values: list[float]) -> None:
        message = self.message_type()
        message.header.stamp = self._node.get_clock().now().to_msg()
        message.header.frame_id = self.output.frame
        _filled(getattr(message, self.field), self.output.names, values)
        self._publisher.publish(message)


class StampedTwist(_Stamped):
    """Metres and radians a second."""

    message_type, field, command_type = TwistStamped, "twist", TWIST


class PoseTarget(_Stamped):
    """Metres and a quaternion, in the frame of the measured pose."""

    message_type, field, command_type = PoseStamped, "pose", POSE


def _filled(message: Any, names: Sequence[str], values: list[float]) -> Any:
    for name, value in zip(names, values, strict=True):
        vector, axis = name.split(".")
        setattr(getattr(message, vector), axis, value)
    return message
