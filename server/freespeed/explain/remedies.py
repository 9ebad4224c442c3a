"""Changes that may raise the rate, each as the track that it would give."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from freespeed.engine.learnt import ResponseUse
from freespeed.explain.track import Track
from freespeed.motion.profile import Group
from freespeed.motion.rates import MAX_RATE
from freespeed.motion.rules import caps
from freespeed.words import milliseconds

_RISKY = "the rule's option {}={:g}, which may cost success"
_OF_THE_ROBOT = {
    "step_limit": ("max_step", 2.0, "twice the max_step, if the robot allows it"),
    "change_limit": ("max_change", 2.0, "twice the max_change, if the robot allows it"),
    "top_speed": ("top_speed", 2.0, "an arm with twice the top speed"),
    "lead": ("lag", 0.5, "a stiffer controller, with half the lag"),
}
"""By cause: a field of the groups, its factor, and the words for that."""


def remedies(track: Track, causes: set[str]) -> Iterator[tuple[str, Track]]:
    """Those for the `causes` that cost time, in words and as a track."""
    motion, rule = track.motion, track.rule
    plan = rule.plan(track.profile, MAX_RATE, track.response is not ResponseUse.DISAGREES)

    def fed(**changes: Any) -> Track:
        return replace(track, motion=replace(motion, **changes))

    def ruled(**options: float) -> Track:
        return replace(track, options=track.options | options)

    if track.max_rate < MAX_RATE:
        yield f"--max-rate {MAX_RATE:g}", replace(track, max_rate=MAX_RATE)
    if not rule.live:
        yield "the rule guarded", replace(track, rule_name="guarded", options={})
    if "slow_driver" in causes:
        yield f"a driver that keeps up its {motion.driver.hz:g} Hz", fed(pace=1.0)
    if causes & {"policy_latency", "queue_ending"}:
        if not motion.asked and rule.live:
            yield "a policy that answers requests, and so plans during motion", fed(asked=True)
        if motion.latency:
            halved = [seconds / 2 for seconds in motion.latencies]
            yield f"a policy that takes {milliseconds(motion.latency / 2)}", fed(latencies=halved)
        if (rows := 2 * motion.rows) <= track.profile.max_rows:
            yield f"chunks of {rows} rows", fed(rows=rows)
    for cap in (cap for cap in plan.caps if cap.name in causes):
        if isinstance(cap, caps.GripperGuard):
            half = cap.after / 2
            yield f"fingers that take {half:.2g} s, not {cap.after:.2g} s", ruled(after=half)
        elif isinstance(cap, caps.Reach):
            yield _RISKY.format("reach", 2 * cap.reach), ruled(reach=2 * cap.reach)
        elif isinstance(cap, caps.Spin):
            yield _RISKY.format("spin", 2 * cap.spin), ruled(spin=2 * cap.spin)
        elif isinstance(cap, caps.Turning):
            yield _RISKY.format("lambda", 0), ruled(lam=0.0)
    for cause, (field, factor, words) in _OF_THE_ROBOT.items():
        groups = tuple(_scaled(group, field, factor) for group in track.profile.groups)
        if cause in causes and groups != track.profile.groups:
            yield words, replace(track, profile=replace(track.profile, groups=groups))


def _scaled(group: Group, field: str, factor: float) -> Group:
    default = group.top_step if field in ("max_step", "max_change") else None
    if (value := getattr(group, field) or default) is None:
        return group
    if isinstance(value, tuple):
        return replace(group, **{field: tuple(each * factor for each in value)})
    return replace(
        group, **{field: value * factor if isinstance(value, int | float) else value.times(factor)}
    )
