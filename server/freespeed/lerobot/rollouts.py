"""Keeps `lerobot-rollout` from moving a paused arm by itself, or letting it fall."""

import threading
from collections.abc import Callable
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

from freespeed.errors import FreeSpeedError
from freespeed.service.logs import log

_POLL_SECONDS = 0.05


def obey_pauses(strategy: Any, paused: Callable[[], bool], ending: threading.Event) -> None:
    """Have the class `strategy` wait out a pause before it takes the arm home or disconnects.

    Once `ending` is set, as by Ctrl-C, it waits no longer and leaves the arm where it is.
    """
    go_home, tear_down = strategy.return_to_initial_position, strategy._teardown_hardware

    def wait() -> bool:
        if paused() and not ending.is_set():
            log.warning("the arm stays during the pause: `freespeed resume` goes on, Ctrl-C ends")
        while paused():
            if ending.wait(_POLL_SECONDS):
                return False
        return True

    def home(hw: Any, *given: Any, **named: Any) -> bool:
        robot, stopped = hw.robot_wrapper, threading.Event()

        def send(action: Any) -> Any:
            if paused():
                stopped.set()
                raise FreeSpeedError("the dial is paused")
            return robot.send_action(action)

        guarded = SimpleNamespace(
            hardware_failure=robot.hardware_failure,
            get_observation=robot.get_observation,
            send_action=send,
        )
        if not wait():
            return False
        arrived = go_home(replace(hw, robot_wrapper=guarded), *given, **named)
        return home(hw, *given, **named) if stopped.is_set() else bool(arrived)

    def end(self: Any, hw: Any, *given: Any, **named: Any) -> None:
        robot = hw.robot_wrapper.inner
        let_go = robot.disconnect

        def disconnect() -> None:
            if not wait():
                _keep_torque(robot)
            let_go()

        robot.disconnect = disconnect
        try:
            tear_down(self, hw, *given, **named)
        finally:
            del robot.disconnect  # Its finalizer calls it again, when nobody can resume any more.

    strategy.return_to_initial_position, strategy._teardown_hardware = staticmethod(home), end


def _keep_torque(robot: Any) -> None:
    for part in (robot, getattr(robot, "left_arm", None), getattr(robot, "right_arm", None)):
        config: Any = getattr(part, "config", None)
        if getattr(config, "disable_torque_on_disconnect", False):
            log.warning("the arm is paused, so its motors keep their torque")
            config.disable_torque_on_disconnect = False
