"""One dial for a batch of robots, each of which must be given an action on every step."""

import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from freespeed.errors import FreeSpeedError
from freespeed.motion.checks import check_state
from freespeed.motion.profile import Profile
from freespeed.motion.rates import MIN_RATE
from freespeed.motion.refusal import Reason, RefusalError
from freespeed.motion.space import Array, Row, Space
from freespeed.retimer import Retimer
from freespeed.service.holds import Holds
from freespeed.service.logs import log
from freespeed_client import Command

MAX_REFUSALS = 10
"""If so many chunks are refused before one has run, the profile is not the policy's."""
_POLL_SECONDS = 0.02


class Robot:
    """One Retimer's commands, with a hold made up wherever it would send nothing."""

    def __init__(self, retimer: Retimer, simulated: bool) -> None:
        self.retimer, self._space = retimer, Space(retimer.profile)
        self._simulated, self.position, self.held = simulated, 0.0, False
        self.finished = False
        """Whether its episode has ended, while those of the rest of the batch go on."""
        self.refused = Counter[str]()
        """Its refused chunks, by reason."""
        self._last: Row | None = None
        self._holds: Holds | None = None
        self._refusals, self._has_moved = 0, False

    def reset(self, outcome: str | None = None) -> None:
        """A new episode, before which anyone may have moved the arm and the gripper."""
        self.retimer.reset(outcome, at_rest=self._simulated)
        self.position, self._last, self._holds, self.finished = 0.0, None, None, False

    def step(self, observation: object, state: Array | None) -> Row:
        """The next action."""
        if self.finished and self._last:
            return self._space.hold(self._last)
        space, command = self._space, self._command(observation, state)
        if command.action is not None:
            action: Row = command.action.tolist()
            self._last, self._holds = action, None
            return action
        if space.targets and state is not None:
            now, measured = time.monotonic(), check_state(space, state)
            self._holds = self._holds or Holds(space, now, self._last or state.tolist(), measured)
            self._holds.follow(now, measured)
            return self._holds.action
        self._last = self._last or self._first_row(observation, state)
        return space.hold(self._last)

    def _first_row(self, observation: object, state: Array | None) -> Row:
        """Only a chunk tells a gripper's value. Its observation grows old, so it lends no more."""
        if len(self._space.still) == self._space.width:
            return self._space.neutral
        while (action := self._command(observation, state).action) is None:
            time.sleep(1 / self.retimer.hz)
        self.retimer.reset()
        self.position, self.held = 0.0, True
        row: Row = action.tolist()
        return row

    def _command(self, observation: object, state: Array | None) -> Command:
        """A policy that strays is held and asked again: an error would end the whole run."""
        try:
            command = self.retimer.step(observation, state)
        except RefusalError as refusal:
            self._refusals += 1
            self.refused[refusal.reason.value] += 1
            hopeless = self._refusals >= MAX_REFUSALS and not self._has_moved
            if hopeless or refusal.reason not in (Reason.JUMP, Reason.OUT_OF_BOUNDS):
                raise
            if self._refusals == 1:
                log.warning("chunk refused; holding", cause=refusal.message)
            command = self.retimer.step(observation, state)
        self.position, self.held = command.source_position, command.hold
        if not command.hold:
            self._refusals, self._has_moved = 0, True
        return command


class Dial:
    """The first robot has the operator's port, and the others follow its rate.

    `predict` gives a chunk for each robot, and runs at most once a step. With `simulated`, a step
    waits out a pause, which would otherwise use up the episode.
    """

    def __init__(
        self,
        predict: Callable[[Any], Array],
        profile: Profile,
        *,
        simulated: bool = False,
        overlap: bool = False,
        rate: float = 1.0,
        rule: str = "guarded",
        **options: Any,
    ) -> None:
        self._predict, self._simulated, self._overlap = predict, simulated, overlap
        self._steps, self._rates = 0, Counter[float]()
        self._predicted: tuple[int, Array] | None = None
        self.retimer = Retimer(
            partial(self._chunk, 0), profile, rate, rule, overlap=overlap, **options
        )
        self._follower = partial(Retimer, profile=profile, rule=rule, episodes=self.retimer.log)
        self._robots = [Robot(self.retimer, simulated)]

    def robots(self, count: int) -> list[Robot]:
        """The first so many."""
        if count > 1 and self._overlap:
            raise FreeSpeedError(f"--policy.overlap is for one real robot, not a batch of {count}")
        while len(self._robots) < count:
            retimer = self._follower(partial(self._chunk, len(self._robots)))
            self._robots.append(Robot(retimer, self._simulated))
        return self._robots[:count]

    def step(self, observation: object, states: Array | None, count: int = 1) -> Array:
        """An action for each of `count` robots, of which `observation` shows all."""
        robots = self.robots(count)
        if self._simulated:
            while not (rate := self.retimer.status().allowed_rate):
                time.sleep(_POLL_SECONDS)
            self._rates[rate] += 1
        if count > 1:
            self._pass_on_rate(robots[1:])
        self._steps += 1
        seen = (self._steps, observation)
        return np.array(
            [
                robot.step(seen, None if states is None else states[i])
                for i, robot in enumerate(robots)
            ]
        )

    def paused(self) -> bool:
        """Whether a pause or a limit of 0 stops the robots."""
        return not self.retimer.status().allowed_rate

    def report(self) -> dict[str, Any]:
        """What a simulation ran at. `rate` is None if that changed on the way."""
        status = self.retimer.status()
        return {
            "rate": next(iter(self._rates)) if len(self._rates) == 1 else None,
            "steps_at_rate": {f"{rate:g}": steps for rate, steps in self._rates.items()},
            "rule": status.rule,
            "profile": status.profile,
            "refused_chunks": dict(sum((robot.refused for robot in self._robots), Counter[str]())),
        }

    def reset(self) -> None:
        """A new episode for all."""
        for robot in self._robots:
            robot.reset()

    def drop_chunks(self) -> None:
        """Plan anew, and go on from the last actions."""
        for robot in self._robots:
            robot.retimer.reset()
            robot.position, robot.held = 0.0, True

    def _pass_on_rate(self, robots: list[Robot]) -> None:
        rate = self.retimer.status().allowed_rate
        for robot in robots:
            robot.retimer.set_rate(rate and max(MIN_RATE, rate))
            if rate:
                robot.retimer.resume()

    def _chunk(self, index: int, seen: tuple[int, object]) -> Array:
        step, observation = seen
        if self._predicted is None or self._predicted[0] != step:
            self._predicted = (step, self._predict(observation))
        chunk: Array = self._predicted[1][index]
        return chunk
