"""The benchmark's tasks, and what each of its parts runs on them."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.closed_loop import meta_world
from freespeed.evaluation import Cell, Task
from freespeed.motion.profile import Profile
from freespeed.motion.profile_files import load_profile, validate_profile

HERE = Path(__file__).parent
_CAPS = "freespeed.motion.rules.caps"


def _task(env: str, policy: str, profile: str, max_steps: int, settle_steps: int = 0) -> Task:
    file = HERE / "profiles" / f"{profile}.toml"
    return Task(f"{__package__}.{env}", f"{__package__}.{policy}", file, max_steps, settle_steps)


TASKS = {
    "can": _task("tasks:can", "policies:can", "increments", 260, 10),
    "stack": _task("tasks:stack", "policies:stack", "increments", 200, 10),
    "stack_joints": _task("tasks:stack_joints", "policies:stack_joints", "joints", 200, 10),
    "can2": _task("tasks:can", "policies:can2", "increments", 260, 10),
    "pusht": _task("pusht:Task", "pusht:Policy", "pusht", 600),
    **{
        name: _task(
            f"meta_world.tasks:BY_NAME.{name}",
            f"meta_world.policies:BY_NAME.{name}",
            "meta_world",
            300,
        )
        for name in meta_world.NAMES
    },
    "pusht_pixels": _task("pusht:with_pixels", "pusht_pixels.policy:Policy", "pusht", 600),
}
TUNED = ("can", "stack", "stack_joints", "can2", "pusht")
"""The tasks that have a profile in tuned/."""
ON_STATE = (*TUNED, *meta_world.NAMES)
"""The tasks whose policies see state. Means are over these, and `pusht_pixels` stands beside."""
ON_INCREMENTS = ("can", "stack")
"""The tasks that run all the paper's rules."""

REPORT_SEED = 100_000
"""Policies were made with seeds below 10,000, and `tune` takes those from 10,000."""
LATENCY = 100.0
"""How long a reply takes in real time, in milliseconds."""
SLOW, FAST = (0.2, 0.3, 0.5), (1.5, 2.0, 3.0, 4.0)
FACTORS = (1.0, 1.25, 1.5, 2.0, 2.5, 3.0)
BEST_FACTOR = {1.5: 1.5, 2.0: 1.5, 3.0: 2.0, 4.0: 2.0}
"""For `constant`: the best joint score over both tasks in the part `factors`."""


class Ablation(NamedTuple):
    """What to run without one thing: a rule with options, a change to the profile, or a patch."""

    rate: float
    rule: str = "guarded"
    change: Callable[[dict[str, Any]], dict[str, Any]] | None = None
    """From the fields of a task's profile to those that run."""
    patch: tuple[str, object] | None = None
    """For a part that has no option: a name in the engine, and what takes its place."""


ABLATIONS = {
    "Learning": Ablation(4.0, change=lambda fields: fields | {"learn": False}),
    "The lead": Ablation(4.0, "guarded:response=0"),
    "The fingers' time (0.25 s instead)": Ablation(4.0, "guarded:after=0.25"),
    "Slowing on contact": Ablation(4.0, patch=("freespeed.engine.learner._TOUCH", 1e9)),
    "The cap on the lead": Ablation(4.0, patch=(f"{_CAPS}.Room.bound", lambda *_: None)),
    "The nearest entry": Ablation(4.0, patch=("freespeed.motion.splice.entry._PULL", 1e9)),
    "`reach` and `spin`": Ablation(4.0, "guarded:reach=1000:spin=1000"),
    "Gentle braking": Ablation(4.0, "guarded:brake=1"),
    "Gentle carrying": Ablation(4.0, patch=(f"{_CAPS}.MaxChange.carrying", 1.0)),
    "The wait for a grasp": Ablation(0.3, patch=("freespeed.motion.rules.guarded._WAIT", 0.0)),
}
"""By what is left out. Each of their rates also runs with nothing left out."""


class Trial(NamedTuple):
    """One row of results. Without a `profile`, it is the task's."""

    cell: Cell
    profile: Profile | None = None
    label: str = ""
    patch: tuple[str, object] | None = None


class Part(NamedTuple):
    """Tasks, and for the name of one its trials, which run on the seeds from `seed`."""

    tasks: tuple[str, ...]
    trials: Callable[[str], list[Trial]]
    seed: int = REPORT_SEED


def task_of(name: str) -> Task:
    """A task with its plain profile."""
    return TASKS[name]


def tuned_file(name: str) -> Path:
    return HERE / "tuned" / f"{name}.toml"


def _real_time(name: str) -> list[Trial]:
    return [Trial(Cell("guarded", rate, 50, LATENCY)) for rate in (4.0, 2.0, 0.3)]


def _latency(name: str) -> list[Trial]:
    return [Trial(Cell("guarded", 4.0, 50, latency)) for latency in (0.0, 20.0, 200.0)]


def _ablations(name: str) -> list[Trial]:
    plain = load_profile(task_of(name).profile)
    rates = dict.fromkeys(ablation.rate for ablation in ABLATIONS.values())
    whole = [("Nothing", Ablation(rate)) for rate in rates]
    return [
        Trial(
            Cell(rule, rate, 20 if rate > 1 else 10, LATENCY),
            validate_profile(change(plain.fields()), name) if change else None,
            label,
            patch,
        )
        for label, (rate, rule, change, patch) in (*whole, *ABLATIONS.items())
    ]


def _first_episode(name: str) -> list[Trial]:
    return [Trial(Cell("guarded", 4.0, 50, LATENCY, warm_ups=0))]


def _tuned(name: str) -> list[Trial]:
    return [Trial(Cell("guarded", 4.0, 100), load_profile(tuned_file(name)))]


def _paper(name: str) -> list[Trial]:
    # Below 1×, `ungated` is `vanilla`, and so is `constant` at the one factor that gives the rate.
    rules = {"vanilla": SLOW + FAST}
    if name in ON_INCREMENTS:
        rules |= {"freespeed": SLOW + FAST, "ungated": FAST}
    return [Trial(Cell(rule, rate, 50)) for rule, rates in rules.items() for rate in rates]


def _factors(name: str) -> list[Trial]:
    return [
        Trial(Cell(f"constant:factor={factor:g}", rate, 6))
        for rate in FAST
        for factor in FACTORS
        if rate / 3 < factor <= rate
    ]


def _constant(name: str) -> list[Trial]:
    return [Trial(Cell(f"constant:factor={f:g}", rate, 50)) for rate, f in BEST_FACTOR.items()]


GUARDED_PARTS = {
    "real_time": Part(tuple(TASKS), _real_time),
    "latency": Part(ON_STATE, _latency),
    "ablations": Part(ON_STATE, _ablations),
    "first_episode": Part(ON_STATE, _first_episode),
    "tuned": Part(TUNED, _tuned),
}
PAPER_PARTS = {
    "paper": Part((*ON_INCREMENTS, "stack_joints"), _paper),
    "factors": Part(ON_INCREMENTS, _factors, seed=10_000),
    "constant": Part(ON_INCREMENTS, _constant),
}
PARTS = GUARDED_PARTS | PAPER_PARTS
