"""The six promises of `guarded`, as checks on a run of commands. They share no code with it."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial.transform import Rotation

from tests.engine.worlds import decode, unit_of

SLACK = 1e-6


@dataclass(eq=False)
class Source:
    """Predicted rows. Before position `trusted`, a splice may have changed them."""

    rows: np.ndarray
    anchor: np.ndarray
    trusted: float = 0.0
    owed: float = -math.inf
    """Before this position, commands stand still to send gripper changes."""


@dataclass
class Tick:
    action: np.ndarray
    before: np.ndarray
    """The action before it, or the measured state."""
    stride: float
    rates: tuple
    """The rates in force during the last 0.2 s; the last is in force now."""
    spans: list
    """(Source, from, to) for each stretch of path that it covers."""
    index: int = 0
    """Its number, holds included."""
    calm: int = 0
    """For how many ticks before it no chunk came, and the driver kept up."""
    final: bool = False
    """Whether the queue ended in it: then it is only part of a step, on the way to a stop."""


class Run:
    """Moving commands, in order."""

    def __init__(self, profile, periods, ticks):
        self.profile, self.periods, self.ticks = profile, periods, ticks
        self.actions = np.array([tick.action for tick in ticks])
        self.strides = np.array([tick.stride for tick in ticks])
        self.moving = [group for group in profile.groups if group.moves]

    def steps(self, group, actions, before, periods=1.0):
        """One group's motion in each action, in the unit of its limits."""
        values, hz = actions[:, group.columns], self.profile.hz
        if group.kind == "rotation" and group.targets:
            turns = decode(group, values, hz) * decode(group, before[:, group.columns], hz).inv()
            return turns.as_rotvec() / unit_of(group, hz)
        if group.kind == "rotation" and len(group.columns) > 3:
            return decode(group, values, hz).as_rotvec()
        if group.targets:
            return values - before[:, group.columns]
        return values * (periods if group.mode == "velocity" else 1)

    @cached_property
    def commanded(self):
        before = np.array([tick.before for tick in self.ticks])
        return [
            self.steps(g, self.actions, before, self.periods) / self.periods for g in self.moving
        ]

    def sizes(self, limit):
        pairs = zip(self.moving, self.commanded, strict=True)
        return np.max([size(steps, getattr(group, limit)) for group, steps in pairs], axis=0)


def size(steps, limit):
    if limit.length:
        return np.linalg.norm(steps, axis=-1) / limit.length
    return np.abs(steps / limit.per_axis).max(axis=-1)


def identity(run):
    """A command that covers exactly one row, in one period, is that row."""
    exact = [c for g in run.profile.groups if g.mode != "offset" for c in g.columns]
    for tick in run.ticks if run.periods == 1 else ():
        if len(tick.spans) == 1:
            source, start, end = tick.spans[0]
            if start == int(start) and end == start + 1 and start >= source.trusted:
                assert (tick.action[exact] == source.rows[int(start), exact]).all()


def path(run):
    """Increments add up or compose to the stretch that a command covers; targets end on it."""
    hz = run.profile.hz
    # Every whole or partial row that a command covers: tick, its place in the tick, row, share.
    pieces, ends = [], []
    for number, tick in enumerate(run.ticks):
        own = [
            (source.rows[row], min(end, row + 1) - max(start, row))
            for source, start, end in tick.spans
            for row in range(int(start), math.ceil(end))
        ]
        pieces += [(number, place, *piece) for place, piece in enumerate(own)]
        source, _, end = tick.spans[-1]
        row = math.ceil(end) - 1
        previous = source.rows[row - 1] if row else source.anchor
        ends.append((previous, source.rows[row], end - row, row >= source.trusted))
    owner, place, rows, share = map(np.array, zip(*pieces, strict=True))
    previous, target, fraction, trusted = map(np.array, zip(*ends, strict=True))
    assert np.allclose(np.bincount(owner, share), run.strides * run.periods, atol=1e-5)
    for group in run.profile.groups:
        columns = list(group.columns)
        got = run.actions[:, columns] * (run.periods if group.mode == "velocity" else 1)
        if group.kind == "opaque":
            error = np.abs(got - target[:, columns]).max(1)
        elif group.kind == "gripper":
            continue
        elif group.kind == "rotation" and group.targets:
            start = decode(group, previous[:, columns], hz)
            whole = (decode(group, target[:, columns], hz) * start.inv()).as_rotvec()
            wanted = Rotation.from_rotvec(whole * fraction[:, None]) * start
            error = (wanted * decode(group, got, hz).inv()).magnitude() * trusted
        elif group.kind == "rotation":
            parts = decode(group, rows[:, columns], hz).as_rotvec() * share[:, None]
            wanted = Rotation.identity(len(got))
            for index in range(place.max() + 1):
                vectors = np.zeros((len(got), 3))
                vectors[owner[place == index]] = parts[place == index]
                turn = Rotation.from_rotvec(vectors)
                wanted = turn * wanted if group.frame == "world" else wanted * turn
            error = (wanted * decode(group, got, hz).inv()).magnitude()
        elif group.targets:
            wanted = (previous + (target - previous) * fraction[:, None])[:, columns]
            error = np.abs(wanted - got).max(1) * trusted
        else:
            wanted = np.zeros_like(got)
            np.add.at(wanted, owner, rows[:, columns] * share[:, None])
            error = np.abs(wanted - got).max(1)
        if not group.targets and group.moves:
            error *= [all(start >= s.trusted for s, start, _ in t.spans) for t in run.ticks]
        assert error.max() < 1e-5, (group.name, int(error.argmax()))


