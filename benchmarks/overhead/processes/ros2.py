"""The ROS measure's other ends. Each command holds the time at which it set out."""

import itertools
import socket
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import grpc
import rclpy
from rclpy.node import Node
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import Image, JointState
from std_msgs.msg import Float64MultiArray

from benchmarks.overhead.processes import announce, next_deadline
from benchmarks.overhead.processes.bare import _drain
from freespeed.motion.profile_files import load_profile
from freespeed_client.v1 import speed_control_pb2 as pb
from freespeed_client.v1 import speed_control_pb2_grpc as rpc

HZ = 100
CAMERAS = ("/base", "/wrist")
_UR5 = load_profile("ur5")


def start(name: str) -> Node:
    """A node, but only where its multicast can reach nothing."""
    if [interface for _, interface in socket.if_nameindex()] != ["lo"]:
        sys.exit("run this under scripts/with-ros2")
    rclpy.init(args=[])
    return Node(name)


def _ticks() -> Iterator[int]:
    deadline = time.monotonic()
    for tick in itertools.count(1):
        time.sleep(max(0.0, deadline - time.monotonic()))
        deadline = next_deadline(deadline, time.monotonic(), 1 / HZ)
        yield tick


class _Sidecar(rpc.SpeedControlServicer):
    def GetStatus(self, request: object, context: object) -> pb.GetStatusResponse:
        return pb.GetStatusResponse(status=pb.Status(profile="ur5", profile_json=_UR5.json()))

    def StreamCommands(
        self, updates: Iterator[bytes], context: object
    ) -> Iterator[pb.StreamCommandsResponse]:
        terms = {"hz": HZ, "window": 5, "valid_for": 0.2, "target_columns": range(6)}
        yield pb.StreamCommandsResponse(session=pb.Session(instance="bench", width=7, **terms))
        threading.Thread(target=_drain, args=(updates,), daemon=True).start()
        for tick in _ticks():
            command = pb.Command(sequence=tick, episode=1, action=[time.monotonic(), *[0.0] * 6])
            yield pb.StreamCommandsResponse(command=command)


def sidecar() -> None:
    """Sends the node its commands."""
    server = grpc.server(ThreadPoolExecutor(4))
    rpc.add_SpeedControlServicer_to_server(_Sidecar(), server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    announce(port)
    server.wait_for_termination()


def source() -> None:
    """Sends the relay its commands."""
    publisher = start("source").create_publisher(Float64MultiArray, "/relay", 1)
    announce(0)
    for _ in _ticks():
        publisher.publish(Float64MultiArray(data=[time.monotonic(), *[0.0] * 5]))


def relay(*cameras: str) -> None:
    """The floor: it gets the robot's messages as the node does, and drops them."""
    node = start("relay")
    publisher = node.create_publisher(Float64MultiArray, "/arm", 1)
    node.create_subscription(Float64MultiArray, "/relay", publisher.publish, 1)
    node.create_subscription(JointState, "/joint_states", lambda _: None, qos_profile_sensor_data)
    for topic in cameras:
        node.create_subscription(Image, topic, lambda _: None, 1)
    announce(0)
    rclpy.spin(node)


def robot(*cameras: str) -> None:
    """Joints at a UR's 500 Hz, and 640 × 480 frames at 30 Hz. Neither keeps step with the ticks."""
    node = start("robot")

    def stream(topic: str, message: JointState | Image, hz: float) -> None:
        publisher = node.create_publisher(type(message), topic, 1)
        node.create_timer(1.003 / hz, lambda: publisher.publish(message))

    stream("/joint_states", JointState(name=_UR5.column_names, position=[0.0] * 7), 500)
    frame = Image(height=480, width=640, step=640 * 3, encoding="rgb8")
    frame.data.frombytes(bytes(480 * 640 * 3))
    for topic in cameras:
        stream(topic, frame, 30)
    announce(0)
    rclpy.spin(node)


if __name__ == "__main__":
    {role.__name__: role for role in (sidecar, source, relay, robot)}[sys.argv[1]](*sys.argv[2:])
