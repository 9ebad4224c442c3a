"""Random profiles and chunks. Rotations are SciPy's, so that ours are not their own judge."""

import warnings

import numpy as np
from scipy.spatial.transform import Rotation

from freespeed.motion.profile_files import validate_profile
from freespeed.motion.response import servo
from freespeed.motion.rotation import ORDERS, WIDTHS


def pick(rng, options):
    return options[rng.integers(len(options))]


def random_profile(rng):
    """One or two arms, each with its own mix of groups, in shuffled columns."""
    groups = []
    for arm in range(pick(rng, [1, 1, 2])):
        kinds = pick(rng, [["position"], ["joints"], ["position", "rotation"], ["rotation"]])
        groups += [_moving_group(rng, kind) | {"arm": str(arm)} for kind in kinds]
        if rng.random() < 0.8:
            style = pick(rng, [("binary", [0.5]), ("continuous", [0.4, 0.6])])
            groups.append(
                {"kind": "gripper", "width": 1, "gripper": style[0], "thresholds": style[1]}
            )
    if rng.random() < 0.2:
        groups.append({"kind": "opaque", "width": 2})
    columns = iter(rng.permutation(sum(group["width"] for group in groups)).tolist())
    for number, group in enumerate(groups):
        group.update(name=f"g{number}", columns=[next(columns) for _ in range(group.pop("width"))])
    hz, horizon = pick(rng, [5, 15, 20, 30, 50]), pick(rng, [1, 3, 8, 8, 12, 12, 25, 25, 150])
    fields = {"version": 1, "name": "random", "hz": hz, "horizon": horizon, "groups": groups}
    return validate_profile(fields, "random")


def _moving_group(rng, kind):
    mode = pick(rng, ["increment", "increment", "velocity", "absolute", "absolute", "offset"])
    group = {"kind": kind, "mode": mode, "width": int(rng.integers(1, 5))}
    targets, styles = mode in ("absolute", "offset"), ["per_axis", "length"]
    if kind == "rotation":
        form = "rotvec" if mode == "velocity" else pick(rng, list(WIDTHS))
        orders = [o for o in ORDERS[form] if targets or not o or o[0] != o[2]]
        group |= {"form": form, "order": pick(rng, orders), "width": WIDTHS[form]}
        group["frame"] = pick(rng, ["world", "body"])
        if WIDTHS[form] == 3:
            group["unit"] = pick(rng, [1.0, 0.5])
        if targets or WIDTHS[form] > 3:
            styles = ["length"]
    top = float(rng.uniform(0.02, 0.2))
    group["top_step"] = {pick(rng, styles): top}
    group["max_step"] = {pick(rng, styles): top * pick(rng, [1, 1.5, 4])}
    group["max_change"] = {pick(rng, styles): top * pick(rng, [0.2, 0.5, 1])}
    if targets:
        group["max_jump"] = {"length": 12 * top}
    elif mode == "increment" and rng.random() < 0.5:
        group["range"] = {pick(rng, styles): top * pick(rng, [1, 4])}
    elif mode == "velocity" and rng.random() < 0.5:
        group["max_acceleration"] = {pick(rng, styles): top * pick(rng, [1, 20])}
    return group


def with_response(rng, profile):
    """`profile`, with lags for most targets, a coupled response, travel times and a tuning."""
    fields, relative = profile.fields(), []
    for group, own in zip(profile.groups, fields["groups"], strict=True):
        if group.takes_response and rng.random() < 0.85:
            if group.targets:
                own["lag"] = pick(rng, [0.03, 0.1, 0.3])
            else:
                relative.append(group)
    if relative:
        one = np.eye(size := sum(len(group.step_columns) for group in relative))
        numbers = servo(pick(rng, [2, 4]) / profile.hz, profile.hz)
        a, b0, b1 = (x * (one + 0.03 * rng.normal(size=(size, size))) for x in numbers)
        names = [group.name for group in relative]
        matrices = {"a": a.tolist(), "b0": b0.tolist(), "b1": b1.tolist()}
        fields["response"] = {"hz": profile.hz, "groups": names, **matrices}
    if rng.random() < 0.5:
        bold = {"reach": 4, "change": 1, "lambda": 0, "calm": 0, "approach": 2, "brake": 0.5}
        fields["tuning"]["fast"] = bold | {"horizon": pick(rng, [2, 7])}
        fields["tuning"]["slow"] = {"horizon": 4, "response": bool(rng.random() < 0.7)}
    for own in fields["groups"]:
        if own["kind"] == "gripper" and rng.random() < 0.6:
            own["travel_time"] = pick(rng, [0.1, 0.4, 1.0])
        elif "lag" in own and rng.random() < 0.3:
            own["delay"] = pick(rng, [0.03, 0.15])
    return validate_profile(fields, "modelled")


