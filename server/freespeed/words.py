"""A status and the episode log, for a person. The commands and the console share these words."""

from typing import NamedTuple

from freespeed_client import Episodes, Figure, Limit, LoggedEpisode, RateSummary, Status


class Cause(NamedTuple):
    """One reason for a robot to be slower than asked."""

    phrase: str
    setting: str = ""
    """What governs it, if anything does."""


CAUSES = {
    "gripper": Cause("easing off while the fingers open or close", "the gripper's travel_time"),
    "approach": Cause("easing off on the way to a grasp", "the rule's option approach"),
    "contact": Cause("easing off, because something holds the arm back"),
    "lead": Cause("easing off, so that no command passes the policy's own targets"),
    "top_speed": Cause("at the arm's top speed", "the profile's top_speed"),
    "policy_latency": Cause("waiting for the policy", "the policy's latency and chunk length"),
    "step_limit": Cause(
        "at the limit on the size of a step", "max_step, range, and the options reach and spin"
    ),
    "turn": Cause("easing off for a turn", "the rule's option lambda"),
    "change_limit": Cause(
        "at the limit on how fast the speed may change", "max_change and max_acceleration"
    ),
    "queue_ending": Cause("easing off before a chunk's rows end", "the policy's chunk length"),
    "ramp": Cause("changing to the new rate"),
    "following": Cause("following the arm, which is far behind its targets", "max_jump"),
    "blocked": Cause("the arm has stopped following its targets, and may be pressing on something"),
    "limit": Cause("held back by a limit", "`freespeed limit`"),
    "slow_driver": Cause("the driver takes its commands late", "the driver's loop"),
    "rule": Cause("rounding to whole ticks, or a rule of the paper", "--rule"),
}
"""By the names in `Status.limited_by`. A `rule` is to blame for whatever has no other cause."""

HOLDS = {
    "awaiting_first_chunk": "waiting for the policy's first chunk",
    "starved": "waiting for the policy's next chunk",
    "awaiting_state": "waiting for the driver to say where the robot is",
    "awaiting_observation": "waiting for the driver to send an observation for the policy",
    "chunk_refused": "the policy's last chunk was refused",
    "paused": "the robot holds still until someone resumes",
    "shutdown": "the sidecar is shutting down",
    "no_driver": "no robot is connected",
    "driver_late": CAUSES["slow_driver"].phrase,
} | {name: CAUSES[name].phrase for name in ("limit", "following", "blocked")}
"""Why a robot stands still: by `Status.hold_reason`, or for want of its driver."""

RESPONSES = {
    "none": "none is stated or learnt, so the commands do not make up for the arm's lag",
    "unchecked": "unchecked: the robot has not been measured in motion yet",
    "agrees": "agrees with the measured state",
    "disagrees": "disagrees with the measured state, so it is not used; "
    "correct the state's columns, or any lag or response in the profile",
}

_WHY = {
    "unknown": "with no outcome",
    "discard": "discarded",
    "rate_changed": "in which the rate changed",
    "limited": "slowed by a limit",
    "interrupted": "in which the driver was lost",
    "earlier": "from another profile, rule or policy, or from before `trial --afresh`",
}


def milliseconds(seconds: float) -> str:
    """A short time."""
    return f"{seconds * 1000:.0f} ms"


def ago(seconds: float) -> str:
    """An age."""
    size, unit = (1, "s") if seconds < 90 else (60, "min") if seconds < 5400 else (3600, "h")
    return f"{seconds / size:.0f} {unit} ago"


def allowance(limit: str, rate: float) -> str:
    """What the limit of that name allows."""
    return f"the limit {limit!r} allows {rate:g}x"


def cause(now: Status) -> str:
    """What keeps the speed below the rate, with its figure; empty if nothing does."""
    match now.limited_by:
        case "limit":
            return allowance(now.binding_limit, now.allowed_rate)
        case "slow_driver":
            taken = f"{round(now.driver_measured_hz, 1):g} of {now.driver_hz:g}"
            return f"the driver takes only {taken} commands a second"
        case "policy_latency" if now.policy_latency:
            return f"waiting for the policy, whose replies take {milliseconds(now.policy_latency)}"
        case "policy_latency" if now.policy_wait:
            return f"waiting for the policy, {milliseconds(now.policy_wait)} for a chunk"
    return CAUSES.get(now.limited_by, Cause("")).phrase


def policy(now: Status) -> str:
    """Whether it is there, and how quick."""
    latency = f", {milliseconds(now.policy_latency)} a reply" if now.policy_latency else ""
    return f"connected{latency}" if now.policy_connected else "not connected"


def driver(now: Status) -> str:
    """Whether it is there, and its rate."""
    return f"connected, {now.driver_hz:g} Hz" if now.driver_connected else "not connected"


def problem(text: str, age: float) -> str:
    """A problem and when it happened; empty if there is none."""
    return text and f"{text} ({ago(age)})"


def figure(known: Figure) -> str:
    """A figure's group, values and source."""
    speed = known.name == "top_speed"
    values = ", ".join("unknown" if speed and not x else f"{x:g}" for x in known.values)
    source = "learnt" if known.learnt else "stated"
    return f"{known.group!r} {values} {'a second' if speed else 's'} ({source})"


def limit(one: Limit, binding: str) -> str:
    """A limit and its lease, while the one called `binding` binds."""
    text = f"{one.name!r} {one.rate:g}x"
    if one.state == "awaited":
        text += ", required and not set"
    elif one.state == "lapsed":
        text += f", its lease of {one.lease:g} s has lapsed"
    elif one.lease:
        text += f", {one.lease_left:.1f} of {one.lease:g} s left, then {one.fallback:g}x"
    return text + (" (binds)" if one.name == binding else "")


def episode(logged: LoggedEpisode) -> str:
    """One episode in one line."""
    mark = f"; episodes {_WHY[logged.mark]} do not count" if logged.mark else ""
    outcome = logged.outcome.replace("unknown", "no outcome")
    return f"#{logged.number}: {outcome}, {logged.seconds:.1f} s at {logged.rate:g}x{mark}"


def rates_table(report: Episodes) -> list[tuple[str, ...]]:
    """A head and a row for each rate; empty if there is none."""
    head = ("rate", "success", "95% interval", "cycle time", "speed-up", "successes an hour")
    return [head, *map(_cells, report.rates)] if report.rates else []


def left_out(report: Episodes) -> list[str]:
    """A line for each kind of episode that this table leaves out."""
    return [f"Left out: {n} {_WHY[why]}." for why, n in report.left_out.items()]


def _cells(x: RateSummary) -> tuple[str, ...]:
    return (
        f"{x.rate:g}x",
        f"{x.successes} of {x.episodes}",
        f"{100 * x.success_low:.0f} to {x.success_high:.0%}",
        f"{x.seconds:.1f} s" if x.seconds else "-",
        f"{x.speed_up:.2f}" if x.speed_up else "-",
        f"{x.successes_per_hour:.0f}",
    )
