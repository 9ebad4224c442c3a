"""Draws the manual's pictures into docs/images, from the real engine and the saved results.

python -m scripts.manual.pictures
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import freespeed
from benchmarks.closed_loop import rows
from benchmarks.closed_loop.parts import ON_STATE
from freespeed.engine import events
from freespeed.engine.driver import Driver
from freespeed.engine.engine import Engine
from freespeed.motion.profile_files import validate_profile

ROOT = Path(__file__).resolve().parents[2]
HZ, LAG, TRAVEL_TIME = 50, 0.15, 0.5
GREY, BLUE, ORANGE, GREEN = "#999999", "#0072b2", "#d55e00", "#009e73"


def profile(horizon: int = 500) -> freespeed.Profile:
    """Targets of a hand in a plane, in centimetres, and a gripper."""
    hand = {"name": "hand", "kind": "position", "columns": [0, 1], "mode": "absolute", "lag": LAG}
    limits = {"top_step": 0.5, "max_step": 2.0, "max_change": 0.3, "max_jump": 15.0}
    hand |= {name: {"length": size} for name, size in limits.items()}
    gripper = {"name": "gripper", "kind": "gripper", "columns": [2], "gripper": "binary"}
    gripper |= {"thresholds": [0.5], "open": "low", "travel_time": TRAVEL_TIME}
    fields = {"version": 1, "name": "plane", "hz": HZ, "horizon": horizon, "learn": False}
    return validate_profile(fields | {"groups": [hand, gripper]}, "pictures")


@dataclass
class Run:
    """What the engine and the arm did, tick by tick."""

    commands: list = field(default_factory=list)
    arm: list = field(default_factory=list)
    replies: list = field(default_factory=list)
    """The tick of each observation, the tick of its reply, the rows, and how many were skipped."""

    @property
    def actions(self) -> np.ndarray:
        return np.array([command.action or [np.nan] * 3 for command in self.commands])

    @property
    def seconds(self) -> np.ndarray:
        return np.arange(len(self.commands)) / HZ


def run(engine: Engine, seconds: float, policy: Callable, latency: int = 0) -> Run:
    """An arm that lags, under a `policy` that takes `latency` ticks to answer its last target."""
    done, waiting = Run(), None
    target, place, speed = np.zeros((3, 3))
    engine.handle(0, events.ConnectDriver(Driver(HZ)))
    engine.handle(0, events.ConnectPolicy())
    for tick in range(round(seconds * HZ)):
        now = tick / HZ
        engine.handle(now, events.Report(None, place, True))
        if (request := engine.handle(now, events.Ask())) and (chunk := policy(target)) is not None:
            waiting = tick, request.id, chunk
        if waiting and tick == waiting[0] + latency:
            receipt = engine.handle(now, events.Submit(waiting[2], waiting[1]))
            done.replies.append((waiting[0], tick, waiting[2], receipt.chunk.skip))
        done.commands.append(command := engine.handle(now, events.Tick()))
        target = np.array(command.action or target)
        for _ in range(20):  # A critically damped servo.
            speed = speed + (4 * (target - place) / LAG**2 - 4 * speed / LAG) / (20 * HZ)
            place = place + speed / (20 * HZ)
        done.arm.append(place)
    return done


def play(chunk: np.ndarray, rate: float, rule: str = "guarded") -> Run:
    """One chunk, and a second of rest after it."""
    chunks = iter([np.vstack([chunk, np.tile(chunk[-1], (HZ, 1))])])
    engine = Engine(profile(), rule, rate)
    return run(engine, len(chunk) / HZ / min(rate, 1) + 1, lambda _: next(chunks, None))


def eased(count: int) -> np.ndarray:
    """From 0 to 1 in so many rows, from rest to rest."""
    return (1 - np.cos(np.linspace(0, np.pi, count))) / 2


def figure(*grid: int, height: float = 3.4, **sharing: bool) -> tuple[Figure, np.ndarray]:
    drawing = Figure((8, height), layout="constrained")
    axes = drawing.subplots(*grid, squeeze=False, **sharing).ravel()
    for each in axes:
        each.spines[["top", "right"]].set_visible(False)
    return drawing, axes


def retimed() -> Figure:
    """One chunk's commands at three rates."""
    drawing, (axes,) = figure(1, 1, height=3)
    chunk = np.outer(6 * eased(25), [1, 0, 0])
    for rate, colour in ((2, ORANGE), (1, GREY), (0.5, BLUE)):
        x = freespeed.retime(chunk, rate, profile(), "guarded:response=0").actions[:, 0]
        label = f"{rate:g}×: {len(x)} commands"
        axes.plot(np.arange(len(x)) / HZ, x, "o-", color=colour, ms=4, lw=1, label=label)
    axes.set(xlabel="Time (s)", ylabel="Target (cm)")
    axes.legend(frameon=False, loc="lower right")
    return drawing