def unit_of(group, hz):
    return (group.unit or 1.0) / (hz if group.mode == "velocity" else 1)


def decode(group, values, hz):
    if group.form == "rotvec":
        return Rotation.from_rotvec(values * unit_of(group, hz))
    if group.form == "euler":
        return Rotation.from_euler(group.order, values * unit_of(group, hz))
    if group.form == "quaternion":
        return Rotation.from_quat(values if group.order == "xyzw" else np.roll(values, -1, 1))
    matrices = np.stack([values[:, :3], values[:, 3:], np.cross(values[:, :3], values[:, 3:])], 1)
    return Rotation.from_matrix(matrices if group.order == "rows" else matrices.transpose(0, 2, 1))


def encode(group, turns, hz):
    if group.form == "rotvec":
        return turns.as_rotvec() / unit_of(group, hz)
    if group.form == "euler":
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Gimbal lock")
            return turns.as_euler(group.order) / unit_of(group, hz)
    if group.form == "quaternion":
        return turns.as_quat() if group.order == "xyzw" else np.roll(turns.as_quat(), 1, 1)
    matrices = turns.as_matrix() if group.order == "rows" else turns.as_matrix().transpose(0, 2, 1)
    return matrices[:, :2].reshape(-1, 6)


def random_state(rng, profile):
    state = rng.uniform(-1, 1, profile.width)
    for group in profile.groups:
        if group.kind == "rotation":
            turn = Rotation.from_rotvec(rng.normal(size=(1, 3)) * 2)
            state[list(group.columns)] = encode(group, turn, profile.hz)[0]
    return state


def random_rows(rng, profile, count, state, size=None):
    """Rows from `state` on, with offsets spelt as the targets that they mean.

    `size` is the longest step over top_step. There are glides, jitter, reversals and standstills.
    """
    size = size or pick(rng, [0.05, 0.3, 0.9, 2.5])
    rows = np.zeros((count, profile.width))
    for group in profile.groups:
        columns = list(group.columns)
        if not group.moves:
            flips = rng.random(count) < pick(rng, [0, 0.03, 0.03, 0.4])
            closed = (np.cumsum(flips) + (state[columns[0]] > 0.5)) % 2
            rows[:, columns] = (closed + pick(rng, [0, 0.5]) * rng.uniform(-1, 1, count))[:, None]
            continue
        width = 3 if group.kind == "rotation" else len(columns)
        drift = pick(rng, [0, 0.02, 0.1, 1]) * rng.normal(size=(count, width))
        steps = rng.normal(size=width) + drift.cumsum(0)
        steps *= rng.choice([1, 0, -1], (count, 1), p=pick(rng, [[1, 0, 0], [0.9, 0.05, 0.05]]))
        steps *= size * _bound(group.top_step) / (np.linalg.norm(steps, axis=1).max() or 1)
        if group.range:  # The controller's clip has tests of its own, and so has a glitch.
            steps /= max(1, np.linalg.norm(steps, axis=1).max() / _bound(group.range))
        for row in range(1, count) if group.targets and size > 1 else ():
            steps[row] *= steps[row].dot(steps[row - 1]) >= 0
        if group.kind != "rotation":
            rows[:, columns] = state[columns] + steps.cumsum(0) if group.targets else steps
        elif group.targets:
            pose = decode(group, state[None, columns], profile.hz)
            turns = Rotation.from_rotvec(steps.cumsum(0) * unit_of(group, profile.hz)) * pose
            rows[:, columns] = encode(group, turns, profile.hz)
        elif len(columns) == 3:
            rows[:, columns] = steps
        else:
            rows[:, columns] = encode(group, Rotation.from_rotvec(steps), profile.hz)
    return rows


def _bound(limit):
    return limit.length or limit.per_axis


def as_sent(profile, rows, origin):
    """`rows` as a policy would send them: targets in offset groups count from `origin`."""
    rows = rows.copy()
    for group in profile.groups:
        columns = list(group.columns)
        if group.mode == "offset" and group.kind == "rotation":
            back = decode(group, origin[None, columns], profile.hz).inv()
            poses = decode(group, rows[:, columns], profile.hz)
            turns = poses * back if group.frame == "world" else back * poses
            rows[:, columns] = encode(group, turns, profile.hz)
        elif group.mode == "offset":
            rows[:, columns] -= origin[columns]
    return rows


def staying(profile, count, state):
    """Rows that say "stay where you saw me"."""
    rows = np.tile(state, (count, 1))
    for group in profile.groups:
        if group.kind == "rotation" and not group.targets:
            rows[:, group.columns] = encode(group, Rotation.identity(count), profile.hz)
        elif group.moves and not group.targets:
            rows[:, group.columns] = 0
    return rows
