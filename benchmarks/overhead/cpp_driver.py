"""The C++ driver, beside a bare C++ client."""

import subprocess
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.overhead.bench import Bench
from benchmarks.overhead.inputs import OBSERVATION, waves
from benchmarks.overhead.table import Row, compare
from freespeed_client import PolicyClient
from freespeed_client.arrays import write_observation
from freespeed_client.v1 import speed_control_pb2 as pb

_PROGRAM = Path(__file__).parents[2] / "build/cpp-overhead/steps"
_BUILD = (
    "cmake -S benchmarks/overhead/cpp -B build/cpp-overhead -DCMAKE_BUILD_TYPE=Release && "
    "cmake --build build/cpp-overhead"
)
_REPEATS, _TURNS = 9, 5
_OBSERVATIONS = {"a small observation": {"state": np.zeros(8)}, "two images": OBSERVATION}


def _steps(client: str, address: str, count: int, report: bytes) -> list[float]:
    command = [_PROGRAM, client, address, str(count)]
    output = subprocess.run(command, input=report, stdout=subprocess.PIPE, check=True).stdout
    return [float(line) for line in output.split()]


def step(bench: Bench) -> Iterator[Row]:
    """A moving robot's `Step` on the driver's clock, with an observation in every message."""
    if not _PROGRAM.exists():
        yield Row("C++ `Step`", f"skipped, since it is not built: `{_BUILD}`")
        return
    count = bench.count(200)
    address, bare = bench.sidecar("--horizon", 2 * count).address, bench.helper("bare_commands")
    policy = bench.stack.enter_context(PolicyClient(address))

    def with_sidecar(client: str, report: bytes) -> list[float]:
        while policy.status().driver_connected:  # Its leaving would discard the chunk.
            time.sleep(0.001)
        policy.reset()
        policy.submit(waves(2 * count, 7))
        return _steps(client, address, count, report)

    for name, observation in _OBSERVATIONS.items():
        message = pb.StreamCommandsRequest()
        write_observation(observation, message.observation)
        report = message.SerializeToString()
        sides = [partial(with_sidecar, client, report) for client in ("driver", "bare")]
        sides.append(partial(_steps, "bare", bare.address, count, report))
        ours, bare_client, floor = np.median(bench.pooled(_REPEATS, _TURNS, *sides), 2)
        yield compare(f"C++ `Step` with {name}", ours, floor, "µs")
        yield compare("The same, beside a bare C++ client of the sidecar", ours, bare_client, "µs")
