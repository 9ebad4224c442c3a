"""Takes the ROS measure, as the arm's controller. Prints each row as JSON."""

import json
import subprocess
import sys
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import rclpy
from rclpy.node import Node
from std_msgs.msg import Float64MultiArray

from benchmarks.overhead.bench import Bench, stop
from benchmarks.overhead.processes.ros2 import CAMERAS, HZ, start
from benchmarks.overhead.table import compare

_REPEATS, _COMMANDS, _WARM_UP = 5, 400, 30


def _node(bench: Bench, cameras: tuple[str, ...]) -> psutil.Process:
    address = bench.helper("ros2", "sidecar").address
    given = [f"hz:={HZ}", "groups.joints.topic:=/arm", "groups.gripper.topic:=/hand"]
    if cameras:
        given.append(f"cameras:=[{', '.join(f'{topic[1:]}={topic}' for topic in cameras)}]")
    arguments = ["--address", address, "--ros-args", *(w for p in given for w in ("-p", p))]
    line = [sys.executable, "-m", "freespeed", "ros2", *arguments]
    process = psutil.Popen(line, stderr=subprocess.DEVNULL)
    bench.stack.callback(stop, process)
    return process


def _relay(bench: Bench, cameras: tuple[str, ...]) -> psutil.Process:
    bench.helper("ros2", "source")
    return bench.helper("ros2", "relay", *cameras).process


def _turn(
    outer: Bench, node: Node, delays: list[float], cameras: tuple[str, ...], ours: bool
) -> tuple[float, float, float]:
    """The median and the p99 of the delay, and the share of a core."""

    def take(count: int) -> None:
        delays.clear()
        give_up = time.monotonic() + 60
        while len(delays) < count:
            assert time.monotonic() < give_up, "the commands stopped"
            rclpy.spin_once(node, timeout_sec=1)

    with ExitStack() as stack:
        bench = Bench(stack, outer.folder, outer.quick)
        bench.helper("ros2", "robot", *cameras)
        process = (_node if ours else _relay)(bench, cameras)
        take(_WARM_UP)
        began, used = time.monotonic(), sum(process.cpu_times()[:2])
        take(bench.count(_COMMANDS))
        share = (sum(process.cpu_times()[:2]) - used) / (time.monotonic() - began)
        return *np.percentile(delays, [50, 99]), share


def _main() -> None:
    node, delays = start("controller"), []
    bench = Bench(ExitStack(), Path(sys.argv[1]), "--quick" in sys.argv)

    def note(message: Float64MultiArray) -> None:
        delays.append(time.monotonic() - message.data[0])

    node.create_subscription(Float64MultiArray, "/arm", note, 1)
    node.create_subscription(Float64MultiArray, "/hand", lambda _: None, 1)
    for cameras, name in (((), "joints only"), (CAMERAS, "two 640 × 480 cameras")):
        sides = (partial(_turn, bench, node, delays, cameras, ours) for ours in (True, False))
        median, worst, share = np.transpose(bench.in_turns(_REPEATS, *sides), (2, 0, 1))
        for row in (
            compare(f"A command through the ROS 2 node, {name}", *median, "µs"),
            compare("The same, p99", *worst, "µs"),
            compare("The same, CPU of one core", *share, "%"),
        ):
            print(json.dumps(row), flush=True)


if __name__ == "__main__":
    _main()
