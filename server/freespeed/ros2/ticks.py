"""The loop that passes each command on, or holds."""

import threading
import time

from freespeed.ros2.controllers import Controller
from freespeed.ros2.sensors import Sensors
from freespeed_client import DriverClient

_LONGEST_WAIT = 0.02
_LAST_ZEROS = 3
"""A controller that listens at best effort may miss one."""
_OWN_HOLDS = {
    "expired": "the sidecar did not answer in time",
    "disconnected": "not connected to the sidecar",
}


class Ticks:
    """The sidecar's clock paces it, and no command waits in line with ROS's callbacks."""

    def __init__(
        self, driver: DriverClient, sensors: Sensors, controllers: list[Controller]
    ) -> None:
        self._driver, self._sensors, self._controllers = driver, sensors, controllers
        self.hold = "starting"
        """Why the node itself holds the robot; empty while the sidecar decides."""

    def run(self, stop: threading.Event) -> None:
        """However it ends, velocities are zero."""
        try:
            while not stop.is_set():
                # Every controller is asked, so that each finds out about its own robot.
                problems = [self._sensors.problem(), *(c.problem() for c in self._controllers)]
                if problem := next(filter(None, problems), ""):
                    self._stop()
                    self._driver.leave()
                    self.hold = problem
                    stop.wait(min(1 / self._driver.hz, _LONGEST_WAIT))
                else:
                    self._pass_on()
        finally:
            for _ in range(_LAST_ZEROS):
                self._stop()
                time.sleep(_LONGEST_WAIT)
            for controller in self._controllers:
                controller.flush()

    def _pass_on(self) -> None:
        command = self._driver.step(*self._sensors.read())
        action = None if command.action is None else command.action.tolist()
        for controller in self._controllers:
            controller.send(action, command.hold)
        self.hold = _OWN_HOLDS.get(command.hold_reason, "")

    def _stop(self) -> None:
        for controller in self._controllers:
            controller.stop()
