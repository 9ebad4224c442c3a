"""The measured state beside the commands: it keeps the robot's figures up to date."""

import math
from itertools import accumulate
from typing import Any

from msgspec.structs import replace
from numpy.typing import ArrayLike

from freespeed.engine.arm_watch import ArmWatch
from freespeed.engine.finger_watch import FingerWatch
from freespeed.engine.learnt import Learnt, ResponseUse
from freespeed.engine.marks import Mark
from freespeed.engine.sent import Sent
from freespeed.motion.checks import check_state
from freespeed.motion.fitting import FEWEST_MOVES, WINDOW_SECONDS
from freespeed.motion.profile import Group
from freespeed.motion.profile_fields import MAX_MODELLED
from freespeed.motion.rates import MAX_RATE
from freespeed.motion.refusal import RefusalError
from freespeed.motion.robot import Robot
from freespeed.motion.space import Row, Space

_TOUCH = 0.8
"""In top steps. An arm that strays that far from its model has a third of its speed-up left."""
_RECOVERY = 4.0
"""By how much the highest stride rises in a second, once the arm follows again."""
_LONGEST_GAP = 1.0
"""Seconds between two states of one window."""


class Learner:
    """Without a measured state it learns nothing, and the profile is all that is known."""

    def __init__(self, space: Space) -> None:
        self._space, self.profile = space, space.profile
        """With what has been learnt, wherever it states nothing itself."""
        profile, stated = space.profile, Robot(space.profile, lags=True)
        free = [g for g in profile.groups if g.takes_response and g not in profile.modelled]
        groups = [*profile.modelled, *(g for g in free if profile.learns and g.lag is None)]
        sizes = accumulate(len(group.step_columns) for group in groups)
        self._arms = [
            ArmWatch(space, group, stated)
            for group, size in zip(groups, sizes, strict=True)
            if size <= MAX_MODELLED
        ]
        self._fingers = [
            FingerWatch(group, column, space.grippers[column])
            for group in profile.groups
            if group.kind == "gripper"
            for column in group.columns
        ]
        self._watches: list[ArmWatch | FingerWatch] = [*self._arms, *self._fingers]
        self._of_arms = [column for arm in self._arms for column in arm.group.columns]
        self._read = self._of_arms + [finger.column for finger in self._fingers]
        self.use = ResponseUse.NONE
        self.fallbacks = 0
        """How often a response has stopped predicting."""
        self.forget()
        self._conclude()

    @property
    def learnt(self) -> Learnt:
        """All that outlasts a reset."""
        return tuple(watch.evidence for watch in self._watches)

    def recall(self, learnt: Learnt) -> None:
        """Go on from what another has learnt. If any of it cannot be right, all is refused."""
        by_name = {evidence.group: evidence for evidence in learnt}
        for watch in self._watches:
            if (evidence := by_name.get(watch.evidence.group)) is not None:
                has_speeds = watch.group.kind in ("position", "joints")
                evidence.check(len(watch.group.columns) if has_speeds else 0)
        for watch in self._watches:
            watch.recall(by_name.get(watch.evidence.group, watch.evidence))
        self._conclude()

    def forget(self) -> None:
        """The robot may have been moved since the last state."""
        self._counts: list[int] = []
        self._states: list[Row] = []
        self._ceiling = self.contact = MAX_RATE
        """The highest stride for an arm that strays from its model as this one does."""
        for watch in self._watches:
            watch.forget()

    def note(self, sent: Sent, executed: Mark, given: ArrayLike) -> None:
        """The robot is at the state `given`, after the commands up to `executed`."""
        counts, count = self._counts, executed.ticks
        if not self._read or (counts and count - counts[-1] < sent.spacing):
            return
        state, fingers = self._readable(given, self._read), self._fingers
        if state is None:  # Fingers that nothing measures may be NaN.
            state, fingers = self._readable(given, self._of_arms), []
        if state is None:
            return
        if counts and (count - counts[-1]) * sent.tick > _LONGEST_GAP:
            self.forget()
        self._feel(sent, count, state)
        self._counts.append(count)
        self._states.append(state)
        counts, learnt = self._counts, False
        for finger in fingers:
            command = executed.action[finger.column] if executed.action else None
            learnt |= finger.note(count * sent.tick, command, state[finger.column])
        if len(counts) > FEWEST_MOVES and (count - counts[0]) * sent.tick >= WINDOW_SECONDS - 1e-9:
            for arm in self._arms:
                arm.window(sent, counts, self._states)
            self._counts, self._states, learnt = [count], [state], True
        if learnt:
            self._conclude()

    @property
    def touching(self) -> bool:
        """Whether something holds the arm back from its model."""
        return self.contact < (1 + MAX_RATE) / 2

    def would_close(self, action: Row) -> bool:
        """Whether `action` closes fingers that were last measured open."""
        return any(finger.closes(action[finger.column]) for finger in self._fingers)

    def _readable(self, given: ArrayLike, columns: list[int]) -> Row | None:
        try:
            return check_state(self._space, given, columns)
        except RefusalError:
            return None

    def _feel(self, sent: Sent, count: int, state: Row) -> None:
        strayed = max([arm.strays(sent, count, state) for arm in self._arms], default=0.0)
        seconds = (count - self._counts[-1]) * sent.tick if self._counts else 0.0
        allowed = 1 + (MAX_RATE - 1) * math.exp(-((strayed / _TOUCH) ** 2))
        self._ceiling = min(allowed, self._ceiling + _RECOVERY * seconds)
        self.contact = round(2 * self._ceiling) / 2  # Each change has the path planned again.

    def _conclude(self) -> None:
        uses, before = {arm.use for arm in self._arms}, self.use
        stated = {arm.use for arm in self._arms if arm.group in self._space.profile.modelled}
        order = (ResponseUse.AGREES, ResponseUse.UNCHECKED, ResponseUse.DISAGREES)
        self.use = next((use for use in order if use in uses), ResponseUse.NONE)
        if ResponseUse.DISAGREES in stated:
            self.use = ResponseUse.DISAGREES
        self.fallbacks += before is not self.use is ResponseUse.DISAGREES
        profile = self._space.profile
        if (groups := tuple(map(self._with_figures, profile.groups))) != self.profile.groups:
            self.profile = replace(profile, groups=groups)

    def _with_figures(self, group: Group) -> Group:
        figures: dict[str, Any] = {}
        for arm in (arm for arm in self._arms if arm.group is group):
            if (
                arm.fit
                and arm.use is ResponseUse.AGREES
                and group not in self._space.profile.modelled
            ):
                figures = {"lag": round(arm.fit.lag, 2), "delay": round(arm.fit.delay, 2)}
            if self._space.profile.learns and any(arm.top_speeds):
                figures["top_speed"] = arm.top_speeds
        times = [finger.travel_time for finger in self._fingers if finger.group is group]
        if times and all(times) and self._space.profile.learns:
            figures = {"travel_time": max(times)}
        unstated = {name: x for name, x in figures.items() if getattr(group, name) is None}
        return replace(group, **unstated) if unstated else group