def lead() -> Figure:
    """A bend at 3×, without the lead and with it."""
    drawing, panels = figure(1, 2, height=3.6, sharex=True, sharey=True)
    angles = np.pi * eased(110)
    chunk = np.column_stack([12 * np.sin(angles), 5 - 5 * np.cos(angles), 0 * angles])
    meant = np.array(play(chunk, 1).arm)
    rules = {"vanilla at rate 3: no lead": "vanilla", "guarded at rate 3: led": "guarded"}
    for axes, (title, rule) in zip(panels, rules.items(), strict=True):
        fast = play(chunk, 3, rule)
        axes.plot(*meant.T[:2], color=GREY, lw=5, alpha=0.5, label="The arm at 1×")
        axes.plot(*fast.actions.T[:2], ".", color=ORANGE, label="Commands")
        axes.plot(*np.array(fast.arm).T[:2], color=BLUE, label="The arm")
        axes.set(title=title, xlabel="x (cm)", aspect="equal")
    panels[0].set(ylabel="y (cm)")
    panels[0].legend(frameon=False, loc="center left")
    return drawing


def splice() -> Figure:
    """A reply that comes 160 ms late, and turns away from the chunk that is running."""
    drawing, (axes,) = figure(1, 1, height=3)
    steps = iter([(0.3, 0, 0), (0.3, 0.08, 0)])

    def policy(target: np.ndarray) -> np.ndarray | None:
        step = next(steps, None)
        return step and target + np.outer(np.arange(1, 41), step)

    done = run(Engine(profile(horizon=25)), 1.2, policy, latency=8)
    (_, _, old, _), (asked, came, new, skip) = done.replies
    axes.plot(*old.T[:2], "o", color=GREY, ms=4, label="The running chunk")
    axes.plot(*new[: int(skip)].T[:2], "o", color=BLUE, ms=4, mfc="none", label="Skipped rows")
    axes.plot(*new[int(skip) :].T[:2], "o", color=BLUE, ms=4, label="The reply")
    axes.plot(*done.actions.T[:2], color=ORANGE, label="Commands")
    for tick, text in ((asked, "the policy\nis asked"), (came, "its reply\narrives")):
        x, y, _ = done.actions[tick - 1]
        axes.annotate(text, (x, y), (x, -0.9), ha="center", arrowprops={"arrowstyle": "->"})
    axes.set(xlabel="x (cm)", ylabel="y (cm)", xlim=(2, 13), ylim=(-1.1, 2.3))
    axes.legend(frameon=False, loc="upper left")
    return drawing


def fingers() -> Figure:
    """A reach, a grasp and a retreat at 3×."""
    drawing, (path, strides) = figure(2, 1, height=4, sharex=True)
    x = np.r_[16 * eased(80), np.full(25, 16), 16 - 16 * eased(80)]
    done = play(np.column_stack([x, 0 * x, np.arange(len(x)) >= 80]), 3)
    closes = done.seconds[np.argmax(done.actions[:, 2] > 0.5)]
    end = done.seconds[[command.position < len(x) for command in done.commands]][-1]
    path.plot(done.seconds, np.array(done.arm)[:, 0], color=BLUE)
    path.text(closes + TRAVEL_TIME / 2, 7, "the fingers close", color=GREEN, ha="center")
    path.set(ylabel="The arm (cm)")
    strides.axhline(3, color=GREY, ls="--", label="The rate")
    strides.plot(done.seconds, [c.stride for c in done.commands], color=ORANGE, label="The stride")
    strides.set(xlabel="Time (s)", ylabel="Rows per period", xlim=(0, end), ylim=(0, 3.3))
    strides.legend(frameon=False, loc="lower left", ncols=2)
    for axes in (path, strides):
        axes.axvspan(closes, closes + TRAVEL_TIME, color=GREEN, alpha=0.12, lw=0)
    return drawing


def success() -> Figure:
    """The closed-loop benchmark's success and speed at each rate."""
    drawing, panels = figure(1, 2, height=3.6)
    tasks: dict[str, dict[float, tuple[float, float]]] = {}
    for row in rows.read(ROOT / "benchmarks/closed_loop/results", "real_time"):
        if row["task"] in ON_STATE:
            cells = tasks.setdefault(row["task"], {1.0: (100 * row["reference_success"], 1.0)})
            cells[row["rate"]] = 100 * row["success"], row["real_time_rate"] or np.nan
    rates = sorted(set.intersection(*map(set, tasks.values())))
    figures = np.array([[cells[rate] for rate in rates] for cells in tasks.values()]).T
    labels = ("Success (%)", "Task speed (× the policy alone)")
    for axes, each, label in zip(panels, figures, labels, strict=True):
        axes.plot(rates, each, color=GREY, lw=0.7, alpha=0.6)[0].set_label("One task")
        axes.plot(rates, np.nanmean(each, 1), "o-", color=BLUE, label=f"Mean of {len(tasks)}")
        axes.set(xlabel="Rate asked for", ylabel=label, xscale="log", ylim=(0, None))
        axes.set_xticks(rates, [f"{rate:g}×" for rate in rates])
        axes.minorticks_off()
    panels[0].set_ylim(0, 103)
    panels[0].legend(frameon=False, loc="lower left")
    return drawing


if __name__ == "__main__":
    for draw in (retimed, lead, splice, fingers, success):
        draw().savefig(ROOT / f"docs/images/{draw.__name__}.png", dpi=110)
