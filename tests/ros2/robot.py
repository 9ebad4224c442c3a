"""A ROS robot whose arm lags, with controllers that keep their last command."""

import json
import os
import subprocess
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import rclpy
from geometry_msgs.msg import Twist, TwistStamped
from rcl_interfaces.msg import ParameterDescriptor
from rcl_interfaces.srv import DescribeParameters, SetParameters
from rclpy.executors import SingleThreadedExecutor
from rclpy.parameter import Parameter
from rclpy.qos import DurabilityPolicy, QoSProfile, qos_profile_sensor_data
from sensor_msgs.msg import CompressedImage, Image, JointState
from std_msgs.msg import Float64, Float64MultiArray, String
from std_srvs.srv import Trigger
from trajectory_msgs.msg import JointTrajectory

from freespeed.motion.profile_files import load_profile
from tests.support import FREESPEED, eventually

JOINTS = load_profile("ur5").column_names[:6]
HOME = dict(zip(JOINTS, [0.0, -1.5, 1.2, -0.9, 0.6, 2.0], strict=True))
HZ, LAG = 50, 0.15
LIST_CONTROLLERS = """
from rcl_interfaces.msg import ParameterDescriptor
from rcl_interfaces.srv import DescribeParameters as ListControllers
ListControllers.Response.controller = property(lambda response: response.descriptors)
ParameterDescriptor.state = property(lambda controller: controller.description)
"""


