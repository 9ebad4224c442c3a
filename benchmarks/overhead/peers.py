"""Beside the peers' own clients."""

import asyncio
import contextlib
import time
import urllib.request
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
from openpi_client.action_chunk_broker import ActionChunkBroker
from openpi_client.websocket_client_policy import WebsocketClientPolicy
from prometheus_client.parser import text_string_to_metric_families
from vla_eval.connection import Connection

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
    ways = sidecar.proxy, bench.helper("relay", server).address, server
    clients = [(_client(bench, address), np.zeros(8)) for address in ways]

    def run(observation: dict, client: WebsocketClientPolicy, state: np.ndarray) -> list[float]:
        seconds = []
        for _ in range(count):
            state[0] += 0.005
            seconds.append(timed(client.infer, {**observation, "observation/state": state}))
        return seconds

    for size, observation in ("large", OBSERVATION), ("small", {"prompt": OBSERVATION["prompt"]}):
        before = _chunks_taken(sidecar)
        samples = bench.pooled(9, 10, *(partial(run, observation, *client) for client in clients))
        assert _chunks_taken(sidecar) - before >= samples[0].size, "some never reached the server"
        ours, relayed, direct = np.median(samples, 2)
        yield compare(f"A {size} openpi request through the proxy", ours, direct, "ms")
        yield compare("The same through a relay that reads nothing", relayed, direct, "ms")


def vla_eval(bench: Bench) -> Iterator[Row]:
    """Both sides infer equally often: at every request, which is the worst case, or every tenth."""
    loop = bench.stack.enter_context(contextlib.closing(asyncio.new_event_loop()))
    small = {"task_description": OBSERVATION["prompt"], "states": np.zeros(8)}
    images = {"agentview": OBSERVATION["observation/image"]}
    images["wrist"] = OBSERVATION["observation/wrist_image"]
    chunks = bench.helper("vla_eval").address

    async def run(link: Connection, observation: dict, count: int) -> list[float]:
        await link.start_episode({"task": {}})
        await link.act(observation)
        began = time.perf_counter()
        for _ in range(count):
            await link.act(observation)
        return [(time.perf_counter() - began) / count]

    def side(*arguments: object) -> Callable[[], list[float]]:
        return lambda: loop.run_until_complete(run(*arguments))

    for horizon in 1, 10:
        options = "--horizon", horizon, "--proxy", "127.0.0.1:0", "--proxy-protocol", "vla-eval"
        sidecar = bench.sidecar("--policy", f"vla-eval://{chunks}", *options)
        ways = sidecar.proxy, bench.helper("vla_eval", horizon).address
        links = [Connection(f"ws://{address}") for address in ways]
        for link in links:
            loop.run_until_complete(link.connect())
            bench.stack.callback(lambda link=link: loop.run_until_complete(link.close()))
        for size, observation, turns, count in (
            ("large", {**small, "images": images}, 2, 10),
            ("small", small, 10, 20),
        ):
            before = _chunks_taken(sidecar)
            samples = bench.pooled(5, turns, *(side(link, observation, count) for link in links))
            due = samples[0].size * (1 + count // horizon)
            assert _chunks_taken(sidecar) - before == due, "the sides did not infer equally often"
            name = f"A {size} vla-eval request through the proxy, horizon {horizon}"
            yield compare(name, *np.median(samples, 2), "ms")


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
