"""The limits in docs/protocol.md. Every flood here is bounded, and aimed at our own sidecar."""

import socket
import subprocess
import sys

import grpc
import numpy as np
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection_pb2, reflection_pb2_grpc

from freespeed.motion.refusal import Reason
from freespeed.service import quotas, scrapes, wire
from freespeed.service.addresses import Address
from freespeed.service.config import ANY_PORT
from freespeed_client import BusyError, DriverClient, RefusedError
from freespeed_client.v1 import speed_control_pb2 as pb
from tests.service.common import (
    BareDriver,
    BarePolicy,
    Stream,
    channel_to,
    lockstep,
    straight,
    stub_for,
)
from tests.support import ROOT, eventually, in_background, scrape

FULL = grpc.StatusCode.RESOURCE_EXHAUSTED


def code_of(function, *arguments):
    with pytest.raises(grpc.RpcError) as caught:
        function(*arguments)
    return caught.value.code()


def test_real_use_is_well_inside_the_limits(cell):
    c, seen = cell(horizon=1000), []
    cameras = {f"camera{n}": np.full((1080, 1920, 3), n, np.uint8) for n in range(4)}
    in_background(c.policy.serve, lambda observation: seen.append(observation) or straight(1000))
    with lockstep(c.address) as driver:
        assert not driver.step(observation=cameras).hold
        assert not c.policy.submit(straight(10_000)).discarded
    np.testing.assert_equal(seen, [cameras])


def test_an_oversized_reply_is_never_converted_and_ends_its_request(cell, stack, monkeypatch):
    c = cell()
    policy, driver = BarePolicy(stack, c.address), BareDriver(stack, c.address, lockstep=True)
    monkeypatch.setattr(wire, "numbers", lambda _: pytest.fail("it was converted"))
    driver.tell()
    policy.reply(policy.read().request, straight(20_000))
    assert policy.read().refusal.reason == "too_large"
    assert driver.read().command.hold_reason == "chunk_refused"
    assert c.hub.engine.totals.refusals == {Reason.TOO_LARGE: 1}
    assert "140000 numbers" in c.operator.status().problem


def test_an_oversized_message(cell, stack):
    submit = channel_to(stack, cell().address).unary_unary("/freespeed.v1.SpeedControl/SubmitChunk")
    assert code_of(submit, bytes((64 << 20) + 1)) == FULL


@pytest.mark.parametrize(
    ("observation", "cause"),
    [
        ({"image": np.broadcast_to(np.uint8(0), 64 << 20)}, "63 MiB"),
        ({str(n): 0 for n in range(257)}, "257 entries"),
        ({"k" * 257: 0}, "256 characters"),
        ({"deep": np.zeros((1,) * 9)}, "8 axes"),
        ({"images": {"wrist": [0]}}, "flattened"),
        ({0: 0}, "not a string"),
        ([0], "dictionary"),
    ],
)
def test_the_client_refuses_a_bad_observation_and_goes_on(cell, observation, cause):
    c = cell()
    with lockstep(c.address) as driver:
        c.policy.submit(straight())
        with pytest.raises(RefusedError, match=cause):
            driver.step(observation=observation)
        assert driver.step().source_position == 1


SHORT = pb.Observation(
    values={"image": pb.Value(tensor=pb.Tensor(dtype="|u1", shape=[4], data=b"0"))}
)


def test_a_bad_observation_is_refused_to_the_driver_and_never_reaches_the_policy(cell, stack):
    c = cell()
    policy, driver = BarePolicy(stack, c.address), BareDriver(stack, c.address)
    assert "1 bytes for the shape (4,)" in driver.step(observation=SHORT).refusal.message
    assert "'image'" in c.operator.status().problem
    assert driver.step().hold
    good = pb.Observation(values={"prompt": pb.Value(text="go")})
    assert not driver.step(observation=good).HasField("refusal")
    request = policy.read().request
    assert (request.id, request.observation) == (1, good)


def test_a_bad_observation_ends_lockstep_instead_of_hanging_it(cell, stack):
    driver = BareDriver(stack, cell().address, lockstep=True)
    assert code_of(lambda: driver.step(observation=SHORT)) == grpc.StatusCode.INVALID_ARGUMENT


