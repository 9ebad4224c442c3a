"""The measured state. It never steers: it says when the cursor must wait, and where to set out."""

from collections.abc import Sequence

import numpy as np

from freespeed.engine.block import Block
from freespeed.engine.checkpoint import Released
from freespeed.engine.driver import Driver
from freespeed.engine.state import Hold
from freespeed.motion.chunk import Chunk, Rows
from freespeed.motion.space import Array, Row, Space

BLOCKED_SECONDS = 0.5
"""An arm that the cursor waits for is blocked after this long without progress."""
SETTLING_SECONDS = 0.5
"""For this long after its targets stop, an arm's lag and sag may still add up differently."""
# Shares of max_jump.
_PROGRESS = 0.05
_MOVED = 0.25
_MOVED_ONCE_SETTLED = 0.1
_BEHIND = 0.9
_SHOWS = 0.1
"""Targets that go this far between two states show whether the arm follows."""
_STANDS = 0.1
"""An arm that goes less than this share of their way does not."""


def leads(space: Space, state: Sequence[float], targets: Sequence[float]) -> Array:
    """How far `targets` are from the arm, as shares of each limit in max_jump."""
    return space.max_jump.each(space.gap(state, targets))


class Resting:
    """Targets that no longer move, and whether the arm is still with them.

    An arm that lags comes nearer, and one that sags keeps its distance. One that goes further
    away has been moved.
    """

    def __init__(self, space: Space, now: float, actions: list[Row], allowed: Array) -> None:
        """Any of `actions` may be the last that the robot got, with leads up to `allowed`."""
        self._space, self._since, self._actions, self._allowed = space, now, actions, allowed

    @classmethod
    def at(cls, space: Space, now: float, actions: list[Row], lead: Array) -> "Resting":
        """Those that have that `lead` as they stop."""
        return cls(space, now, actions, lead + _MOVED)

    @classmethod
    def restored(cls, space: Space, released: Released) -> "Resting":
        """The one that gave `released`."""
        actions = np.reshape(released.actions, (-1, space.width)).tolist()
        return cls(space, released.time, actions, np.array(released.leads))

    @property
    def released(self) -> Released:
        """All that it knows."""
        actions = tuple(value for action in self._actions for value in action)
        return Released(actions, tuple(self._allowed.tolist()), self._since)

    def targets(self, now: float, state: Row, settled_margin: float = _MOVED) -> Row | None:
        """The targets; None if the arm, which is at `state`, has been moved from them."""
        if len(self._actions) > 1:
            self._actions = [min(self._actions, key=lambda a: leads(self._space, state, a).sum())]
        found = leads(self._space, state, self._actions[0])
        if (found > self._allowed).any():
            return None
        if now - self._since > SETTLING_SECONDS:
            self._allowed = np.minimum(self._allowed, found + settled_margin)
        return self._actions[0]

    def drop(self) -> None:
        """The controller has dropped them, so an arm counts as moved wherever it is."""
        hands = {group.name for group in self._space.profile.groups if group.kind == "hand"}
        kept = [name in hands for name, _, _ in self._space.max_jump.constraints]
        self._allowed = np.where(kept, self._allowed, -1.0)

    def gripping(self, state: Row) -> Row:
        """`state`, with the targets of each hand that was not itself moved.

        An object holds the fingers back, and would fall if they were sent to where they are.
        """
        space, action = self._space, self._actions[0]
        over = zip(
            space.max_jump.constraints, leads(space, state, action) > self._allowed, strict=True
        )
        moved = {name for (name, _, _), is_over in over if is_over}
        hands = [g for g in space.profile.groups if g.kind == "hand" and g.name not in moved]
        kept = {column for hand in hands for column in hand.columns}
        return [action[column] if column in kept else value for column, value in enumerate(state)]


