"""Puts the node together, and runs it."""

import threading
from array import array
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from typing import Any, NamedTuple

import rclpy
from rcl_interfaces.msg import SetParametersResult
from rclpy.exceptions import NameValidationException
from rclpy.executors import SingleThreadedExecutor
from rclpy.impl.implementation_singleton import rclpy_implementation
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions

from freespeed.motion.profile_files import validate_profile
from freespeed.ros2 import controllers, grippers
from freespeed.ros2.controls import open_controls
from freespeed.ros2.graph import Graph
from freespeed.ros2.routes import Output
from freespeed.ros2.scaling import ScalingLimit
from freespeed.ros2.sensors import Sensors
from freespeed.ros2.settings import Settings, SettingsError, read_settings
from freespeed.ros2.status import StatusTopic
from freespeed.ros2.ticks import Ticks
from freespeed.ros2.wiring import Wiring
from freespeed_client import ClientError, DriverClient, OperatorClient, Tls
from freespeed_client.errors import is_lasting

_RETRY_SECONDS = 0.2
_BAD_ARGUMENTS = (
    NameValidationException,
    rclpy_implementation.RCLError,
    rclpy_implementation.RCLInvalidROSArgsError,
)
_CONTROLLERS: dict[str, Callable[[Graph, Output], controllers.Controller]] = {
    "forward": controllers.Forward,
    "trajectory": controllers.Trajectory,
    "twist": controllers.StampedTwist,
    "twist_unstamped": controllers.UnstampedTwist,
    "pose": controllers.PoseTarget,
    "gripper_command": grippers.GripperCommand,
    "parallel_gripper": grippers.ParallelGripper,
    "franka_hand": grippers.FrankaHand,
}


class Credentials(NamedTuple):
    """Where the sidecar is, and a token for each role that the node has."""

    address: str
    tls: Tls | None
    driver: str | None
    operator: str | None
    limit: str | None


def run_node(credentials: Credentials, arguments: Sequence[str], stop: threading.Event) -> None:
    """Drive the robot until `stop` is set. `arguments` is a command line with any `--ros-args`."""
    with ExitStack() as stack:
        with _naming_mistakes():
            # ROS's own handlers would shut it down before the last zero had gone out.
            rclpy.init(args=list(arguments), signal_handler_options=SignalHandlerOptions.NO)
            stack.callback(rclpy.shutdown)
            node = Node("freespeed", automatically_declare_parameters_from_overrides=True)
            stack.callback(node.destroy_node)
            settings = _settings(node)
            if not (driver := _connect(node, credentials, settings, stop)):
                return
            ticks = _assemble(node, credentials, settings, stack.enter_context(driver), stack)
        with _spinning(node, stop):
            ticks.run(stop)


@contextmanager
def _naming_mistakes() -> Iterator[None]:
    try:
        yield
    except rclpy_implementation.UnknownROSArgsError as error:
        raise SettingsError(f"ROS does not know {error}: end its arguments with --") from None
    except _BAD_ARGUMENTS as error:
        raise SettingsError(f"ROS refused to start: {' '.join(str(error).split())}") from None


def _settings(node: Node) -> Settings:
    given = {name: parameter.value for name, parameter in node.get_parameters_by_prefix("").items()}
    settings = read_settings({n: list(v) if isinstance(v, array) else v for n, v in given.items()})
    if not node.has_parameter("prompt"):
        node.declare_parameter("prompt", "")
    return settings


def _connect(
    node: Node, credentials: Credentials, settings: Settings, stop: threading.Event
) -> DriverClient | None:
    """A launch file starts both at once, so the sidecar is waited for."""
    said = ""
    while not stop.is_set():
        try:
            return DriverClient(
                credentials.address, hz=settings.hz, token=credentials.driver, tls=credentials.tls
            )
        except ClientError as error:
            if is_lasting(error):
                raise
            if str(error) != said:
                node.get_logger().warning(f"waiting: {(said := str(error))}")
            stop.wait(_RETRY_SECONDS)
    return None


def _assemble(
    node: Node, credentials: Credentials, settings: Settings, driver: DriverClient, stack: ExitStack
) -> Ticks:
    def client(token: str | None) -> OperatorClient:
        user = node.get_fully_qualified_name()
        made = OperatorClient(credentials.address, token=token, tls=credentials.tls, user=user)
        return stack.enter_context(made)

    status = driver.status()
    wiring = Wiring(validate_profile(status.profile_fields, status.profile), settings, driver.hz)
    graph = Graph(node)
    outputs = [_CONTROLLERS[o.kind](graph, o) for o in wiring.outputs(node.resolve_topic_name)]
    ticks = Ticks(driver, Sensors(node, settings, wiring), outputs)
    parts: list[controllers.Controller | ScalingLimit] = [*outputs]
    if scaling := settings.speed_scaling:
        limit = ScalingLimit(node, client(credentials.limit), scaling)
        parts.append(stack.enter_context(closing(limit)))
    topic = StatusTopic(
        node,
        client(credentials.driver),
        lambda: ticks.hold,
        lambda: [part.remark for part in parts],
    )
    stack.enter_context(closing(topic))
    open_controls(node, client(credentials.operator), topic.lasting_cause, stack)
    node.add_on_set_parameters_callback(_only_the_prompt)
    return ticks


def _only_the_prompt(parameters: list[Any]) -> Any:
    if all(p.name == "prompt" and isinstance(p.value, str) for p in parameters):
        return SetParametersResult(successful=True)
    return SetParametersResult(reason="only the prompt, a string, can change while the node runs")


@contextmanager
def _spinning(node: Node, stop: threading.Event) -> Iterator[None]:
    """Runs the callbacks on another thread. If one raises, so does this, after a stop."""
    executor = SingleThreadedExecutor()
    executor.add_node(node)

    def spin() -> None:
        try:
            while not stop.is_set():
                executor.spin_once()
        finally:
            stop.set()

    with ExitStack() as stack:
        stack.callback(executor.shutdown)
        pool = stack.enter_context(ThreadPoolExecutor(1))
        spinning = pool.submit(spin)
        try:
            yield
        finally:
            stop.set()
            executor.create_task(lambda: None)  # A mere wake does not end `spin_once`.
        spinning.result()
