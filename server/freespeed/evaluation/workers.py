"""Episodes in several processes."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, as_completed

from freespeed.errors import FreeSpeedError
from freespeed.evaluation.episode import EpisodeResult
from freespeed.evaluation.task import Job, Rig, Task

_rig: Rig | None = None
"""In a worker, made for its first job."""


class Workers:
    """Each starts when it is first needed, and stays. One process means this one, on `rig`."""

    def __init__(self, rig: Rig, processes: int) -> None:
        self._rig, self._processes = rig, processes
        self._pool: ProcessPoolExecutor | None = None

    def run(self, jobs: Sequence[Job]) -> Iterator[tuple[int, EpisodeResult]]:
        """The index of each job with its episode, as it ends."""
        if min(self._processes, len(jobs)) <= 1:
            yield from enumerate(map(self._rig.run, jobs))
            return
        # Simulators and GPU runtimes do not survive a fork.
        context = multiprocessing.get_context("spawn")
        pool = self._pool = self._pool or ProcessPoolExecutor(self._processes, context, _start)
        try:
            futures = {pool.submit(_run, self._rig.task, job): i for i, job in enumerate(jobs)}
            yield from ((futures[future], future.result()) for future in as_completed(futures))
        except BrokenExecutor:
            raise FreeSpeedError(
                "a worker process died, perhaps for lack of memory: run again with fewer "
                "--processes"
            ) from None

    def close(self) -> None:
        """End the processes, and with them the jobs that have not begun."""
        if self._pool:
            self._pool.shutdown(cancel_futures=True)


def _start() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle.
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


def _run(task: Task, job: Job) -> EpisodeResult:
    global _rig
    _rig = _rig or Rig(task)
    return _rig.run(job)
