"""Episodes in several processes."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Generator, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, as_completed

from freespeed.errors import FreeSpeedError
from freespeed.evaluation.cells import Cell
from freespeed.evaluation.episode import Episode
from freespeed.evaluation.task import Rig, Task

Job = tuple[Cell, int]
"""A cell and a seed."""

_rig: Rig | None = None
"""In a worker, made for its first job."""


def run_jobs(
    rig: Rig, jobs: Sequence[Job], processes: int
) -> Generator[tuple[Job, Episode], None, None]:
    """Each job with its episode, as it ends. One process means this one, on `rig`."""
    processes = min(processes, len(jobs))
    if processes <= 1:
        yield from ((job, rig.run(*job)) for job in jobs)
        return
    # Simulators and GPU runtimes do not survive a fork.
    pool = ProcessPoolExecutor(processes, multiprocessing.get_context("spawn"), _start)
    try:
        futures = {pool.submit(_run, rig.task, job): job for job in jobs}
        yield from ((futures[future], future.result()) for future in as_completed(futures))
    except BrokenExecutor:
        raise FreeSpeedError(
            "a worker process died, perhaps for lack of memory: run again with fewer --processes"
        ) from None
    finally:
        pool.shutdown(cancel_futures=True)


def _start() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle.
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


def _run(task: Task, job: Job) -> Episode:
    global _rig
    _rig = _rig or Rig(task)
    return _rig.run(*job)
