"""Single calls, beside a bare round trip."""

import queue
import time
from collections.abc import Iterator
from functools import partial

import grpc
import numpy as np

import freespeed
from benchmarks.overhead.bench import Bench, timed
from benchmarks.overhead.floor import Floor
from benchmarks.overhead.inputs import waves
from benchmarks.overhead.processes import COMMAND
from benchmarks.overhead.table import Row, compare
from freespeed.evaluation.task import EMBEDDED_PROFILE
from freespeed.motion.response import Model, lagging, side_by_side
from freespeed_client import DriverClient, PolicyClient
from freespeed_client.v1 import speed_control_pb2 as pb
from freespeed_client.v1.speed_control_pb2_grpc import SpeedControlStub

_REPEATS, _TURNS = 9, 10
_HORIZON = 10
_SETTLE_SECONDS = 0.002


def _echoes(floor: Floor, count: int) -> list[float]:
    with floor.stream() as exchange:
        return [timed(exchange, COMMAND) for _ in range(count)]


def step(bench: Bench) -> Iterator[Row]:
    """A moving robot's `step()`. Between steps both sides send a chunk every horizon, untimed."""
    yield from _step(bench, "`step()`", bench.sidecar().address, None)


def step_while_learning(bench: Bench) -> Iterator[Row]:
    """The same with the measured state of an arm that lags: at 1×, and at 2×, where it is led."""
    model = side_by_side([lagging(0.1, 20.0)] * 6, np.ones(6))
    for rate, doing in ((1, "learning"), (2, "learning and leading")):
        address = bench.sidecar("--rate", rate, profile=EMBEDDED_PROFILE).address
        yield from _step(bench, f"`step()`, {doing}", address, model)


def _step(bench: Bench, title: str, address: str, model: Model | None) -> Iterator[Row]:
    floor, count = Floor(bench), bench.count(200)
    policy = bench.stack.enter_context(PolicyClient(address))
    rows = waves(2 * count + 6 * _HORIZON, 7) * [1, 1, 1, 0.1, 0.1, 0.1, 0]
    horizon = policy.status().horizon

    def ours() -> list[float]:
        seconds, sent, position = [], 0, 0.0
        state, robot = (np.zeros(7), np.zeros(12)) if model else (None, None)
        with DriverClient(address, clock="driver") as driver:
            driver.reset()
            for _ in range(count):
                while sent - position < horizon:
                    receipt = policy.submit(rows[sent : sent + 2 * horizon], continues=True)
                    assert not receipt.replaced
                    sent += horizon
                began = time.perf_counter()
                command = driver.step(state)
                seconds.append(time.perf_counter() - began)
                assert not command.hold, command.hold_reason
                position = command.source_position
                if model:
                    robot = model.carried @ robot + model.driven @ command.action[:6]
                    state[:6] += robot[:6]
        assert not model or policy.status().response == "agrees"
        return seconds

    def bare() -> list[float]:
        seconds = []
        with floor.stream() as exchange:
            for tick in range(count):
                if tick % _HORIZON == 0:
                    floor.call(rows[: 2 * _HORIZON].tobytes())
                seconds.append(timed(exchange, COMMAND))
        return seconds

    runs = bench.pooled(_REPEATS, _TURNS, ours, bare)
    for name, share in (("median", 50), ("p99", 99)):
        yield compare(f"{title}, {name}", *np.percentile(runs, share, axis=2), "µs")


def submit(bench: Bench) -> Iterator[Row]:
    """A lockstep driver is waiting, so the sidecar makes the first command before it answers."""
    address, floor, count = bench.sidecar(profile="aloha").address, Floor(bench), bench.count(10)
    policy = bench.stack.enter_context(PolicyClient(address))
    channel = bench.stack.enter_context(grpc.insecure_channel(address))
    updates: queue.SimpleQueue[pb.StreamCommandsRequest | None] = queue.SimpleQueue()
    bench.stack.callback(updates.put, None)
    updates.put(pb.StreamCommandsRequest(hello=pb.Hello(clock=pb.CLOCK_DRIVER, lockstep=True)))
    commands = SpeedControlStub(channel).StreamCommands(iter(updates.get, None))
    next(commands)
    chunk = waves(50, 14)

    def ours() -> float:
        policy.reset()
        updates.put(pb.StreamCommandsRequest(state=chunk[0]))
        time.sleep(_SETTLE_SECONDS)
        seconds = timed(policy.submit, chunk)
        assert not next(commands).command.hold
        return seconds

    def bare() -> float:
        floor.call(b"")
        time.sleep(_SETTLE_SECONDS)
        return timed(floor.call, chunk.tobytes())

    runs = bench.pooled(
        _REPEATS,
        _TURNS,
        lambda: [ours() for _ in range(count)],
        lambda: [bare() for _ in range(count)],
    )
    yield compare("`SubmitChunk` of 50 × 14, to its first command", *np.median(runs, 2), "µs")


def retime(bench: Bench) -> Iterator[Row]:
    """`freespeed.retime` in this process, to rate 2."""
    floor, count, chunk = Floor(bench), bench.count(100), waves(12, 7)

    def ours(rule: str) -> list[float]:
        return [timed(freespeed.retime, chunk, 2.0, "libero", rule) for _ in range(count)]

    rules = ("guarded", "freespeed")
    sides = [partial(ours, rule) for rule in rules]
    samples = bench.pooled(_REPEATS, _TURNS, *sides, partial(_echoes, floor, count))
    *runs, bare = np.median(samples, 2)
    for rule, run in zip(rules, runs, strict=True):
        yield compare(f"`retime` of 12 × 7, `{rule}`", run, bare, "µs")


def aio_echo(bench: Bench) -> Iterator[Row]:
    """The two kinds of server that grpcio has, with the same client."""
    sides = [partial(_echoes, Floor(bench, m), bench.count(100)) for m in ("bare", "bare_aio")]
    runs = bench.pooled(_REPEATS, _TURNS, *sides)
    yield compare("Bare echo, threads beside `grpc.aio`", *np.median(runs, 2), "µs")
