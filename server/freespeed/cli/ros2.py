"""`freespeed ros2`."""

import importlib
import signal
import sys
from pathlib import Path
from typing import Annotated, Any

from typer.core import TyperCommand

from freespeed.cli.connection import Connection, connecting
from freespeed.cli.loading import for_good
from freespeed.cli.options import setting
from freespeed.cli.signals import stop_on_signal
from freespeed.errors import FreeSpeedError, require
from freespeed.service.access import read_token

_ROS_PACKAGES = (
    "rclpy",
    "geometry_msgs",
    "sensor_msgs",
    "std_msgs",
    "std_srvs",
    "trajectory_msgs",
)


class _WithRosArguments(TyperCommand):
    """Leaves alone all from `--ros-args` to `--`, which rclpy reads."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        own, inside = [], False
        for argument in args:
            if argument == "--ros-args" or (inside and argument == "--"):
                inside = argument != "--"
            elif not inside:
                own.append(argument)
        return super().parse_args(ctx, own)


def _token_option(role: str, use: str) -> Any:
    text = f"Another token, for {use}; or set FREESPEED_{role.upper()}_TOKEN."
    return setting(f"{role}-token-file", "FILE", text)


@connecting
def ros2(
    connection: Connection,
    operator_token_file: Annotated[
        Path | None, _token_option("operator", "the rate topic and the services")
    ] = None,
    limit_token_file: Annotated[Path | None, _token_option("limit", "speed scaling")] = None,
) -> None:
    """Be the driver of a ROS 2 robot, until SIGTERM or Ctrl-C.

    It reads joint_states and cameras, and commands a forward controller, a trajectory controller or
    a twist topic. Parameters and remaps follow --ros-args, as for any node:

    \b
    freespeed ros2 --ros-args --params-file deploy/ros2/ur.yaml -p prompt:="pick up the cube"
    """
    credentials = connection.credentials()
    token = credentials["token"]
    operator = read_token(operator_token_file, "FREESPEED_OPERATOR_TOKEN") or token
    limit = read_token(limit_token_file, "FREESPEED_LIMIT_TOKEN") or token
    with for_good():
        _require_ros()
        from freespeed.ros2.node import Credentials, run_node

    stop = stop_on_signal()
    # A terminal that closes must not leave a twist running.
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) is signal.SIG_DFL:
        signal.signal(signal.SIGHUP, signal.getsignal(signal.SIGTERM))
    roles = Credentials(connection.address, credentials["tls"], token, operator, limit)
    run_node(roles, sys.argv, stop)


ros2.command_class = _WithRosArguments  # type: ignore[attr-defined]


def _require_ros() -> None:
    for module in ("yaml", "PIL"):
        require(module, "ros2")
    try:
        for package in _ROS_PACKAGES:
            importlib.import_module(package)
    except ImportError as error:
        raise FreeSpeedError(
            f"this needs ROS 2 ({str(error).splitlines()[0]}): install ros-$ROS_DISTRO-ros-base, "
            "source /opt/ros/$ROS_DISTRO/setup.bash, and install FreeSpeed with its 'ros2' extra "
            "in an environment from `/usr/bin/python3 -m venv --system-site-packages`"
        ) from None
