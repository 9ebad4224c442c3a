"""The promises of `guarded`, as checks on a run of commands. They share no code with it."""

import math
from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial.transform import Rotation

from tests.engine.worlds import decode, unit_of

SLACK = 1e-6
CHECKED = Counter()
"""For each promise, how many commands have put it to the test."""


@dataclass(eq=False)
class Source:
    """Predicted rows. Before position `trusted`, a splice may have changed them."""

    rows: np.ndarray
    anchor: np.ndarray
    trusted: float = 0.0
    owed: float = -math.inf
    """Before this position, commands stand still to send gripper changes."""
    settling: float = 0.0
    """Before this position, a gripper may be kept from undoing a change that is under way."""
    chunk: bool = True
    """Whether they are one chunk, and not a whole recording."""


@dataclass(frozen=True)
class Known:
    """What the engine may have made of the robot's figures, whether stated or learnt."""

    led: frozenset = frozenset()
    """The groups whose commands may lead the path."""
    late: bool = False
    """Whether the grippers' values may be waiting for the arm."""
    travel: float = math.inf
    """The seconds that the slowest fingers take."""

    def after(self, profile, rates):
        """Once it has had `profile` at those `rates`. A lead and a wait outlast their cause."""
        led = {group.name for group in profile.modelled if max(rates) > 1}
        times = [group.travel_time for group in profile.groups if group.kind == "gripper"]
        late = self.late or (min(rates) < 1 and any(times))
        return Known(self.led | led, late, max((t or 0.75 for t in times), default=0))


@dataclass
class Tick:
    action: np.ndarray
    before: np.ndarray
    """The action before it, or the measured state."""
    stride: float
    rates: tuple
    """The rates in force during the last 0.2 s; the last is in force now."""
    spans: list
    """(Source, from, to) for each stretch of path that it covers; none at the end of a stop."""
    index: int = 0
    """Its number, holds included."""
    calm: int = 0
    """For how many ticks before it no chunk came, and the driver kept up."""
    first: bool = False
    """Whether nothing has moved in its episode yet. Commands before it brake for the last one."""
    final: bool = False
    """Whether the queue ended in it: then it is only part of a step, on the way to a stop."""
    state: np.ndarray | None = None
    """The last measured state."""
    held_back: bool = False
    """Whether an arm that falls behind had a say in it."""
    known: Known = Known()
    following: Source | None = None
    """The chunk that waits."""
    summed: np.ndarray | None = None
    """The sum of the increments, from the start of the last span's source; None if unknown."""


class Run:
    """Commands that move or end a motion, in order."""

    def __init__(self, profile, periods, ticks):
        self.profile, self.periods, self.ticks = profile, periods, ticks
        self.actions = np.array([tick.action for tick in ticks])
        self.strides = np.array([tick.stride for tick in ticks])
        self.moving = [group for group in profile.groups if group.moves]
        self.led = frozenset().union(*(tick.known.led for tick in ticks))

    @cached_property
    def on_path(self):
        """Those that cover some of the path."""
        ticks = [tick for tick in self.ticks if tick.spans]
        return Run(self.profile, self.periods, ticks) if ticks else None

    def unled(self, group):
        """For each command, whether it keeps to the path in `group`. Otherwise the arm does."""
        return np.array([group.name not in tick.known.led for tick in self.ticks])

    @cached_property
    def accelerations(self):
        """The change of the velocities in each command, against its limits."""
        sizes, before = [np.zeros(len(self.ticks))], np.array([t.before for t in self.ticks])
        for group in (group for group in self.moving if group.mode == "velocity"):
            change = (self.actions - before)[:, group.columns] / self.periods
            per_second = change * self.profile.hz
            own = group.max_acceleration
            sizes += [size(change, group.max_change)]
            sizes += [size(per_second, own) if own else size(per_second, group.top_step) / 2]
        return np.max(sizes, axis=0)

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

    def sizes(self, limit, groups=lambda group: True):
        pairs = zip(self.moving, self.commanded, strict=True)
        sizes = [size(steps, getattr(group, limit)) for group, steps in pairs if groups(group)]
        return np.max([np.zeros(len(self.ticks)), *sizes], axis=0)


def size(steps, limit):
    if limit.length:
        return np.linalg.norm(steps, axis=-1) / limit.length
    return np.abs(steps / limit.per_axis).max(axis=-1)


def identity(run):
    """A command that covers exactly one row, in one period, is that row."""
    groups = [group for group in run.profile.groups if group.mode != "offset"]
    for tick, acceleration in zip(run.ticks, run.accelerations, strict=True):
        if run.periods == 1 and len(tick.spans) == 1 and acceleration < 1 - SLACK:
            source, start, end = tick.spans[0]
            if start == int(start) and end == start + 1 and start >= source.trusted:
                CHECKED["identity"] += 1
                late = (
                    run.profile.gripper_columns
                    if tick.known.late or start < source.settling
                    else []
                )
                unled = [c for g in groups if g.name not in tick.known.led for c in g.columns]
                exact = [column for column in unled if column not in late]
                assert (tick.action[exact] == source.rows[int(start), exact]).all(), tick


