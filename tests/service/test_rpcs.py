"""Each call of the service, over a real socket."""

import itertools

import grpc
import numpy as np
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection_pb2, reflection_pb2_grpc

from freespeed.service.config import ANY_PORT
from freespeed_client import BusyError, ClientError, DriverClient, RefusedError, UnavailableError
from tests.service.common import BareDriver, BarePolicy, channel_to, lockstep, straight
from tests.support import eventually, scrape


def test_one_chunk_runs_and_a_newer_one_replaces_the_waiting_one(cell):
    c = cell()
    with lockstep(c.address) as driver:
        receipts = [c.policy.submit(straight(step=step)) for step in (0.1, 0.2, 0.3)]
        moves = [driver.step().action[0] for _ in range(20)]
    assert [receipt.replaced for receipt in receipts] == [False, False, True]
    assert moves == pytest.approx([0.1] * 10 + [0.3] * 10)


def test_a_receipt_has_the_inconsistency(cell):
    c, zigzag = cell(), straight()
    zigzag[::2, 0] *= -1
    assert c.policy.submit(straight()).inconsistency == pytest.approx(0, abs=1e-6)
    assert c.policy.submit(zigzag).inconsistency > 0.5


@pytest.mark.parametrize(
    "actions", [straight().tolist(), straight()[None], straight().astype("f4"), straight()[0]]
)
def test_anything_that_numpy_takes_is_a_chunk(cell, actions):
    c = cell()
    with lockstep(c.address) as driver:
        c.policy.submit(actions)
        assert driver.step().action == pytest.approx(straight()[0])


def test_nothing_advances_without_a_driver(cell):
    c = cell()
    c.policy.submit(straight())
    status = c.operator.status()
    assert (status.state, status.queued_chunks, status.source_position) == ("no_driver", 1, 0)
    assert (status.profile, status.width, status.policy_hz) == ("libero", 7, 20)
    assert status.profile_fields["horizon"] == status.horizon == 10


def test_a_new_rate_changes_the_motion_under_way_and_the_metrics(cell):
    c = cell(horizon=200, metrics=ANY_PORT)
    with lockstep(c.address) as driver:
        c.policy.submit(straight(200))
        for rate in (2.0, 0.3):
            assert c.operator.set_rate(rate) == rate
            *_, command = (driver.step() for _ in range(30))
            assert (command.stride, command.action[0]) == pytest.approx((rate, 0.1 * rate), 0.01)
            assert c.operator.status().realized_rate == pytest.approx(rate, rel=0.1)
        c.operator.pause()
        *_, command = (driver.step() for _ in range(4))
        assert command.hold_reason == "paused"
        assert command.action.tolist() == [0, 0, 0, 0, 0, 0, -1]
        metrics = scrape(c.sidecar.metrics_address)
    assert metrics["freespeed_commands_total"] == 64
    assert metrics["freespeed_commanded_rate"] == 0
    assert c.operator.resume() == 0.3


def test_reset_drops_the_queue_and_keeps_the_rate(cell):
    c = cell(rate=0.5)
    c.policy.submit(straight())
    assert c.operator.reset() == 2
    status = c.operator.status()
    assert (status.episode, status.queued_chunks, status.commanded_rate) == (2, 0, 0.5)
    with pytest.raises(RefusedError, match="for episode 1"):
        c.policy.submit(straight(), episode=1)


def test_a_watcher_sees_changes_and_then_the_shutdown(cell):
    c = cell()
    statuses = c.operator.watch(0.02)
    assert next(statuses).commanded_rate == 1
    c.operator.set_rate(2)
    assert 2 in (status.commanded_rate for status in itertools.islice(statuses, 1000))
    c.sidecar.stop()
    with pytest.raises(UnavailableError):
        list(statuses)


def test_a_second_driver_is_refused_and_the_first_goes_on(cell):
    c = cell()
    with lockstep(c.address) as first:
        c.policy.submit(straight())
        with pytest.raises(BusyError, match="another driver"):
            DriverClient(c.address)
        assert first.step().source_position == 1
    eventually(lambda: not c.operator.status().driver_connected)
    with DriverClient(c.address, clock="driver") as second:
        assert second.step().hold
    with pytest.raises(ClientError, match="closed"):
        second.step()


def test_a_driver_that_comes_back_replaces_its_own_stream(cell, stack):
    c = cell()
    old = BareDriver(stack, c.address, driver_id="arm")
    new = BareDriver(stack, c.address, driver_id="arm")
    assert new.step().sequence == 1
    with pytest.raises(StopIteration):
        old.step()


def test_a_second_policy_is_refused(cell, stack):
    c = cell()
    BarePolicy(stack, c.address)
    with pytest.raises(BusyError, match="another policy"):
        c.policy.serve(lambda _: np.zeros((1, 7)))
    assert c.operator.status().policy_connected


def test_health_says_serving_until_the_shutdown(cell, stack):
    c = cell()
    health = health_pb2_grpc.HealthStub(channel_to(stack, c.address))
    request = health_pb2.HealthCheckRequest(service="freespeed.v1.SpeedControl")
    states = health_pb2.HealthCheckResponse
    assert health.Check(health_pb2.HealthCheckRequest()).status == states.SERVING
    watch = health.Watch(request, timeout=60)
    assert next(watch).status == states.SERVING
    driver = BareDriver(stack, c.address)  # The shutdown waits for it, so the news gets out.
    c.sidecar.stop()
    assert next(watch).status == states.NOT_SERVING
    assert driver.session.width == 7


def test_reflection_lists_the_service_and_an_unknown_call_is_unimplemented(cell, stack):
    channel = channel_to(stack, cell().address)
    ask = reflection_pb2.ServerReflectionRequest(list_services="")
    (answer,) = reflection_pb2_grpc.ServerReflectionStub(channel).ServerReflectionInfo(iter([ask]))
    assert "freespeed.v1.SpeedControl" in [s.name for s in answer.list_services_response.service]
    with pytest.raises(grpc.RpcError) as caught:
        channel.unary_unary("/freespeed.v1.SpeedControl/Fly")(b"")
    assert caught.value.code() == grpc.StatusCode.UNIMPLEMENTED
