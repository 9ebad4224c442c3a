"""`Retimer.step()`, beside the round trip that it saves."""

import time
from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks.overhead.bench import Bench, timed
from benchmarks.overhead.floor import Floor
from benchmarks.overhead.inputs import OBSERVATION, waves
from benchmarks.overhead.processes import COMMAND
from benchmarks.overhead.table import Row, compare
from freespeed import Retimer

_REPEATS, _TURNS = 9, 10
_SIZES = {"small": {"observation/state": np.zeros(8)}, "300 kB": OBSERVATION}


def _steps(profile: str, observation: object, count: int) -> list[float]:
    """The policy takes no time, and the arm is wherever it was sent."""
    rows = waves(count + 50, 7 if profile == "libero" else 14)
    state, seconds = rows[0], []
    retimer = Retimer(lambda _: rows[len(seconds) :][:50], profile)
    for _ in range(count):
        began = time.perf_counter()
        command = retimer.step(observation, state)
        seconds.append(time.perf_counter() - began)
        assert not command.hold, command.hold_reason
        state = command.action
    return seconds


def retimer(bench: Bench) -> Iterator[Row]:
    """The median is a step within a chunk. The mean includes those that take in a new one."""
    floor, count = Floor(bench), bench.count(200)

    def echoes() -> list[float]:
        with floor.stream() as exchange:
            return [timed(exchange, COMMAND) for _ in range(count)]

    cases = [("libero", "small"), ("libero", "300 kB"), ("aloha", "300 kB")]
    sides = [partial(_steps, profile, _SIZES[size], count) for profile, size in cases]
    *runs, bare = bench.pooled(_REPEATS, _TURNS, *sides, echoes)
    for (profile, size), run in zip(cases, runs, strict=True):
        name = f"`Retimer.step()`, `{profile}`, {size} observation"
        yield compare(f"{name}, median", np.median(run, 1), np.median(bare, 1), "µs")
        yield compare(f"{name}, mean", run.mean(1), bare.mean(1), "µs")
