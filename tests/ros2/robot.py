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
from controller_manager_msgs.srv import ControllerState, ListControllers
from geometry_msgs.msg import Twist, TwistStamped
from rcl_interfaces.srv import SetParameters
from rclpy.action import ActionServer
from rclpy.executors import SingleThreadedExecutor
from rclpy.parameter import Parameter
from rclpy.qos import DurabilityPolicy, QoSProfile, qos_profile_sensor_data
from sensor_msgs.msg import CompressedImage, Image, JointState
from std_msgs.msg import Float64, Float64MultiArray, String
from std_srvs.srv import Trigger
from trajectory_msgs.msg import JointTrajectory

from freespeed.motion.profile_files import load_profile
from tests.ros2.common import PACKAGES
from tests.support import FREESPEED, eventually

JOINTS = load_profile("ur5").column_names[:6]
HOME = dict(zip(JOINTS, [0.0, -1.5, 1.2, -0.9, 0.6, 2.0], strict=True))
HZ, LAG = 50, 0.15


class Robot:
    """As on a real UR, the JointState is in another order than the profile, and the gripper has a
    message of its own."""

    def __init__(self):
        self._context = rclpy.Context()
        self._context.init(args=[])
        self._executor = SingleThreadedExecutor(context=self._context)
        self._nodes, self._streams, self._closed = [], [], threading.Event()
        self.node = self.add_node("robot")
        self.joints, self.gripper, self.each_tick = sorted(JOINTS), "gripper", []
        self.positions, self.targets, self.speeds = dict(HOME), {}, {}
        self.spoil = lambda message: message
        """Changes each JointState; None is not published."""
        self.status = {}
        self._states = []
        self.report_on("/joint_states", "/joint_states")
        self.watch("/freespeed/status")
        self.node.create_timer(1 / HZ, self._tick)
        self._pool = ThreadPoolExecutor(1)
        self._spinning = self._pool.submit(self._spin)

    def report_on(self, *topics):
        """The arm's topic, and the gripper's."""
        self._states = [self.node.create_publisher(JointState, topic, 10) for topic in topics]

    def stamped(self, message):
        message.header.stamp = self.node.get_clock().now().to_msg()
        return message

    def halt(self):
        self.targets.update({name: self.positions[name] for name in self.joints})

    def watch(self, topic):
        def note(message):
            self.status = json.loads(message.data)

        self.node.create_subscription(String, topic, note, 1)

    def holds_for(self, words):
        """Waits until the node gives that cause."""
        return eventually(lambda: words in self.status.get("node_hold", ""))

    def stands_for(self, words):
        return eventually(lambda: words in self.status.get("cause", ""))

    def reports(self, **fields):
        return eventually(lambda: fields.items() <= self.status.items())

    def forward(self, name, joints, interface="position", topic=None):
        """Like ros2_control's: a node with parameters. Returns the list of all that it got."""
        controller, got = self.add_node(name, joints=joints, interface_name=interface), []

        def take(message):
            got.append(dict(zip(joints, message.data, strict=True)))
            if interface == "position":
                self.targets.update(got[-1])
            else:
                self.speeds.update(got[-1])

        controller.create_subscription(Float64MultiArray, topic or "~/commands", take, 100)
        return got

    def manager(self, states, name="controller_manager"):
        """Lists `states`, as they are at each call."""

        def answer(request, response):
            response.controller = [
                ControllerState(name=n, description=s) for n, s in states.items()
            ]
            return response

        self.node.create_service(ListControllers, f"/{name}/list_controllers", answer)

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

    def add_node(self, name, **parameters):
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
        for act in self.each_tick:
            act()
        for publisher, names in zip(self._states, (self.joints, [self.gripper]), strict=True):
            message = JointState(name=names, position=[self.positions[name] for name in names])
            if message := self.spoil(self.stamped(message)):
                publisher.publish(message)
        for stream in self._streams:
            if message := stream.message:
                stream.publisher.publish(message)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._closed.set()
        self._pool.shutdown()
        for node in self._nodes:
            for server in list(node.waitables):  # Or it would linger into the next test.
                if isinstance(server, ActionServer):
                    server.destroy()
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
        env = {**os.environ, "PYTHONPATH": str(PACKAGES), **(env or {})}
        self.process = subprocess.Popen(command, stdout=descriptor, stderr=descriptor, env=env)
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


def driver(folder, address, *ros_arguments, env=None, usual=None, **parameters):
    """In the names of `parameters`, `__` is a dot."""
    given = {**(usual or {"joint_state_timeout": 0.5, "hz": 50}), **parameters}
    settings = [f"-p {name.replace('__', '.')}:={json.dumps(v)}" for name, v in given.items()]
    words = [word for setting in settings for word in setting.split(" ", 1)]
    command = [*FREESPEED, "ros2", "--ros-args", *ros_arguments, *words, "--", "--address", address]
    return Process(folder, command, env)


def speeds(message):
    """The six numbers of a twist."""
    twist = getattr(message, "twist", message)
    return np.array([[v.x, v.y, v.z] for v in (twist.linear, twist.angular)]).ravel()