def switches(values, thresholds):
    """The indices at which a gripper goes from beyond one threshold to beyond the other."""
    side = (values > thresholds[-1]).astype(int) - (values < thresholds[0])
    decided = np.flatnonzero(side)
    return decided[1:][np.diff(side[decided]) != 0]


def gripper(run):
    """No switch is passed over, each goes out on entering its row, and around it the pace is 1×."""
    hz = run.profile.hz / run.periods
    for group in (group for group in run.profile.groups if group.kind == "gripper"):
        (column,) = group.columns
        rows_of = {}
        for tick in run.ticks:
            for source, start, end in tick.spans:
                if source not in rows_of:
                    rows_of[source] = switches(source.rows[:, column], group.thresholds).tolist()
                for row in rows_of[source]:
                    if max(start, source.trusted + 1) <= row < end - SLACK:
                        assert tick.action[column] == source.rows[row, column]
            row = math.ceil(end) - 1
            if group.gripper == "binary" and row >= source.trusted:
                assert tick.action[column] == source.rows[row, column]
        indices = np.array([tick.index for tick in run.ticks])
        for at in switches(run.actions[:, column], group.thresholds):
            # Before it, only as far as the rows that had been received showed it.
            seen = min(0.1 * hz, run.ticks[at].calm)
            near = (indices >= indices[at] - seen) & (indices < indices[at] + 0.25 * hz)
            assert run.strides[near].max() <= 1 + SLACK


def limits(run):
    """max_step holds always; speeding up adds at most max_change to the path's own change."""
    assert run.sizes("max_step").max() <= 1 + SLACK
    if run.periods > 1:
        return
    for group, commanded in zip(run.moving, run.commanded, strict=True):
        changes = size(np.diff(commanded, axis=0), group.max_change)
        for at in np.flatnonzero(changes > 1):
            first, second = run.ticks[at : at + 2]
            steady = (
                len(set(first.rates + second.rates)) == 1 and second.calm > 0 and not second.final
            )
            spans = first.spans + second.spans
            if not steady or first.rates[-1] <= 1 or any(a < s.trusted for s, a, _ in spans):
                continue
            own = np.concatenate([_at_1x(run, group, *span) for span in spans])
            spread = size(own[:, None] - own[None], group.max_change).max()
            assert changes[at] <= spread + 1, (group.name, int(at))


def _at_1x(run, group, source, start, end):
    """The steps that the rows of a span give at 1×: cut down to max_step, as a whole."""
    points = np.concatenate(([source.anchor], source.rows))[int(start) : math.ceil(end) + 1]
    steps = {g.name: run.steps(g, points[1:], points[:-1]) for g in run.moving}
    over = np.max([size(steps[g.name], g.max_step) for g in run.moving], axis=0)
    return steps[group.name] / np.maximum(over, 1)[:, None]


def slow(run):
    """The stride never exceeds the rate, and below 1× no command exceeds rate × top_step."""
    highest = np.array([max(tick.rates) for tick in run.ticks])
    assert (run.strides <= highest + SLACK).all()
    settled = np.array([len(set(tick.rates)) == 1 for tick in run.ticks]) & (highest < 1)
    assert (run.sizes("top_step")[settled] <= highest[settled] + SLACK).all()


def now(run):
    """0.2 s into a pause nothing moves, and until then the robot only slows down."""
    for before, tick in zip(run.ticks, run.ticks[1:], strict=False):
        assert max(tick.rates) > 0
        if tick.rates[-1] == 0 and tick.index == before.index + 1:
            assert tick.stride < max(tick.rates)


ALL = (identity, path, gripper, limits, slow, now)


def ramp_ticks(hz):
    """The tick after a change that must be at the new rate, counted from 1."""
    return max(1, int(0.2 * hz + 1e-9))