def path(run):
    """Increments add up or compose to the stretch that a command covers; targets end on it.

    A faster driver's curve stays near it, and a velocity is on it unless it is at its limit.
    """
    if not (run := run.on_path):
        return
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
    # Half a row before the horizon, a curve bends toward the next chunk.
    own = [
        run.periods >= 1 or t.spans[-1][2] <= _horizon(run, t.spans[-1][0]) - 0.5 for t in run.ticks
    ]
    for group in run.profile.groups:
        columns, unled = list(group.columns), run.unled(group)
        got = run.actions[:, columns] * (run.periods if group.mode == "velocity" else 1)
        if group.kind == "opaque":
            error = got - target[:, columns]
        elif group.kind == "gripper":
            continue
        elif group.kind == "rotation" and group.targets:
            start = decode(group, previous[:, columns], hz)
            whole = (decode(group, target[:, columns], hz) * start.inv()).as_rotvec()
            wanted = Rotation.from_rotvec(whole * fraction[:, None]) * start
            error = (wanted * decode(group, got, hz).inv()).as_rotvec() * trusted[:, None]
        elif group.kind == "rotation":
            parts = decode(group, rows[:, columns], hz).as_rotvec() * share[:, None]
            wanted = Rotation.identity(len(got))
            for index in range(place.max() + 1):
                vectors = np.zeros((len(got), 3))
                vectors[owner[place == index]] = parts[place == index]
                turn = Rotation.from_rotvec(vectors)
                wanted = turn * wanted if group.frame == "world" else wanted * turn
            error = (wanted * decode(group, got, hz).inv()).as_rotvec()
        elif group.targets:
            wanted = (previous + (target - previous) * fraction[:, None])[:, columns]
            error = (wanted - got) * trusted[:, None]
        else:
            wanted = np.zeros_like(got)
            np.add.at(wanted, owner, rows[:, columns] * share[:, None])
            error = wanted - got
        allowed, error = 1e-5, error * unled[:, None]
        CHECKED["path"] += int((unled & trusted).sum())
        if group.moves and not group.targets:
            known = np.array([all(at >= s.trusted for s, at, _ in t.spans) for t in run.ticks])
            if group.mode == "velocity":
                known &= (run.accelerations < 1 - SLACK) & (run.periods >= 1)
            error *= known[:, None]
        if group.moves and run.periods < 1:
            error[~np.array(own)] = 0
            allowed += _off_path(run, group) * (1 if group.targets else 2)
            error = error if group.targets else _running_sums(run, error, known & own & unled)
        error = np.linalg.norm(error, axis=1)
        assert error.max() < allowed, (group.name, int(error.argmax()))


def _horizon(run, source):
    return min(len(source.rows), run.profile.horizon) if source.chunk else len(source.rows)


def _off_path(run, group):
    """How far a curve may be from the path: half of a row, or a quarter period at full speed."""
    sources = {source for tick in run.ticks for source, _, _ in tick.spans}
    pairs = [(s.rows, np.concatenate(([s.anchor], s.rows[:-1]))) for s in sources]
    longest = max(np.linalg.norm(run.steps(group, *pair), axis=1).max() for pair in pairs)
    fastest = group.max_step.length or group.max_step.per_axis * math.sqrt(len(group.columns))
    scale = unit_of(group, run.profile.hz) if group.kind == "rotation" else 1
    return scale * max(longest / 2, fastest / 4)


def _running_sums(run, error, known):
    """`error` added up over each unbroken stretch of commands on known rows."""
    unbroken = np.diff([tick.index for tick in run.ticks], prepend=-1) == 1
    starts = np.flatnonzero(~(known & unbroken))
    return np.concatenate([part.cumsum(0) for part in np.split(error, starts)])


def switches(values, thresholds):
    """The indices at which a gripper goes from beyond one threshold to beyond the other."""
    side = (values > thresholds[-1]).astype(int) - (values < thresholds[0])
    decided = np.flatnonzero(side)
    return decided[1:][np.diff(side[decided]) != 0]


def depths(values):
    """The indices at which a gripper turns back, by more than a wobble on each side.

    A wobble counts from where the gripper has lately been, and not only from the row before.
    """
    steps = np.diff(values)
    sharp = np.minimum(np.abs(steps[:-1]), np.abs(steps[1:])) >= 0.7
    turns = (1 + np.flatnonzero(sharp & (steps[:-1] * steps[1:] < 0))).tolist()
    return [at for at in turns if np.abs(values[max(0, at - 8) : at] - values[at]).min() >= 0.6]


