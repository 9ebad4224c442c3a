"""Beside openpi's own client."""

import time
import urllib.request
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
from openpi_client.action_chunk_broker import ActionChunkBroker
from openpi_client.websocket_client_policy import WebsocketClientPolicy
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.overhead.bench import Bench, Server, timed
from benchmarks.overhead.inputs import OBSERVATION
from benchmarks.overhead.table import Row, compare, spread
from freespeed.demo.roles import drive
from freespeed.evaluation.task import EMBEDDED_PROFILE, MAX_STEPS
from freespeed.sim import make_env
from freespeed.sim.task import CONTROL_HZ, HORIZON
from freespeed_client import DriverClient


def _client(bench: Bench, address: str) -> WebsocketClientPolicy:
    client = WebsocketClientPolicy(f"ws://{address}")
    bench.stack.callback(client._ws.close)
    return client


def _chunks_taken(sidecar: Server) -> float:
    with urllib.request.urlopen(f"http://{sidecar.metrics}/metrics") as response:
        families = text_string_to_metric_families(response.read().decode())
        return next(f.samples[0].value for f in families if f.name == "freespeed_chunks")


def proxy(bench: Bench) -> Iterator[Row]:
    """The horizon is the client's five steps, so that every request reaches the server."""
    server, count = bench.helper("openpi").address, bench.count(20)
    options = "--horizon", 5, "--proxy", "127.0.0.1:0", "--proxy-steps", 5
    sidecar = bench.sidecar("--policy", f"openpi://{server}", *options)

    def run(client: WebsocketClientPolicy, state: np.ndarray) -> list[float]:
        seconds = []
        for _ in range(count):
            state[0] += 0.005
            seconds.append(timed(client.infer, {**OBSERVATION, "observation/state": state}))
        return seconds

    ways = sidecar.proxy, bench.helper("relay", server).address, server
    sides = [partial(run, _client(bench, address), np.zeros(8)) for address in ways]
    samples = bench.pooled(9, 10, *sides)
    assert _chunks_taken(sidecar) >= samples[0].size, "some requests never reached the server"
    ours, relayed, direct = np.median(samples, 2)
    yield compare("An openpi request through the proxy", ours, direct, "ms")
    yield compare("The same through a relay that reads nothing", relayed, direct, "ms")


def _with_sidecar(sidecar: Server, seed: int) -> tuple[float, bool]:
    env = make_env()
    with DriverClient(sidecar.address, hz=CONTROL_HZ) as driver:
        began = time.perf_counter()
        for tick, (_, success) in enumerate(drive(env, driver, seed), 1):
            if success or tick == MAX_STEPS:
                break
        return time.perf_counter() - began, success


def _with_broker(client: WebsocketClientPolicy, seed: int, whole: bool) -> tuple[float, bool]:
    """Unless `whole`, inference counts toward its step's period, as in openpi's `Runtime`."""
    env, broker = make_env(), ActionChunkBroker(client, HORIZON)
    began = due = time.perf_counter()
    observation, _ = env.reset(seed=seed)
    for _ in range(MAX_STEPS):
        time.sleep(max(0.0, due - time.perf_counter()))
        asked = time.perf_counter()
        action = broker.infer(observation)["actions"]
        due = (time.perf_counter() if whole else asked) + 1 / CONTROL_HZ
        observation, _, success, _, _ = env.step(action)
        if success:
            break
    return time.perf_counter() - began, success


def broker(bench: Bench) -> Iterator[Row]:
    """The same scenes and the same server for each side. A side's episodes run side by side."""
    server, seeds = bench.helper("openpi").address, range(bench.count(6))
    pool = bench.stack.enter_context(ThreadPoolExecutor(len(seeds)))
    sidecars = [
        bench.sidecar("--policy", f"openpi://{server}/{seed}", profile=EMBEDDED_PROFILE)
        for seed in seeds
    ]
    ours, our_wins = zip(*pool.map(_with_sidecar, sidecars, seeds), strict=True)
    for whole, name in (
        (True, "The embedded task, beside `ActionChunkBroker`"),
        (False, "The same, if the broker's first action of a chunk takes no time"),
    ):
        clients = [_client(bench, f"{server}/{seed}") for seed in seeds]
        episodes = pool.map(partial(_with_broker, whole=whole), clients, seeds)
        theirs, their_wins = zip(*episodes, strict=True)
        gains = np.divide(theirs, ours).tolist()
        yield Row(
            name,
            f"{spread(ours, 's')}; {sum(our_wins)} of {len(seeds)} stacked",
            f"{spread(theirs, 's')}; {sum(their_wins)} stacked",
            f"{spread(gains, '×')} as fast",
        )
