"""Bad input gets one clear line, and the queue and the rate stay as they were."""

import math

import grpc
import numpy as np
import pytest
import trustme

from freespeed_client import (
    DriverClient,
    OperatorClient,
    PolicyClient,
    RefusedError,
    UnavailableError,
)
from freespeed_client.v1 import speed_control_pb2 as pb
from tests.service.common import BareDriver, lockstep, reserved_port, straight, stub_for
from tests.support import error_of, run


@pytest.fixture
def busy(cell, stack):
    """A sidecar in mid-chunk. Afterwards it must go on as if nothing had happened."""
    c = cell(rate=0.5)
    driver = stack.enter_context(lockstep(c.address))
    c.policy.submit(straight())
    c.policy.submit(straight(step=0.2))
    driver.step()
    yield c
    assert c.hub.engine.totals.chunks == 2
    assert [driver.step().action[0] for _ in range(39)] == pytest.approx([0.05] * 19 + [0.1] * 20)


def spoilt(value):
    rows = straight()
    rows[3, 2] = value
    return rows


@pytest.mark.parametrize(
    ("actions", "options", "reason", "cause"),
    [
        (spoilt(math.nan), {}, "not_finite", "row 3, column 2 holds NaN"),
        (spoilt(-math.inf), {"wait": True}, "not_finite", "row 3, column 2 holds infinity"),
        (np.zeros((10, 6)), {}, "wrong_shape", "width 6, but profile libero has 7"),
        ([], {}, "empty", "empty"),
        (np.zeros((0, 7)), {}, "empty", "empty"),
        ([[0] * 7, [0] * 6], {}, "wrong_shape", "all of one length"),
        ([["up"] * 7], {}, "wrong_shape", "real numbers"),
        (np.zeros((2, 10, 7)), {}, "wrong_shape", "(2, 10, 7)"),
        (straight(10_001), {}, "too_large", "the limit is 10000 rows"),
        (straight(), {"age": math.nan}, "bad_request", "age"),
        (straight(), {"skip": 10}, "bad_request", "skip"),
        (straight(), {"origin": np.zeros(9999)}, "bad_state", "has 7 columns"),
    ],
)
def test_a_bad_chunk(busy, actions, options, reason, cause):
    with pytest.raises(RefusedError) as caught:
        busy.policy.submit(actions, **options)
    assert caught.value.reason == reason
    (line,) = str(caught.value).splitlines()
    assert cause in line


def test_bad_rates(busy):
    for rate in (math.nan, math.inf, -1, 0.19, 4.01, None, "fast", 10**400):
        with pytest.raises(RefusedError, match=r"out of range|must be a number") as caught:
            busy.operator.set_rate(rate)
        assert caught.value.reason == "bad_rate"


def test_missing_fields_on_the_wire(busy, stack):
    stub = stub_for(stack, busy.address)
    for call, request, cause in (
        (stub.SetRate, pb.SetRateRequest(), "rate is missing"),
        (stub.SetRate, pb.SetRateRequest(resume=False), "rate is missing"),
        (stub.SubmitChunk, pb.SubmitChunkRequest(actions=[0] * 7), "without a width"),
        (stub.SubmitChunk, pb.SubmitChunkRequest(actions=[0] * 8, width=7), "do not fill"),
        (lambda r: next(stub.WatchStatus(r)), pb.WatchStatusRequest(interval=-1), "interval"),
        (lambda r: next(stub.StreamCommands(iter([r]))), pb.StreamCommandsRequest(), "hello"),
    ):
        with pytest.raises(grpc.RpcError) as caught:
            call(request)
        assert caught.value.code() == grpc.StatusCode.INVALID_ARGUMENT
        assert cause in caught.value.details()


@pytest.mark.parametrize(
    ("value", "cause"), [("9", "out of range"), ("-1", "out of range"), ("fast", "not a rate")]
)
def test_a_bad_rate_on_the_command_line(busy, value, cause):
    assert cause in error_of(run("rate", value, "--address", busy.address))


def test_a_bad_hello(cell):
    address = cell().address
    for options, cause in (
        ({"hz": 1e6}, "outside"),
        ({"hz": 0}, "above 0"),
        ({"lockstep": True}, "driver's clock"),
        ({"clock": "wall"}, "'wall'"),
    ):
        with pytest.raises(RefusedError, match=cause):
            DriverClient(address, **options)


def test_a_bad_state_is_refused_on_a_stream_that_stays_open(cell, stack):
    driver = BareDriver(stack, cell("ur5").address)
    for state in ([math.nan] * 7, [0] * 6, [0] * 100_000):
        command = driver.step(state=state)
        assert (command.refusal.reason, command.hold_reason) == ("bad_state", "awaiting_state")
    assert driver.step(state=[0] * 7).hold_reason == "awaiting_first_chunk"


@pytest.mark.parametrize("option", ["--listen", "--metrics"])
def test_a_port_in_use(option):
    with reserved_port(listening=True) as taken:
        ports = {"--listen": "127.0.0.1:0", "--metrics": "127.0.0.1:0", option: taken}
        line = error_of(run("serve", "--profile", "libero", *sum(ports.items(), ())))
    assert taken in line
    assert "the port is in use" in line


def test_no_sidecar():
    with reserved_port() as address:
        assert f"no sidecar answers at {address}" in error_of(run("status", "--address", address))
        with PolicyClient(address) as policy, OperatorClient(address) as operator:
            for call in (
                lambda: DriverClient(address),
                lambda: policy.submit(straight(), wait=True),
                lambda: policy.serve(print),
                lambda: next(operator.watch()),
                operator.pause,
            ):
                with pytest.raises(UnavailableError, match=address):
                    call()


def test_tls_to_a_sidecar_without_it_names_the_failure(sidecar, tmp_path):
    trustme.CA().cert_pem.write_to_path(ca := tmp_path / "ca.pem")
    said = error_of(run("status", "--address", sidecar().address, "--ca", ca))
    assert "agree on TLS" in said
    assert "(OK)" not in said