class Robot:
    """As on a real UR, the JointState is in another order than the profile, and the gripper has a
    message of its own."""

    def __init__(self):
        self._context = rclpy.Context()
        self._context.init(args=[])
        self._executor = SingleThreadedExecutor(context=self._context)
        self._nodes, self._streams, self._closed = [], [], threading.Event()
        self.node = self._add_node("robot")
        self.gripper = "gripper"
        self.positions, self.targets, self.speeds = dict(HOME), {}, {}
        self.spoil = lambda message: message
        """Changes each JointState; None is not published."""
        self.status = {}
        self._states = self.node.create_publisher(JointState, "/joint_states", 10)
        self.watch("/freespeed/status")
        self.node.create_timer(1 / HZ, self._tick)
        self._pool = ThreadPoolExecutor(1)
        self._spinning = self._pool.submit(self._spin)

    def watch(self, topic):
        def note(message):
            self.status = json.loads(message.data)

        self.node.create_subscription(String, topic, note, 1)

    def holds_for(self, words):
        """Waits until the node gives that cause."""
        return eventually(lambda: words in self.status.get("node_hold", ""))

    def reports(self, **fields):
        return eventually(lambda: fields.items() <= self.status.items())

    def forward(self, name, joints, interface="position", topic=None):
        """Like ros2_control's: a node with parameters. Returns the list of all that it got."""
        controller, got = self._add_node(name, joints=joints, interface_name=interface), []

        def take(message):
            got.append(dict(zip(joints, message.data, strict=True)))
            if interface == "position":
                self.targets.update(got[-1])
            else:
                self.speeds.update(got[-1])

        controller.create_subscription(Float64MultiArray, topic or "~/commands", take, 100)
        return got

    def manager(self, folder, states):
        """Lists `states`. Returns the environment in which a node has its messages."""

        def answer(request, response):
            response.descriptors = [
                ParameterDescriptor(name=name, description=state) for name, state in states.items()
            ]
            return response

        self.node.create_service(DescribeParameters, "/controller_manager/list_controllers", answer)
        (folder / "controller_manager_msgs").mkdir()
        (folder / "controller_manager_msgs" / "srv.py").write_text(LIST_CONTROLLERS)
        return {"PYTHONPATH": str(folder)}

    def trajectory(self, topic):
        got = []

        def take(message):
            got.append(message)
            self.targets.update(zip(message.joint_names, message.points[-1].positions, strict=True))

        self.node.create_subscription(JointTrajectory, topic, take, 100)
        return got

    def twist(self, topic, stamped=True):
        got = []
        self.node.create_subscription(TwistStamped if stamped else Twist, topic, got.append, 100)
        return got

    def stream(self, topic, message, qos=1):
        """Publishes `.message` on every tick, unless that is None."""
        stream = Stream(self.node.create_publisher(type(message), topic, qos), message)
        self._streams.append(stream)
        return stream

    def camera(self, topic, pixels, encoding="rgb8"):
        height, width, channels = pixels.shape
        image = Image(height=height, width=width, step=width * channels, encoding=encoding)
        image.data.frombytes(pixels.tobytes())
        return self.stream(topic, image)

    def compressed_camera(self, topic, data):
        return self.stream(topic, CompressedImage(format="png", data=data), qos_profile_sensor_data)

    def number(self, topic, value):
        return self.stream(topic, Float64(data=float(value)))

    def latch(self, topic, value):
        qos = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        self.node.create_publisher(Float64, topic, qos).publish(Float64(data=value))

    def dial(self, topic="/freespeed/rate"):
        """A function that publishes one rate."""
        publisher = self.node.create_publisher(Float64, topic, 10)
        eventually(publisher.get_subscription_count)
        return lambda rate: publisher.publish(Float64(data=float(rate)))

    def call(self, service, kind=Trigger, **fields):
        client = self.node.create_client(kind, service)
        assert client.wait_for_service(30)
        answer = client.call_async(kind.Request(**fields))
        eventually(answer.done)
        return answer.result()

    def set_parameter(self, name, value):
        parameters = [Parameter(name, value=value).to_parameter_msg()]
        answer = self.call("/freespeed/set_parameters", SetParameters, parameters=parameters)
        return answer.results[0].successful

    def _add_node(self, name, **parameters):
        node = rclpy.create_node(name, context=self._context)
        node.declare_parameters("", list(parameters.items()))
        self._nodes.append(node)
        self._executor.add_node(node)
        return node

    def _spin(self):
        while not self._closed.is_set():
            self._executor.spin_once()

    def _tick(self):
        self.positions.setdefault(self.gripper, 0.0)
        for name in self.speeds.keys() & self.positions.keys():
            self.targets[name] = (
                self.targets.get(name, self.positions[name]) + self.speeds[name] / HZ
            )
        for name, target in list(self.targets.items()):
            self.positions[name] += (target - self.positions[name]) / (1 + LAG * HZ)
        for names in (sorted(JOINTS), [self.gripper]):
            message = JointState(name=names, position=[self.positions[name] for name in names])
            message.header.stamp = self.node.get_clock().now().to_msg()
            if message := self.spoil(message):
                self._states.publish(message)
        for stream in self._streams:
            if message := stream.message:
                stream.publisher.publish(message)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._closed.set()
        self._pool.shutdown()
        for node in self._nodes:
            node.destroy_node()
        self._context.shutdown()
        self._spinning.result()


class Stream:
    def __init__(self, publisher, message):
        self.publisher, self.message = publisher, message


class Process:
    """A command, with its output in a file."""

    def __init__(self, folder, command, env=None):
        descriptor, name = tempfile.mkstemp(".log", dir=folder)
        self._log = Path(name)
        self.process = subprocess.Popen(
            command, stdout=descriptor, stderr=descriptor, env={**os.environ, **(env or {})}
        )
        os.close(descriptor)

    @property
    def log(self):
        return self._log.read_text()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.process.terminate()
        try:
            self.process.wait(20)
        finally:
            self.process.kill()
            print(self.log)


def driver(folder, address, *ros_arguments, env=None, **parameters):
    """In the names of `parameters`, `__` is a dot."""
    given = {"joint_state_timeout": 0.5, "hz": 50, **parameters}
    settings = [f"-p {name.replace('__', '.')}:={json.dumps(v)}" for name, v in given.items()]
    words = [word for setting in settings for word in setting.split(" ", 1)]
    command = [*FREESPEED, "ros2", "--ros-args", *words, *ros_arguments, "--", "--address", address]
    return Process(folder, command, env)


def speeds(message):
    """The six numbers of a twist."""
    twist = getattr(message, "twist", message)
    return np.array([[v.x, v.y, v.z] for v in (twist.linear, twist.angular)]).ravel()
