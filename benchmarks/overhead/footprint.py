"""Memory, starting, and growth with the size of a chunk."""

import gc
import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from statistics import median

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc

from benchmarks.overhead.bench import Bench, stop, timed
from benchmarks.overhead.floor import Floor
from benchmarks.overhead.inputs import waves
from benchmarks.overhead.table import Row, compare
from freespeed.engine import events
from freespeed.engine.driver import Driver
from freespeed.engine.engine import Engine
from freespeed.motion.profile_files import validate_profile

_REPEATS = 7
_ONE_CALL = "import grpc, sys; grpc.insecure_channel(sys.argv[1]).unary_unary('/Bare/Call')(b'')"


def _player(rows: int, columns: int) -> Callable[[], None]:
    """Submits one chunk of joint increments to an engine at rate 2, and takes all its commands."""
    limits = {name: {"per_axis": 1.0} for name in ("top_step", "max_step", "max_change")}
    joints = {"name": "arm", "kind": "joints", "mode": "increment", "columns": [*range(columns)]}
    profile = {"version": 1, "name": "joints", "hz": 50, "horizon": rows}
    engine = Engine(validate_profile({**profile, "groups": [joints | limits]}, "joints"), rate=2.0)
    engine.handle(0.0, events.ConnectDriver(Driver(50, lockstep=True)))
    chunk = waves(rows, columns)

    def play() -> None:
        engine.handle(0.0, events.Reset())
        engine.handle(0.0, events.Submit(chunk))
        while engine.handle(0.0, events.Tick()):
            engine.handle(0.0, events.Report())
        assert engine.position > rows - 1

    play()
    return play


def scaling(bench: Bench) -> Iterator[Row]:
    """The engine alone, in this process."""

    def cost(play: Callable[[], None]) -> tuple[float, int]:
        seconds = median(timed(play) for _ in range(bench.count(10)))
        gc.collect()  # Empties Python's free lists, whose reuse tracemalloc would not see.
        tracemalloc.start()
        play()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return seconds, peak

    sides = [partial(cost, _player(*size)) for size in ((50, 14), (500, 14), (50, 140))]
    usual, *larger = ([*zip(*run, strict=True)] for run in bench.in_turns(_REPEATS, *sides))
    for name, (seconds, peaks) in zip(("rows", "columns"), larger, strict=True):
        yield compare(f"Ten times the {name}, time", seconds, usual[0], "ms")
        yield compare(f"Ten times the {name}, memory", peaks, usual[1], "KiB")


def start(bench: Bench) -> Iterator[Row]:
    """From starting the process until it has answered its first call."""

    def ours() -> tuple[float, int]:
        began, sidecar = time.perf_counter(), bench.sidecar()
        with grpc.insecure_channel(sidecar.address) as channel:
            health = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
        assert health.status == health.SERVING
        cost = time.perf_counter() - began, sidecar.process.memory_info().rss
        stop(sidecar.process)
        return cost

    def bare() -> tuple[float, int]:
        began, floor = time.perf_counter(), Floor(bench)
        floor.call(b"")
        cost = time.perf_counter() - began, floor.server.process.memory_info().rss
        stop(floor.server.process)
        return cost

    ours(), bare()  # These fill the caches.
    runs = bench.in_turns(_REPEATS, ours, bare)
    seconds, memory = zip(*(zip(*run, strict=True) for run in runs), strict=True)
    yield compare("Resident memory", *memory, "MiB")
    yield compare("Start until healthy", *seconds, "ms")


def rate_command(bench: Bench) -> Iterator[Row]:
    """Beside a script that imports grpcio and makes one call."""
    run = partial(subprocess.run, check=True, capture_output=True)
    ours = [sys.executable, "-m", "freespeed", "rate", "2", "--address", bench.sidecar().address]
    bare = [sys.executable, "-c", _ONE_CALL, Floor(bench).server.address]
    run(ours), run(bare)  # These fill the caches.
    runs = bench.in_turns(_REPEATS, partial(timed, run, ours), partial(timed, run, bare))
    yield compare("`freespeed rate 2`, from start to exit", *runs, "ms")
