"""The processes of freespeed.launch.xml, which declares the arguments.

The node starts only once this launch's own sidecar has the address, so that it never joins another
one. When either process ends, so does the launch.
"""

from launch import LaunchDescription
from launch.actions import ExecuteProcess, RegisterEventHandler, Shutdown
from launch.event_handlers import OnProcessIO
from launch.substitutions import LaunchConfiguration


def _process(name, *words):
    def end(event, context):
        if context.is_shutdown:
            return None
        if event.returncode:  # Only an exception makes `ros2 launch` itself fail.
            raise RuntimeError(f"the {name} ended with code {event.returncode}: see its last lines")
        return Shutdown(reason=f"the {name} ended")

    return ExecuteProcess(name=name, cmd=["freespeed", *words], output="screen", on_exit=end)


def _option(flag, argument=None):
    return [f"--{flag}", LaunchConfiguration(argument or flag)]


def generate_launch_description():
    """What `launch` calls."""
    sidecar = _process(
        "sidecar",
        *("serve", *_option("profile"), *_option("policy"), *_option("rate")),
        *(*_option("listen", "address"), "--log-level", "info"),
    )
    node = _process(
        "node", "ros2", *_option("address"), "--ros-args", *_option("params-file", "params")
    )
    waiting = [node]

    def start_node(output):
        if waiting and b'"event": "serving"' in output.text:
            return waiting.pop()
        return None

    when_serving = OnProcessIO(target_action=sidecar, on_stderr=start_node)
    return LaunchDescription([RegisterEventHandler(when_serving), sidecar])
