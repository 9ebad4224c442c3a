"""Shows that a sidecar's memory stays flat: `python -m benchmarks.soak --help`."""

import argparse
import contextlib
import gc
import sys
from collections.abc import Callable, Iterator

import numpy as np
import structlog
from prometheus_client import generate_latest

from freespeed.engine.driver import Driver
from freespeed.engine.events import Submit
from freespeed.motion.profile_files import load_profile
from freespeed.motion.refusal import RefusalError
from freespeed.service.config import Config
from freespeed.service.driver_stream import DriverStream
from freespeed.service.hub import Hub
from freespeed.sidecar import Sidecar
from freespeed_client import DriverClient, OperatorClient, PolicyClient, RefusedError
from freespeed_client.arrays import write_observation
from freespeed_client.v1 import speed_control_pb2 as pb

MAX_NEW_BLOCKS = 2000
MAX_NEW_MIB = 4.0

_COMMANDS_A_DRIVER = 1000
_RATES = (1.0, 2.0, 0.3, 0.0, 4.0)
_CHUNK = np.column_stack([np.full((20, 6), 0.1), np.repeat([-1.0, 1.0, -1.0], [5, 10, 5])])
_OBSERVATION = {"image": np.zeros((32, 32, 3), np.uint8), "prompt": "stack the blocks"}


def _disturb(
    tick: int,
    submit: Callable[[np.ndarray], object],
    set_rate: Callable[[float], object],
    resume: Callable[[], object],
    reset: Callable[[], object],
) -> None:
    if tick % 100 == 0:
        resume()
        set_rate(_RATES[tick // 100 % len(_RATES)])
    if tick % 330 == 0:
        reset()
    if tick % 15 == 0:
        with contextlib.suppress(RefusalError, RefusedError):
            submit(_CHUNK if tick % 150 else _CHUNK * np.nan)


def _in_process(sidecar: Sidecar) -> None:
    hub, driver, update = sidecar.hub, Driver(20.0), pb.StreamCommandsRequest()
    write_observation(_OBSERVATION, update.observation)

    def updates() -> Iterator[pb.StreamCommandsRequest]:
        for tick in range(_COMMANDS_A_DRIVER):
            _disturb(
                tick,
                lambda rows: hub.submit(Submit(rows)),
                lambda rate: hub.set_rate(rate, {}),
                lambda: hub.resume({}),
                lambda: hub.reset({}),
            )
            yield update

    with (
        contextlib.closing(hub.connect_policy()),
        contextlib.closing(hub.connect_driver(driver)) as line,
    ):
        for response in DriverStream(hub, line, driver).run(updates()):
            response.SerializeToString()


def _over_grpc(sidecar: Sidecar) -> None:
    with (
        PolicyClient(sidecar.address) as policy,
        OperatorClient(sidecar.address) as operator,
        DriverClient(sidecar.address, clock="driver", observation=lambda: _OBSERVATION) as driver,
    ):
        for tick in range(_COMMANDS_A_DRIVER):
            _disturb(tick, policy.submit, operator.set_rate, operator.resume, operator.reset)
            driver.step()
    sidecar.hub.wait_until(lambda: sidecar.hub.driver is None)


def _memory(hub: Hub) -> tuple[int, float]:
    """Python's live blocks, and the resident MiB (0 where the system does not say)."""
    gc.collect()
    resident = hub.metrics.registry.get_sample_value("process_resident_memory_bytes") or 0.0
    return sys.getallocatedblocks(), resident / 2**20


def main() -> None:
    """Print the memory after each fifth of the run, and fail if it grew after the first."""
    parser = argparse.ArgumentParser(description=main.__doc__)
    parser.add_argument("--commands", type=int, default=1_000_000)
    parser.add_argument("--grpc", action="store_true", help="with real clients, over a socket")
    options = parser.parse_args()
    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())
    samples = []
    with Sidecar(Config(load_profile("libero"))) as sidecar:
        hub, totals = sidecar.hub, sidecar.hub.engine.totals
        print("commands  chunks  source steps  Python blocks  resident MiB")
        for fifth in range(1, 6):
            while totals.commands < options.commands * fifth / 5:
                (_over_grpc if options.grpc else _in_process)(sidecar)
                generate_latest(hub.metrics.registry)
            samples.append(_memory(hub))
            counts = f"{totals.commands:8} {totals.chunks:7} {totals.source_steps:13.0f}"
            print(f"{counts} {samples[-1][0]:14} {samples[-1][1]:13.1f}", flush=True)
    blocks, mib = np.subtract(samples[-1], samples[0])
    print(f"growth: {blocks:.0f} blocks, {mib:.1f} MiB")
    if blocks > MAX_NEW_BLOCKS or mib > MAX_NEW_MIB:
        sys.exit(f"memory grew by more than {MAX_NEW_BLOCKS} blocks or {MAX_NEW_MIB:g} MiB")


if __name__ == "__main__":
    main()