def test_onlookers_cannot_crowd_out_the_driver_the_policy_or_a_pause(cell, stack):
    c = cell(rate=0)
    channel, stub = channel_to(stack, c.address), stub_for(stack, c.address)
    health = health_pb2_grpc.HealthStub(channel)

    def reflect():
        method = reflection_pb2_grpc.ServerReflectionStub(channel).ServerReflectionInfo
        stream = Stream(stack, method)
        stream.send(reflection_pb2.ServerReflectionRequest(list_services=""))
        return stream.call

    def watch():
        return stub.WatchStatus(pb.WatchStatusRequest(interval=60))

    held = []
    for start, limit in (
        (reflect, 8),
        (lambda: health.Watch(health_pb2.HealthCheckRequest()), 16),
        (watch, 32),
    ):
        for _ in range(limit):
            held.append(start())
            next(held[-1])
        assert code_of(next, start()) == FULL
    request = pb.SubmitChunkRequest(actions=straight().ravel(), width=7, wait=True)
    held += [stub.SubmitChunk.future(request) for _ in range(8)]
    eventually(lambda: c.hub.engine.totals.refusals[Reason.PAUSED] == 8)
    with pytest.raises(BusyError, match="the limit is 8"):
        c.policy.submit(straight(), wait=True)
    silent = channel.stream_unary("/freespeed.v1.SpeedControl/GetStatus")
    for _ in range(64):
        Stream(stack, silent.future)
    assert code_of(silent, iter([b""])) == FULL

    assert health.Check(health_pb2.HealthCheckRequest()).status == 1
    c.operator.resume()
    c.policy.submit(straight())
    in_background(c.policy.serve, lambda _: straight())
    with lockstep(c.address) as driver:
        assert not any(driver.step().hold for _ in range(25))
        c.operator.pause()
        assert [driver.step() for _ in range(5)][-1].hold_reason == "paused"

    def watch_again():
        try:
            return next(watch())
        except grpc.RpcError:
            return None

    held[-9].cancel()
    assert eventually(watch_again).status.state == "paused"


def test_a_driver_stream_without_a_hello_is_ended(cell, stack, monkeypatch):
    monkeypatch.setattr(quotas, "HELLO_SECONDS", 0.05)
    silent = Stream(stack, stub_for(stack, cell().address).StreamCommands)
    assert code_of(silent.read) == grpc.StatusCode.CANCELLED


@pytest.fixture
def one_a_second(monkeypatch):
    """Limits that a loaded machine reaches too."""
    monkeypatch.setattr(quotas, "CALLS_PER_SECOND", 1)
    monkeypatch.setattr(quotas, "SPEED_UPS_PER_SECOND", 1)


@pytest.mark.usefixtures("one_a_second")
def test_a_flood_is_refused_but_never_a_pause_or_a_slow_down(cell):
    c = cell()
    with DriverClient(c.address, clock="driver", hz=1) as driver:
        driver.step()
        with pytest.raises(BusyError, match="too many GetStatus calls"):
            [c.operator.status() for _ in range(100)]
        with pytest.raises(BusyError, match="too many speed-ups"):
            [c.operator.set_rate(rate) for rate in np.linspace(1, 4, 100)]
        for rate in (*np.linspace(1, 0.2, 100), 0, 0):
            assert c.operator.set_rate(rate) == rate
        assert driver.step().hold_reason == "paused"


@pytest.mark.usefixtures("one_a_second")
def test_lockstep_has_no_limit_on_its_pace(cell):
    c = cell(horizon=1)
    with lockstep(c.address) as driver:
        for rate in np.linspace(1, 2, 50):
            c.operator.set_rate(rate)
            c.policy.submit(straight(1))
            assert driver.step().rate == c.operator.status().commanded_rate == rate


def test_a_pause_gets_past_slow_downs_that_wait_for_the_driver(cell, stack):
    c = cell()
    BareDriver(stack, c.address, hz=0.5, driver_id="silent")
    stub = stub_for(stack, c.address)
    calls = [stub.SetRate.future(pb.SetRateRequest(rate=0.5)) for _ in range(200)]
    eventually(lambda: sum(call.done() for call in calls) >= 200 - quotas.WAITING_RATE_CHANGES)
    c.operator.pause()
    assert c.hub.engine.rate == 0
    assert not any(call.result(30).remembered for call in calls)


def test_idle_connections_to_the_metrics_port_are_bounded(cell, stack, monkeypatch):
    monkeypatch.setattr(scrapes, "MAX_CONNECTIONS", 2)
    monkeypatch.setattr(scrapes._Handler, "timeout", 60)
    address = cell(metrics=ANY_PORT).sidecar.metrics_address
    first, _, third = (
        stack.enter_context(socket.create_connection(Address.parse(address), 30)) for _ in range(3)
    )
    assert third.recv(1) == b""
    first.close()

    def scraped():
        try:
            return scrape(address)
        except OSError:
            return None

    assert eventually(scraped)["freespeed_commanded_rate"] == 1


def test_memory_stays_flat():
    soak = [sys.executable, "-m", "benchmarks.soak", "--commands", "15000"]
    result = subprocess.run(soak, cwd=ROOT, capture_output=True, text=True, timeout=170)
    assert result.returncode == 0, result.stdout + result.stderr
    assert result.stdout.splitlines()[-2].split()[0] == "15000"
