"""Ticks on the sidecar's clock, as the driver gets them.

A tick's *lateness* is how much more than a period after the tick before it came. It is *late* if
that is over half a period.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import count, islice, product

import numpy as np

from benchmarks.overhead.bench import Bench, Server
from benchmarks.overhead.floor import Floor
from benchmarks.overhead.inputs import OBSERVATION
from benchmarks.overhead.table import Row, compare, spread
from freespeed_client import DriverClient, OperatorClient

Ticks = Iterator[float]
"""The lateness of each tick, in seconds."""

_ACK, _PICTURE = bytes(4), bytes(2 * 224 * 224 * 3)
_REPEATS = 5
_CAMERA_HZ = 30
_RATES = (2000, 1000, 500, 250, 100, 30)
_LATE_SHARE = 0.001
_GRACE_SECONDS = 10


def _ticks(take: Callable[[bool], object], hz: float, pictures: bool) -> Ticks:
    before = None
    for tick in count():
        take(pictures and tick * _CAMERA_HZ % hz < _CAMERA_HZ)
        now = time.perf_counter()
        if before is not None:
            yield max(0.0, now - before - 1 / hz)
        before = now


def _served(bench: Bench, *options: object, scraped: bool = False) -> Server:
    sidecar = bench.sidecar(*options)
    bench.helper("policy", sidecar.address, *[sidecar.metrics] * scraped)
    return sidecar


@contextmanager
def _moving(sidecar: Server, hz: float) -> Iterator[DriverClient]:
    with DriverClient(sidecar.address, hz=hz) as driver:
        while driver.step().hold:
            pass
        yield driver


@contextmanager
def _ours(sidecar: Server, hz: float, pictures: bool = False) -> Iterator[Ticks]:
    holds = []
    with _moving(sidecar, hz) as driver:

        def take(picture: bool) -> None:
            holds.append(driver.step(observation=OBSERVATION if picture else None).hold)

        yield _ticks(take, hz, pictures)
    assert np.mean(holds) < 0.5, "the robot mostly held, which costs less than moving"


@contextmanager
def _bare(floor: Floor, hz: float, pictures: bool = False) -> Iterator[Ticks]:
    with floor.stream(hz) as exchange:
        yield _ticks(lambda picture: exchange(_PICTURE if picture else _ACK), hz, pictures)


def _turn(
    stream: Callable, server: object, hz: float, ticks: int, pictures: bool = False
) -> list[float]:
    with stream(server, hz, pictures) as lateness:
        return list(islice(lateness, ticks))


def lateness(bench: Bench) -> Iterator[Row]:
    """With a policy answering, the metrics scraped, the recorder on and pictures flowing."""
    sidecar = _served(bench, "--record", bench.folder / "lateness.mcap", scraped=True)
    floor = Floor(bench)
    for hz, seconds, turns in ((30, 2, 5), (100, 1, 5), (500, 0.5, 6)):
        ticks = bench.count(round(hz * seconds))
        samples = bench.pooled(
            _REPEATS,
            turns,
            partial(_turn, _ours, sidecar, hz, ticks, True),
            partial(_turn, _bare, floor, hz, ticks),
            partial(_turn, _bare, floor, hz, ticks, True),
        )
        ours, bare, laden = np.percentile(samples, 99, axis=2)
        yield compare(f"Tick lateness at {hz} Hz, p99", ours, bare, "µs")
        yield compare("The same, if the bare stream also carries the images", ours, laden, "µs")


def aio_pacing(bench: Bench) -> Iterator[Row]:
    """The two kinds of server that grpcio has, with the same client."""
    floors = Floor(bench), Floor(bench, "bare_aio")
    sides = (partial(_turn, _bare, floor, 500, bench.count(200)) for floor in floors)
    runs = np.percentile(bench.pooled(_REPEATS, 2, *sides), 99, axis=2)
    yield compare("Bare lateness at 500 Hz, p99, threads beside `grpc.aio`", *runs, "µs")


def set_rate(bench: Bench) -> Iterator[Row]:
    """On a straight line at 100 Hz, between the rates 1 and 0.5."""
    sidecar, delays, worst = _served(bench), [], 0
    with _moving(sidecar, 100) as driver, OperatorClient(sidecar.address) as operator:
        for change in range(bench.count(16)):
            *_, before = islice(driver, 30)
            rate = operator.set_rate(1.0 if change % 2 else 0.5)
            accepted, made = time.perf_counter(), operator.status().source_position
            ticks = 1
            for command in driver:
                if command.rate == rate and abs(command.stride - before.stride) > 1e-3:
                    break
                ticks += command.source_position > made  # Else it was already in flight.
            delays.append(time.perf_counter() - accepted)
            worst = max(worst, ticks)
    ours = f"{spread(delays, 'ms')}; tick {worst} at worst"
    yield Row("`SetRate` to the first changed command, 100 Hz", ours)


def cpu(bench: Bench) -> Iterator[Row]:
    """The server's share of one core, with a policy answering and no pictures."""
    sidecar, floor = _served(bench), Floor(bench)

    def share(stream: Callable, end: object, server: Server) -> float:
        with stream(end, 30) as ticks:
            began, used = time.perf_counter(), sum(server.process.cpu_times()[:2])
            list(islice(ticks, bench.count(90)))
            return (sum(server.process.cpu_times()[:2]) - used) / (time.perf_counter() - began)

    sides = partial(share, _ours, sidecar, sidecar), partial(share, _bare, floor, floor.server)
    yield compare("CPU at 30 Hz, of one core", *bench.in_turns(3, *sides), "%")


def _late_share(ticks: Ticks, hz: int, seconds: float) -> float:
    """A run is given up once it cannot recover soon, with a share above the limit."""
    late = 0
    for tick, delay in enumerate(islice(ticks, round(hz * seconds)), 1):
        late += delay > 0.5 / hz
        if late > _LATE_SHARE * (tick + _GRACE_SECONDS * hz):
            break
    return late / tick


def _held(shares: dict[int, float]) -> int:
    """The highest rate with few enough late ticks, or 0."""
    return max((hz for hz, share in shares.items() if share < _LATE_SHARE), default=0)


def _found(shares: dict[int, float]) -> str:
    rate = f"{_held(shares)} Hz" if _held(shares) else "none"
    tried = ", ".join(f"{share:.2%} at {hz}" for hz, share in shares.items())
    return f"{rate} (late: {tried})"


def sustained(bench: Bench) -> Iterator[Row]:
    """Each side goes down the rates until one holds."""
    seconds = 1 if bench.quick else 60
    ours: dict[int, float] = {}
    bare: dict[int, float] = {}
    sides = (partial(_ours, _served(bench)), ours), (partial(_bare, Floor(bench)), bare)
    for hz, (stream, shares) in product(_RATES, sides):
        if not _held(shares):
            with stream(hz) as ticks:
                shares[hz] = _late_share(ticks, hz, seconds)
    measure = f"Highest rate with under 0.1% of ticks late for {seconds} s"
    yield Row(measure, _found(ours), _found(bare))
