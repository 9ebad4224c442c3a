"""What every measure needs: processes on loopback, and runs that take turns."""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
import psutil
from numpy.typing import NDArray

Samples = NDArray[np.float64]
"""A row for each repeat."""

_Result = TypeVar("_Result")
_ROOT = Path(__file__).parents[2]


class Server(NamedTuple):
    """A process, and where it listens."""

    process: psutil.Popen
    address: str
    metrics: str | None
    proxy: str | None


@dataclass
class Bench:
    """One measure's surroundings. Whatever it starts ends with `stack`."""

    stack: ExitStack
    folder: Path
    quick: bool

    def count(self, full: int) -> int:
        """How many samples a run takes."""
        return max(2, full // 10) if self.quick else full

    def in_turns(self, repeats: int, *sides: Callable[[], _Result]) -> list[list[_Result]]:
        """Each side's results. The order is reversed every round, so that a drift favours none."""
        turns: list[tuple[Callable[[], _Result], list[_Result]]] = [(side, []) for side in sides]
        for round_ in range(1 if self.quick else repeats):
            for side, results in turns[:: -1 if round_ % 2 else 1]:
                results.append(side())
        return [results for _, results in turns]

    def pooled(self, repeats: int, turns: int, *sides: Callable[[], list[float]]) -> list[Samples]:
        """For each side and repeat, the samples of many short turns.

        A shared machine changes its pace every few seconds, and long turns would measure that.
        """
        runs = [self.in_turns(turns, *sides) for _ in range(1 if self.quick else repeats)]
        return [np.array([np.concatenate(run) for run in side]) for side in zip(*runs, strict=True)]

    def sidecar(self, *options: object, profile: object = "libero") -> Server:
        """Start `freespeed serve`."""
        ports = ("--listen", "127.0.0.1:0", "--metrics", "127.0.0.1:0")
        state = ("--state-dir", tempfile.mkdtemp(dir=self.folder))
        return self._start("freespeed", "serve", "--profile", profile, *ports, *state, *options)

    def helper(self, module: str, *arguments: object) -> Server:
        """Start a module of `benchmarks.overhead.processes`."""
        return self._start(f"benchmarks.overhead.processes.{module}", *arguments)

    def _start(self, *command: object) -> Server:
        with tempfile.NamedTemporaryFile(dir=self.folder, delete=False) as output:
            process = psutil.Popen(
                [sys.executable, "-m", *map(str, command)],
                cwd=_ROOT,
                stdout=output,
                stderr=subprocess.STDOUT,
            )
        self.stack.callback(stop, process)
        log = Path(output.name)
        while process.poll() is None:
            for line in log.read_text().split("\n")[:-1]:
                if '"serving"' in line:
                    said = json.loads(line)
                    return Server(process, said["address"], said.get("metrics"), said.get("proxy"))
            time.sleep(0.003)
        raise RuntimeError(f"{command[0]} did not start: {log.read_text()}")


def stop(process: psutil.Popen) -> None:
    """End a process that a bench started."""
    if process.poll() is None:
        process.kill()
        process.wait()


def timed(call: Callable[..., object], *arguments: object) -> float:
    """The seconds that one call takes."""
    began = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - began