def gripper(run):
    """Each switch and depth goes out on entering its row, unless it waits for the arm below 1×.

    From a switch until the fingers have arrived, the pace is 1×. So it is just before, unless led.
    """
    hz = run.profile.hz / run.periods
    for group in (group for group in run.profile.groups if group.kind == "gripper"):
        (column,) = group.columns
        rows_of = {}
        for tick in (tick for tick in run.ticks if tick.spans and not tick.known.late):
            for source, start, end in tick.spans:
                if source not in rows_of:
                    values = source.rows[:, column]
                    rows_of[source] = switches(values, group.thresholds).tolist()
                    if group.gripper == "continuous":  # The next chunk may carry a stroke on.
                        rows_of[source] += depths(values[: _horizon(run, source)])
                for row in rows_of[source]:
                    if max(start, source.trusted + 1, source.settling) <= row < end - SLACK:
                        CHECKED["acts"] += 1
                        assert tick.action[column] == source.rows[row, column]
            row = math.ceil(end) - 1
            if group.gripper == "binary" and row >= max(source.trusted, source.settling):
                assert tick.action[column] == source.rows[row, column]
        indices = np.array([tick.index for tick in run.ticks])
        for at in switches(run.actions[:, column], group.thresholds):
            if run.ticks[at].first:  # A reset leaves the fingers unknown.
                continue
            # Before it, only as far as the rows that had been received showed it.
            known = run.ticks[at].known
            seen = 0 if run.led or known.late else min(0.1 * hz, run.ticks[at].calm)
            travel = min(tick.known.travel for tick in run.ticks[max(0, at - 1) :])
            near = (indices >= indices[at] - seen) & (indices < indices[at] + travel * hz - SLACK)
            CHECKED["gripper"] += int(max(run.ticks[at].rates) > 1)
            assert run.strides[near].max() <= 1 + SLACK


def limits(run):
    """The robot's limits hold always; speeding up adds at most max_change to the path's own."""
    assert run.sizes("max_step").max() <= 1 + SLACK
    assert run.sizes("range", lambda group: group.range).max() * run.periods <= 1 + SLACK
    assert run.accelerations.max() <= 1 + SLACK
    if run.periods > 1 or run.led or run.profile.tuning.fast:
        return
    # The limit on acceleration comes first too, and takes the stride below 1.
    brakes = float(any(group.mode == "velocity" for group in run.moving))
    for group, commanded in zip(run.moving, run.commanded, strict=True):
        changes = size(np.diff(commanded, axis=0), group.max_change)
        CHECKED["max_change"] += int(((changes > 0.3) & (run.strides[1:] > 1.01)).sum())
        for at in np.flatnonzero(changes > 1 + SLACK):
            first, second = run.ticks[at : at + 2]
            if any(t.held_back or not t.spans or t.stride < brakes for t in (first, second)):
                continue
            steady = (
                len(set(first.rates + second.rates)) == 1 and second.calm > 0 and not second.final
            )
            spans = first.spans + second.spans
            if not steady or first.rates[-1] <= 1:
                continue
            near = float(run.periods < 1)  # A curve feels the next row coming.
            if any(a - near < s.trusted or near * (b + 1) > _horizon(run, s) for s, a, b in spans):
                continue
            own = np.concatenate([_at_1x(run, group, s, a - near, b + near) for s, a, b in spans])
            spread = size(own[:, None] - own[None], group.max_change).max()
            assert changes[at] <= spread + 1, (group.name, int(at))


def _at_1x(run, group, source, start, end):
    """The steps that the rows of a span give at 1×: cut down to the limits, as a whole."""
    points = np.concatenate(([source.anchor], source.rows))[int(start) : math.ceil(end) + 1]
    steps = {g.name: run.steps(g, points[1:], points[:-1]) for g in run.moving}
    sizes = [size(steps[g.name], g.max_step) for g in run.moving]
    sizes += [size(steps[g.name], g.range) * run.periods for g in run.moving if g.range]
    over = np.max(sizes, axis=0)
    return steps[group.name] / np.maximum(over, 1)[:, None]


def slow(run):
    """The stride never exceeds the rate, and below 1× no command exceeds rate × top_step."""
    highest = np.array([max(tick.rates) for tick in run.ticks])
    assert (run.strides <= highest + SLACK).all()
    settled = np.array([len(set(tick.rates)) == 1 for tick in run.ticks]) & (highest < 1)
    CHECKED["slow"] += int(settled.sum())
    for braking in (False, True):
        sizes = run.sizes("top_step", lambda group: (group.mode == "velocity") == braking)  # noqa: B023
        counts = settled & (run.accelerations < 1 - SLACK) if braking else settled
        assert (sizes[counts] <= highest[counts] + SLACK).all()


