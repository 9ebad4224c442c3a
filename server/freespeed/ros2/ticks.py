"""The loop that passes each command on, or holds."""

import threading
import time
from collections.abc import Sequence

from freespeed.ros2.controllers import Controller
from freespeed.ros2.pace import Pace
from freespeed.ros2.routes import Tick
from freespeed.ros2.sensors import Sensors
from freespeed_client import DriverClient

_LAST_ZEROS, _ZERO_SECONDS = 3, 0.02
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
        self._pace, self._episode = Pace(driver.hz), 0
        self._state: list[float] | None = None
        self.hold = "starting"
        """Why the node itself holds the robot; empty while the sidecar decides."""

    def run(self, stop: threading.Event) -> None:
        """However it ends, velocities brake to zero."""
        try:
            # The controllers may have been restarted since an earlier node sent them targets.
            self._driver.hold(targets_dropped=True)
            while not stop.is_set():
                # Every controller is asked, so that each finds out about its own robot.
                faults = {c: why for c in self._controllers if (why := c.problem())}
                if problem := self._sensors.problem() or next(iter(faults.values()), ""):
                    self.hold = problem
                    self._brake(list(faults))
                else:
                    self._pass_on()
        finally:
            try:
                while self._driver.braking:
                    self._brake([])
            finally:
                self._end()

    def _pass_on(self) -> None:
        # What was reported in a hold of our own has not reached the sidecar.
        self._state, observation = self._sensors.read(again=bool(self.hold))
        command = self._driver.step(self._state, observation)
        self.hold = _OWN_HOLDS.get(command.hold_reason, "")
        tick, pace = None, self._pace.share(time.monotonic(), command.hold)
        if command.action is not None:
            tick = Tick(command.action.tolist(), command.hold, self._sensors.measured, pace)
        for controller in self._controllers:
            if command.episode != self._episode:
                controller.forget()
            if self.hold:
                controller.hold(tick)
            else:
                controller.send(tick)
        self._episode = command.episode

    def _brake(self, deaf: Sequence[Controller]) -> None:
        """One tick of the node's own hold. A `deaf` controller has stopped where it is."""
        dropped = any(controller.output.has_targets for controller in deaf)
        action = self._driver.hold(self._state, targets_dropped=dropped)
        tick = None if action is None else Tick(action.tolist(), hold=True)
        for controller in self._controllers:
            if controller in deaf:
                controller.forget()
            controller.hold(None if controller in deaf else tick)
        time.sleep(1 / self._driver.hz)

    def _end(self) -> None:
        for _ in range(_LAST_ZEROS):
            for controller in self._controllers:
                controller.hold(None)
            time.sleep(_ZERO_SECONDS)
        for controller in self._controllers:
            controller.flush()
