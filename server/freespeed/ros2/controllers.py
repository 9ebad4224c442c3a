"""The topics that move the robot: a class for each kind of controller."""

from collections.abc import Sequence
from typing import Any

from geometry_msgs.msg import Twist, TwistStamped
from rcl_interfaces.srv import GetParameters
from rclpy.duration import Duration
from rclpy.node import Node
from std_msgs.msg import Float64MultiArray
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from freespeed.ros2.questions import Activity, Question
from freespeed.ros2.settings import Settings
from freespeed.ros2.wiring import Output, Wiring

_LAST_DELIVERY = Duration(seconds=1)


class Controller:
    """Publishes one output."""

    message_type: Any

    def __init__(self, node: Node, output: Output, settings: Settings, hz: float) -> None:
        self._node, self._output, self._settings, self._hz = node, output, settings, hz
        # Only the latest is kept: one that is sent again must not be an old one.
        self._publisher = node.create_publisher(self.message_type, output.topic, 1)
        self._sent: list[float] | None = None
        self._activity = Activity(node, output.topic) if output.has_targets else None

    def problem(self) -> str:
        """Why the robot must hold. Targets that nobody heard would be a jump for whoever comes."""
        if self._publisher.get_subscription_count():
            return self._activity.problem() if self._activity else ""
        if self._activity:
            self._activity.forget()
        return f"no {self._output.kind} controller listens on {self._output.topic}"

    def send(self, action: Sequence[float] | None, hold: bool) -> None:
        """Pass a command on."""
        if action is None:
            self.stop()
            return
        values = self._output.values(action)
        # A controller keeps its target. One that was restarted elsewhere must not be pulled back.
        if not (hold and self._output.has_targets and values == self._sent):
            self._sent = values
            self._publish(values)

    def stop(self) -> None:
        """Zero a velocity, since some controllers keep the last one. A target stays as it is."""
        if self._output.rests_at_zero:
            self._publish([0.0] * len(self._output.names))

    def flush(self) -> None:
        """Wait for the last message to arrive."""
        self._publisher.wait_for_all_acked(_LAST_DELIVERY)

    def _publish(self, values: list[float]) -> None:
        raise NotImplementedError


class Forward(Controller):
    """Its message has no names, so one of ros2_control's is asked what it would do with it."""

    message_type = Float64MultiArray

    def __init__(self, node: Node, output: Output, settings: Settings, hz: float) -> None:
        super().__init__(node, output, settings, hz)
        self._owner, _, leaf = output.topic.rpartition("/")
        self._places: list[int] | None = None
        self._question: Question | None = None
        self._objection = f"{self._owner} has not said which joints it has"
        if self._owner and leaf == "commands" and not output.order:
            self._question = Question(
                node.create_client(GetParameters, f"{self._owner}/get_parameters"),
                GetParameters.Request(names=["joints", "interface_name"]),
            )
        else:
            self._arrange(output.order or output.names)

    def problem(self) -> str:
        if absent := super().problem():
            if self._question:  # The next one may have other joints.
                self._places = None
                self._question.forget()
            return absent
        if self._question and not self._places and (answer := self._question.poll()):
            self._judge(answer.values)
        return "" if self._places else self._objection

    def _judge(self, values: Sequence[Any]) -> None:
        output = self._output
        joints = list(values[0].string_array_value) if len(values) == 2 else []
        if not joints:
            self._objection = f"{self._owner} names no joints: set {output.parameters}.order"
        elif (interface := values[1].string_value) != output.interface:
            self._objection = f"{self._owner} takes a {interface}, not a {output.interface}"
        elif sorted(joints) != sorted(output.names):
            self._objection = (
                f"{self._owner} has the joints {', '.join(joints)}, not "
                f"{', '.join(output.names)}: set {output.parameters}.joints"
            )
        else:
            self._arrange(joints)

    def _arrange(self, joints: Sequence[str]) -> None:
        self._places = [self._output.names.index(joint) for joint in joints]

    def _publish(self, values: list[float]) -> None:
        # Until it has answered, not even zeros: it might take them for positions.
        if self._places:
            self._publisher.publish(Float64MultiArray(data=[values[i] for i in self._places]))


class Trajectory(Controller):
    """Each message is one point, to be reached a tick from now."""

    message_type = JointTrajectory

    def _publish(self, values: list[float]) -> None:
        tick = Duration(nanoseconds=round(1e9 / self._hz)).to_msg()
        point = JointTrajectoryPoint(positions=values, time_from_start=tick)
        self._publisher.publish(JointTrajectory(joint_names=self._output.names, points=[point]))


class UnstampedTwist(Controller):
    """Metres and radians a second."""

    message_type = Twist

    def _publish(self, values: list[float]) -> None:
        self._publisher.publish(self._fill(Twist(), values))

    def _fill(self, twist: Any, values: list[float]) -> Any:
        for name, value in zip(self._output.names, values, strict=True):
            vector, axis = name.split(".")
            setattr(getattr(twist, vector), axis, value)
        return twist


class StampedTwist(UnstampedTwist):
    """The same, with a frame and the time."""

    message_type = TwistStamped

    def _publish(self, values: list[float]) -> None:
        message = TwistStamped()
        message.header.stamp = self._node.get_clock().now().to_msg()
        message.header.frame_id = self._settings.twist_frame
        self._fill(message.twist, values)
        self._publisher.publish(message)


_KINDS: dict[str, type[Controller]] = {
    "forward": Forward,
    "trajectory": Trajectory,
    "twist": StampedTwist,
    "twist_unstamped": UnstampedTwist,
}


def make_controllers(node: Node, settings: Settings, wiring: Wiring, hz: float) -> list[Controller]:
    """One for each topic."""
    sent = {name: route.topic for name, route in wiring.routes.items() if route.kind != "none"}
    outputs = wiring.outputs({name: node.resolve_topic_name(topic) for name, topic in sent.items()})
    return [_KINDS[output.kind](node, output, settings, hz) for output in outputs]