class Supervisor:
    """Keeps the targets within max_jump of the arm. Times are on the driver's clock."""

    def __init__(self, space: Space) -> None:
        self._space = space
        self.resting: Resting | None = None
        """The targets that were let go, until the arm is moved or motion goes on."""
        self._seen: tuple[Row, Row | None] = (space.neutral, space.neutral)
        """The last measured state, which outlasts an interruption; and the targets at that time,
        if the next state is not to be expected soon."""
        self.forget()

    def forget(self) -> None:
        """The arm may be anywhere, and must be measured again."""
        self.state: Row | None = None
        self.setting_out: Row | None = None
        """Where targets start from, once they have been let go."""
        self._measured_at = self._executed = 0.0
        self._streams = self._behind = self._stuck = self._follows = False
        self._targets: Row | None = None
        """Those at the last measurement."""
        self.block: Block | None = None
        self._progress: tuple[float, Row] | None = None

    def measure(
        self, now: float, state: Row, last: Row | None, executed: float, driver: Driver
    ) -> bool:
        """The arm is at `state` after that many source steps, and `last` is the last command.

        Returns whether it was moved away from the targets that were let go.
        """
        if self.state and executed != self._executed and driver.batch == 1:
            self._streams |= now - self._measured_at <= driver.expiry
        stands = driver.batch > 1 and self._stands(state, last)
        self._stuck |= stands and now - self._measured_at >= BLOCKED_SECONDS
        self.state = state
        self._measured_at, self._executed = now, executed
        resting = None if last else self.resting
        targets = resting.targets(now, state, _MOVED_ONCE_SETTLED) if resting else None
        self.resting, self.setting_out = resting if targets else None, targets or state
        if resting and not targets and (gripping := resting.gripping(state)) != state:
            lead = leads(self._space, state, gripping)
            self.resting = Resting.at(self._space, now, [gripping], lead)
            self.setting_out = gripping
        last = self._targets = last or self.setting_out
        self._behind = not self._streams and (stands or self._lead(last) >= _BEHIND)
        self._seen = (state, None if self._streams or driver.batch > 1 else last)
        return resting is not None and targets is None

    def comes_back(self, now: float, last: Row) -> bool:
        """Just after a measurement: whether the targets begin to come back to a blocked arm."""
        space, state, block = self._space, self.state, self.block
        assert state is not None
        if stuck := self._stuck and self._lead(last) >= _BEHIND:
            sizes = zip(space.max_jump.constraints, self._leads(last), strict=True)
            behind = {name for (name, _, _), size in sizes if size >= _BEHIND}
            # Fingers that an object holds back are gripping it.
            arms = {g.arm for g in space.profile.groups if g.name in behind and g.kind != "hand"}
            if arms and not (block and arms <= block.arms):
                block = self.block = Block(space, arms | (block.arms if block else set()), state)
            stuck = bool(arms)
        if not block:
            return False
        begins = block.measure(now, state, last, stuck)
        # With few states there is no gathering lead by degrees.
        if block.share >= 1 or not (self._streams or block.holds):
            self.block = None
        return begins

    def release(
        self, now: float, actions: list[Row], position: float, stop: Row | None = None
    ) -> None:
        """The targets are let go at `position`, and one of `actions` was the last.

        Those that have yet to brake come to rest at `stop`.
        """
        lead = self._known_lead(actions[-1])
        if position != self._executed:  # The arm has had time to come nearer.
            lead = np.minimum(1.0, lead)
        if stop:
            actions, lead = [stop], lead + leads(self._space, actions[-1], stop)
        self.resting = Resting.at(self._space, now, actions, lead)

    def displaced(self, state: Row, last: Row) -> bool:
        """Whether an arm that nobody watched has left `last`, by more than a blocked one does."""
        allowed = np.maximum(1.0, self._known_lead(last) + _MOVED)
        return bool((leads(self._space, state, last) > allowed).any())

    def current(self, position: float) -> Row | None:
        """The state, unless the driver seldom sends one and the commands have moved on since."""
        return self.state if self._watches or position == self._executed else None

    def is_behind(self, last: Row | None) -> bool:
        """Whether the arm is so far from `last` that the cursor has to mind it."""
        return last is not None and self._watches and self._lead(last) >= _BEHIND

    def rows_in_reach(self, chunk: Chunk) -> int:
        """How many rows may pass before the next state: those within max_jump, until the arm has
        been seen to follow."""
        space, state, count = self._space, self.state, len(chunk.rows)
        if state is None or self._follows:
            return count
        way = space.steps(Rows(space, chunk, state).take(0, count, state), state).cumsum(0)
        return int(np.append(space.max_jump.sizes(way) > 1, True).argmax())

    def share(self, last: Row, action: Row) -> float:
        """How much of the way from `last` to `action` the arm leaves room for.

        Motion that adds to no lead beyond max_jump is free, so a retreat always runs.
        """
        if not (self.state and self._watches and self._lead(action) > 1):
            return 1.0
        before, after = self._leads(last), self._leads(action)
        over = after > np.maximum(1.0, before) + 1e-9
        room = np.maximum(0.0, 1 - before[over]) / (after - before)[over]
        return float(room.min(initial=1.0))

    def judge(self, now: float, last: Row | None, held_back: bool, driver: Driver) -> Hold | None:
        """What is wrong with the arm after a tick, in which the cursor may have been `held_back`.

        Progress is judged by the `last` command, in which the state's noise cannot add up.
        """
        block, self._stuck = self.block, False
        if not last or not (held_back or self.is_behind(last)):
            self._progress = None
            return Hold.BLOCKED if block and block.holds else None
        enough = _PROGRESS * (block.share if block else 1.0)
        if not self._progress or leads(self._space, self._progress[1], last).max() > enough:
            self._progress = (now, last)
        if self._streams and now - self._measured_at > driver.expiry:
            return Hold.NO_STATE
        self._stuck = now - self._progress[0] >= BLOCKED_SECONDS
        if self._stuck or (block and block.holds):
            return Hold.BLOCKED
        return Hold.FOLLOWING if held_back else None

    def _stands(self, state: Row, last: Row | None) -> bool:
        """Whether the arm, now at `state`, has stood still while a batch moved its targets."""
        if not (self.state and self._targets and last):
            return False
        sent, went = leads(self._space, self._targets, last), leads(self._space, self.state, state)
        if not (shows := sent > _SHOWS).any():
            return False
        self._follows = bool((went > _STANDS * sent)[shows].all())
        return not self._follows

    def _known_lead(self, last: Row) -> Array:
        state, then = self._seen
        return leads(self._space, state, then or last)

    def _leads(self, last: Row) -> Array:
        assert self.state is not None
        block = self.block
        return block.leads(self.state, last) if block else leads(self._space, self.state, last)

    def _lead(self, last: Row) -> float:
        assert self.state is not None
        if self.block:
            return float(self._leads(last).max())
        return self._space.max_jump.size(self._space.gap(self.state, last))

    @property
    def _watches(self) -> bool:
        """A driver that seldom sends a state is held to it only if it showed the arm behind."""
        return self._streams or self._behind or self.block is not None
