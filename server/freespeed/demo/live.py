"""The simulated robot in real time, episode after episode."""

import threading
from collections.abc import Iterator
from itertools import count
from typing import Any

from freespeed.demo.roles import OWN_HOLDS, drive, serving
from freespeed.errors import FreeSpeedError
from freespeed.evaluation.task import EMBEDDED_PROFILE, MAX_STEPS
from freespeed.motion.profile import Profile
from freespeed.motion.profile_files import load_profile, validate_profile
from freespeed.sim.env import StackEnv
from freespeed.sim.policy import StackPolicy
from freespeed.sim.task import CONTROL_HZ, SUCCESS_STEPS
from freespeed_client import (
    DeadlineError,
    DriverClient,
    OperatorClient,
    PolicyClient,
    UnavailableError,
)

_RETRY_SECONDS = 0.2


def play(address: str, seed: int, stop: threading.Event, **way_in: Any) -> Iterator[str]:
    """Be the robot and the policy of the sidecar at `address` until `stop`. Yields the news."""
    env, policy = StackEnv(), StackPolicy()
    with OperatorClient(address, **way_in) as viewer:
        status = viewer.status()
    theirs = validate_profile(status.profile_fields, status.profile)
    if _meaning(theirs) != _meaning(load_profile(EMBEDDED_PROFILE)):
        raise FreeSpeedError(
            f"the sidecar at {address} serves the profile {status.profile}, which is not for the "
            "simulated robot: serve libero-wide"
        )
    # The driver goes first: if a robot is there already, the policy never reaches it.
    with (
        DriverClient(address, hz=CONTROL_HZ, **way_in) as driver,
        serving(policy, PolicyClient(address, **way_in), stop.set),
    ):
        yield "The simulated robot is connected."
        outcome = None
        for scene in count(seed):
            policy.reset(scene)
            episode = _begin(driver, outcome, stop)
            if not (ending := episode and _episode(env, driver, episode, scene, stop)):
                return
            outcome, news = ending
            yield f"seed {scene}: {news}"


def _episode(
    env: StackEnv, driver: DriverClient, episode: int, seed: int, stop: threading.Event
) -> tuple[str | None, str] | None:
    """The outcome, if it has one, and the news of it. None if the episode was stopped."""
    moved, covered = 0, 0.0
    for command, success in drive(env, driver, seed):
        if stop.is_set():
            break
        # The client's own holds repeat the last episode's number.
        if command.episode != episode and command.hold_reason not in OWN_HOLDS:
            return None, "cut short by a reset or a new sidecar"
        # The budget is in source steps, so neither a pause nor a low rate uses it up.
        moved, covered = moved + (not command.hold), covered + command.stride
        if success or covered >= MAX_STEPS:
            end, steps = ("stacked", moved - SUCCESS_STEPS) if success else ("failed", moved)
            news = f"{end} after {steps / CONTROL_HZ:.1f} s of motion, now at {command.rate:g}×"
            return "success" if success else "failure", news
    return None


def _begin(driver: DriverClient, outcome: str | None, stop: threading.Event) -> int | None:
    """Report the `outcome` of the last episode, and return the number of the next."""
    while not stop.is_set():
        try:
            return driver.reset(outcome)
        except (UnavailableError, DeadlineError):
            stop.wait(_RETRY_SECONDS)
    return None


def _meaning(profile: Profile) -> object:
    """What the columns mean, whatever their limits."""
    groups = {(g.columns, g.kind, g.mode, g.form, g.frame, g.unit) for g in profile.groups}
    return profile.hz, groups
