"""Rows, profiles and policies for a `Plant`."""

import numpy as np

from freespeed.engine import events
from freespeed.motion.profile_files import validate_profile
from tests.engine.bench import GRIPPER, Bench, joint, profile_of

HZ = 20
BOLD_CAPS = {"top": 2.5, "reach": 3.0, "change": 1.0, "brake": 1.0, "calm": 0.0}


def amended(profile, **fields):
    return validate_profile(profile.fields() | fields, profile.name)


def arm_profile(width=1, gripper=None, horizon=12, mode="absolute", **more):
    """Joints in radians. `gripper` has the fields of one that closes from 0 to 1, if any."""
    limits = {"max_step": {"per_axis": 0.4}, "max_change": {"per_axis": 0.1}}
    limits |= {"max_jump": {"per_axis": 1.0}} if mode == "absolute" else {}
    groups = [joint(mode, width=width, top_step={"per_axis": 0.1}, **(limits | more))]
    groups += [] if gripper is None else [GRIPPER | {"open": "low"} | gripper]
    return profile_of(*groups, hz=HZ, horizon=horizon)


def tuned_profile(lag=0.29, **terms):
    """One such as `tune` writes."""
    return amended(arm_profile(lag=lag, **terms), tuning={"fast": BOLD_CAPS})


def reach(count=30, start=0.0, end=1.0):
    """A minimum-jerk curve."""
    share = np.arange(1, count + 1)[:, None] / count
    return start + (np.array(end) - start) * share**3 * (10 - 15 * share + 6 * share**2)


def to_and_fro(times, count=30):
    return np.vstack([reach(count), reach(count, 1.0, 0.0)] * times)


def staying_on(rows, count):
    return np.vstack([rows, np.tile(rows[-1], (count, 1))])


def replay(bench, rows, rest=1.5):
    """Play `rows` as a recording, and let the arm rest for some seconds. Returns the moves."""
    horizon, moves = bench.engine.space.profile.horizon, []
    starts = list(range(0, len(rows), horizon))
    while starts or bench.status.queued_chunks:
        while starts and bench.engine.has_room:
            bench.submit(rows[(start := starts.pop(0)) : start + 3 * horizon], continues=True)
        moves.append(bench.tick())
        assert len(moves) < 30 * len(rows) * bench.driver.hz / HZ, "the rows never end"
    bench.ticks(round(rest * bench.driver.hz))
    return moves


def played(profile, rate, arm, rows, learnt=(), **terms):
    """The bench, and the moves of `replay`, for an engine that starts with what was `learnt`."""
    bench = Bench(profile, rate, arm=arm, **terms)
    bench.handle(events.Remember(learnt))
    return bench, replay(bench, rows)


def imitator(bench, rows, poses, count=36):
    """A policy that goes on with `rows` from the nearest of the `poses` that they gave at 1×."""
    rows, index = staying_on(rows, count + len(poses)), 0

    def policy(_):
        nonlocal index
        distances = np.linalg.norm(poses[index : index + count] - bench.state, axis=1)
        # Where the demonstration stands still, so would this for ever.
        index += np.flatnonzero(distances <= distances.min() + 1e-3)[:4][-1]
        return rows[index : index + count]

    return policy


def strays(poses, way):
    """How far `poses` get from the line through those of `way`."""
    starts, steps = way[:-1], np.diff(way, axis=0)
    gaps = np.array(poses)[:, None] - starts
    shares = ((gaps * steps).sum(2) / ((steps**2).sum(1) + 1e-30)).clip(0, 1)
    return np.linalg.norm(gaps - shares[..., None] * steps, axis=2).min(1).max()


def retreat(values):
    """The furthest that `values` fall back from their highest so far."""
    return (np.maximum.accumulate(values) - values).max()
