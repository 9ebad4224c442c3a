"""A profile's `top_step`, λ and gripper thresholds, from the motion that was recorded."""

import math
from typing import Any

import numpy as np

from freespeed.calibration.following import Noted, fit_following
from freespeed.calibration.grasps import thresholds
from freespeed.calibration.sources import CalibrationError, Source
from freespeed.motion.gauge import Gauge
from freespeed.motion.inconsistency import chunk_inconsistency, local_inconsistency
from freespeed.motion.profile import Group, Limit, Profile
from freespeed.motion.profile_files import validate_profile
from freespeed.motion.rules.caps import Turning
from freespeed.motion.space import Array, Space

MIN_STEPS = 20
# Below this share of the given top_step a group is at rest, and what it shows is noise.
_AT_REST = 0.01
# Below this share of the fitted top_step the arm is waiting, and has no direction.
_WAITING = 0.05
# At the lowest λ, a right angle still gets only a quarter of the speed-up.
_LOWEST_LAMBDA = 1.4
# For each λ: the quantile of the inconsistency at which the gate is half open, and the highest λ.
_GATES = {"guarded_lambda": (0.9, 20.0), "freespeed_lambda": (0.25, 200.0)}


def fit(profile: Profile, sources: list[Source]) -> Noted:
    """`profile` fitted to `sources`. The robot's own limits stay as they are."""
    space = Space(profile)
    parts = [stretch.steps for source in sources for stretch in source.stretches]
    steps = np.concatenate([np.empty((0, profile.width)), *parts])
    count = int((space.top_step.sizes(steps) > _AT_REST).sum())
    if count < MIN_STEPS:
        raise CalibrationError(
            f"the files hold {count} source steps that move; a fit needs at least {MIN_STEPS}. "
            f"If the robot did move, check that they are in the units of profile {profile.name}"
        )
    fields = profile.fields()
    notes: list[str] = []
    for group, own in zip(profile.groups, fields["groups"], strict=True):
        if group.moves:
            own.update(_limits(group, steps, notes))
        elif group.kind == "gripper":
            own["thresholds"] = thresholds(group, sources, notes)
    fields["tuning"].update(_lambdas(Space(validate_profile(fields, profile.name)), sources, notes))
    traces = [trace for source in sources for trace in source.traces]
    fitted, more = fit_following(validate_profile(fields, profile.name), traces)
    return Noted(fitted, notes + more)


def _limits(group: Group, steps: Array, notes: list[str]) -> dict[str, Any]:
    given = group.top_step
    assert given is not None
    # Left out, these would follow top_step, and the robot's limits would move with the fit.
    max_step, max_change = group.max_step or given, group.max_change or given
    size = float(Gauge([(group, given)]).sizes(steps).max())
    if size < _AT_REST:
        top_step = given
        notes.append(f"{group.name}: top_step stays {_show(given)}, since it hardly moves")
    else:
        top_step = scaled(given, size)
        notes.append(f"{group.name}: top_step {_show(given)} -> {_show(top_step)}")
    if over := int((Gauge([(group, max_step)]).sizes(steps) > 1 + 1e-9).sum()):
        notes.append(
            f"{group.name}: {over} of {len(steps)} steps exceed max_step ({_show(max_step)}) and "
            "are slowed even at 1x; raise it yourself only if the robot allows"
        )
    limits = {"top_step": top_step, "max_step": max_step, "max_change": max_change}
    if group.mode == "velocity":
        limits["max_acceleration"] = group.acceleration
    return {name: limit.fields() for name, limit in limits.items()}


def scaled(limit: Limit, factor: float) -> Limit:
    """`limit` of the same kind and proportions, rounded up to three digits."""

    def scale(bound: float) -> float:
        unit = 10.0 ** (math.floor(math.log10(bound * factor)) - 2)
        return float(f"{math.ceil(bound * factor / unit - 1e-9) * unit:.3g}")

    if isinstance(limit.per_axis, tuple):
        return Limit(per_axis=tuple(map(scale, limit.per_axis)))
    return Limit(**{kind: scale(v) for kind, v in limit.fields().items()})


def _show(limit: Limit) -> str:
    if limit.length is not None:
        return f"{limit.length:g} long"
    return f"{', '.join(f'{bound:g}' for bound in np.ravel(limit.per_axis or ()))} per axis"


def _lambdas(space: Space, sources: list[Source], notes: list[str]) -> dict[str, float]:
    profile, lead = space.profile, 1 if space.targets else 0
    scores: dict[str, list[float]] = {name: [] for name in _GATES}
    for source in (source for source in sources if source.stretches):
        steps = np.concatenate([stretch.steps for stretch in source.stretches])
        moving = space.top_step.sizes(steps) > _WAITING
        local = local_inconsistency(space, steps, Turning.window)
        scores["guarded_lambda"] += local[moving].tolist()
        for stretch in source.stretches:
            padded = np.pad(stretch.steps, ((lead, 0), (0, 0)))
            for first in range(0, len(padded), profile.horizon):
                chunk = padded[first : first + profile.horizon]
                if len(chunk) > lead + 1 and space.top_step.sizes(chunk).max() > _WAITING:
                    scores["freespeed_lambda"].append(chunk_inconsistency(space, chunk))
    fitted = {}
    for name, (quantile, highest) in _GATES.items():
        given = getattr(profile.tuning, name)
        if not scores[name]:
            notes.append(f"{name} stays {given:g}, since the chunks are too short to score")
            continue
        half_open = max(float(np.quantile(scores[name], quantile)), math.log(2) / highest)
        fitted[name] = max(_LOWEST_LAMBDA, float(f"{math.log(2) / half_open:.2g}"))
        bound = {_LOWEST_LAMBDA: ", the lowest", highest: ", the highest"}.get(fitted[name])
        notes.append(
            f"{name} {given:g} -> {fitted[name]:g}{f'{bound} that is fitted' if bound else ''}"
        )
    return fitted
