"""The benchmark's tasks, and what each of its parts runs on them."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from benchmarks.closed_loop import meta_world
from freespeed.evaluation import Cell, Task
from freespeed.motion.profile import Profile
from freespeed.motion.profile_files import load_profile, validate_profile

HERE = Path(__file__).parent
_PACKAGE = "benchmarks.closed_loop"

SLOW, FAST = (0.2, 0.3, 0.5), (1.5, 2.0, 3.0, 4.0)
TASKS = {"can": 260, "stack": 200, "stack_joints": 200, "can2": 260, "pusht": 600}
"""Each task, and the steps that it may take at 1×."""
WITH_PAPER = ("can", "stack", "stack_joints")
"""Those on which the paper's rules, and latency, are run."""
ON_INCREMENTS = ("can", "stack")
FACTORS = (1.0, 1.25, 1.5, 2.0, 2.5, 3.0)
BEST_FACTOR = {1.5: 1.5, 2.0: 1.5, 3.0: 2.0, 4.0: 2.0}
"""For `constant`: the best joint score over both tasks in the part `factors`."""


class Trial(NamedTuple):
    """One row of results. Without a `profile`, it is the task's."""

    task: Task
    cell: Cell
    profile: Profile | None = None
    label: str = ""


def task_of(name: str, stock: bool = False) -> Task:
    """A task with its untuned profile; with `stock`, inside robosuite's own input range."""
    if name in meta_world.NAMES:
        return Task(
            f"{_PACKAGE}.meta_world.tasks:BY_NAME.{name}",
            f"{_PACKAGE}.meta_world.policies:BY_NAME.{name}",
            HERE / "profiles" / "meta_world.toml",
            max_steps=300,
            settle_steps=0,
        )
    if name == "pusht":
        profile = HERE / "profiles" / "pusht.toml"
        return Task(f"{_PACKAGE}.pusht:Task", f"{_PACKAGE}.pusht:Policy", profile, TASKS[name])
    suffix, columns = "_stock" if stock else "", "joints" if "joints" in name else "increments"
    return Task(
        f"{_PACKAGE}.tasks:{name.removesuffix('2')}{suffix}",
        f"{_PACKAGE}.policies:{name}",
        HERE / "profiles" / f"{columns}{suffix}.toml",
        max_steps=TASKS[name],
        settle_steps=10,
    )


def _tuned(name: str) -> Profile:
    return load_profile(HERE / "tuned" / f"{name}.toml")


def _each(name: str, rule: str, rates: tuple[float, ...], episodes: int) -> list[Trial]:
    return [Trial(task_of(name), Cell(rule, rate, episodes)) for rate in rates]


def _tuned_at(rates: tuple[float, ...]) -> Callable[[str], list[Trial]]:
    return lambda name: [
        trial._replace(profile=_tuned(name), label="tuned")
        for trial in _each(name, "guarded", rates, 100)
    ]


def _ablations(name: str) -> list[Trial]:
    """The tuned profile at 4×, without one thing. What it does not use is not run."""
    task, tuned = task_of(name), _tuned(name)
    kinds, fast = {group.kind for group in tuned.groups}, tuned.tuning.fast
    options = {
        "response": ("response=0", fast.response),
        "tuned horizon": (f"horizon={tuned.horizon}", (fast.horizon or 99) < tuned.horizon),
        "gripper guard": ("after=0", "gripper" in kinds),
        "approach": ("approach=4", (fast.approach or 4) < 4),
        "reach and top": ("reach=1000:top=4", True),
        "spin": ("spin=1000", "rotation" in kinds),
        "brake": ("brake=1", (fast.brake or 1) < 1),
        "early": ("early=0", fast.early),
        "measured": ("measured=0", fast.measured),
        "turn": ("lambda=0", fast.lam != 0),
        "easing": ("calm=0", fast.calm != 0),
    }
    trials = [
        Trial(task, Cell(f"guarded:{option}", 4.0, 100), tuned, label)
        for label, (option, used) in options.items()
        if used
    ]
    fields = tuned.fields()
    for group in (group for group in fields["groups"] if "max_change" in group):
        group["max_change"] = {"length": 1e6}
    trials.append(Trial(task, Cell("guarded", 4.0, 100), validate_profile(fields, name), "change"))
    if name == "can2":
        by_tick = {"env": f"{task.env}_by_tick", "policy": f"{task.policy}_by_tick"}
        trials.append(Trial(replace(task, **by_tick), Cell("guarded", 4.0, 100), tuned, "history"))
    return trials


def _latency(name: str) -> list[Trial]:
    cell, task = Cell("guarded", 2.0, 100, 200.0), task_of(name)
    return [Trial(task, cell), Trial(task, cell, _tuned(name), "tuned")] * (name in WITH_PAPER)


def _paper(name: str) -> list[Trial]:
    # Below 1×, `ungated` is `vanilla`, and so is `constant` at the one factor that gives the rate.
    trials = _each(name, "vanilla", SLOW + FAST, 50) * (name in WITH_PAPER)
    if name in ON_INCREMENTS:
        trials += _each(name, "freespeed", SLOW + FAST, 50) + _each(name, "ungated", FAST, 50)
    return trials


def _factors(name: str) -> list[Trial]:
    return [
        Trial(task_of(name), Cell(f"constant:factor={factor:g}", rate, 6))
        for rate in FAST
        for factor in FACTORS
        if name in ON_INCREMENTS and rate / 3 < factor <= rate
    ]


def _constant(name: str) -> list[Trial]:
    cells = [Cell(f"constant:factor={f:g}", rate, 50) for rate, f in BEST_FACTOR.items()]
    return [Trial(task_of(name), cell) for cell in cells if name in ON_INCREMENTS]


def _stock(name: str) -> list[Trial]:
    cells = [Cell("guarded", rate, 50) for rate in (2.0, 4.0) if name in ON_INCREMENTS]
    return [Trial(task_of(name, stock=True), cell) for cell in cells]


PARTS: dict[str, Callable[[str], list[Trial]]] = {
    "tuned_fast": _tuned_at(FAST),
    "tuned_slow": _tuned_at(SLOW),
    "fast": lambda name: _each(name, "guarded", FAST, 100),
    "slow": lambda name: _each(name, "guarded", SLOW, 100),
    "ablations": _ablations,
    "latency": _latency,
    "paper": _paper,
    "factors": _factors,
    "constant": _constant,
    "stock": _stock,
}