def now(run):
    """0.2 s into a pause only velocities still brake, and until then the robot slows down."""
    others = run.sizes("top_step", lambda group: group.mode != "velocity")
    for before, tick, moves in zip(run.ticks, run.ticks[1:], others[1:], strict=False):
        assert max(tick.rates) > 0 or (not tick.spans and moves < SLACK)
        if tick.spans and tick.rates[-1] == 0 and tick.index == before.index + 1:
            CHECKED["now"] += 1
            assert tick.stride < max(tick.rates)


def lead(run):
    """No command takes a target further from the arm than max_jump and one step."""
    states = np.array([tick.state for tick in run.ticks])
    for group in (group for group in run.moving if group.targets):
        step = group.max_step.length or group.max_step.per_axis * math.sqrt(len(group.columns))
        leads = np.linalg.norm(run.steps(group, run.actions, states), axis=1)
        before = np.array([tick.before for tick in run.ticks])
        grows = leads > np.linalg.norm(run.steps(group, before, states), axis=1) + SLACK
        CHECKED["lead"] += int((leads[grows] > 0.9 * group.max_jump.length).sum())
        assert leads[grows].max(initial=0) <= group.max_jump.length + step * max(1, run.periods)


def stop(run):
    """In each column a target, or the sum of the increments, is within a top step of the policy's
    coming ones. Where those never turn back, it neither passes the last nor steps back.

    While a pause brakes, it goes the way of the path or stands still.
    """
    coupled = run.profile.response.groups if run.profile.response else ()
    for group in (g for g in run.moving if g.name in run.led and g.kind != "rotation"):
        if group.name in coupled and not group.targets:  # Each counts from the arm: no target.
            continue
        columns, points_of = list(group.columns), {}
        for tick in (tick for tick in run.ticks if tick.spans and group.name in tick.known.led):
            source, start, end = tick.spans[-1]
            # A curve trails the cursor by up to half a period, and rounds the corner behind it.
            back = max(0.0, end - 3 * (run.periods < 1))
            if min(start, back) < source.trusted or (not group.targets and tick.summed is None):
                continue
            if source not in points_of:
                points_of[source] = _points(group, source)
            points = points_of[source]
            coming = np.vstack([_at(points, back), points[math.ceil(back) :]])
            if tick.following:
                origin = 0 if group.targets else points[_horizon(run, source)]
                coming = np.vstack([coming, origin + _points(group, tick.following)[1:]])
            value = (tick.action if group.targets else tick.summed)[columns]
            CHECKED["stop"] += bool(np.abs(value - _at(points, end)).max() > 1e-3)
            turns = np.vstack([points[max(0, math.ceil(back) - 1)], coming])
            rises, falls = ((sign * np.diff(turns, axis=0) >= 0).all(0) for sign in (1, -1))
            wide = ~(rises | falls) * group.top_steps
            low, high = coming.min(0) - wide, coming.max(0) + wide
            # One that new rows have left outside comes back as fast as max_step allows.
            step = (tick.action - tick.before * group.targets)[columns]
            low, high = np.minimum(low, value - step), np.maximum(high, value - step)
            assert ((low - SLACK <= value) & (value <= high + SLACK)).all(), tick.index
            if run.periods < 1 or len(tick.spans) > 1:
                continue
            own = _at(points, end) - _at(points, start)
            if not tick.rates[-1]:
                CHECKED["pause"] += 1
                assert (np.abs(step - own / 2) <= np.abs(own) / 2 + SLACK).all(), tick.index
            # Not so for a new chunk, which may lie behind the lead that the last one was given.
            elif not source.chunk and (steady := _steady(points[max(0, int(start) - 12) :])).any():
                CHECKED["onward"] += 1
                assert (step * steady >= -SLACK).all(), tick.index


def _points(group, source):
    """The targets of `group`, or the sums of its increments, at each whole position."""
    if group.targets:
        return np.vstack([source.anchor, source.rows])[:, group.columns]
    return np.vstack([0 * source.anchor, source.rows])[:, group.columns].cumsum(0)


def _steady(points):
    """1 in each column that only rises, −1 in each that only falls, and 0 in the others."""
    steps = np.diff(points, axis=0)
    return (steps > 0).all(0) * 1 - (steps < 0).all(0)


def _at(points, position):
    row = min(int(position), len(points) - 2)
    return points[row] + (position - row) * (points[row + 1] - points[row])


ALL = (identity, path, gripper, limits, slow, now, lead, stop)


def ramp_ticks(hz):
    """The tick after a change that must be at the new rate, counted from 1."""
    return max(1, int(0.2 * hz + 1e-9))
