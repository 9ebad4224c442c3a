"""The ROS 2 node beside a bare `rclpy` relay."""

import json
import subprocess
from collections.abc import Iterator
from pathlib import Path

from benchmarks.overhead.bench import Bench
from benchmarks.overhead.table import Row

_ROOT = Path(__file__).parents[2]


def command(bench: Bench) -> Iterator[Row]:
    """All of it runs in a network of its own, and with a Python that has ROS."""
    inside = ["python", "-m", "benchmarks.overhead.processes.ros2_listener", bench.folder]
    line = [_ROOT / "scripts" / "with-ros2", *inside, *["--quick"] * bench.quick]
    output = subprocess.run(line, cwd=_ROOT, stdout=subprocess.PIPE, text=True, check=True).stdout
    return (Row(*json.loads(row)) for row in output.splitlines())
