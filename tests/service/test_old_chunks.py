"""A submitted chunk that has grown old never moves the robot, and a recording never grows old."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from freespeed_client import DriverClient
from freespeed_client.v1 import speed_control_pb2 as pb
from tests.service.common import straight, stub_for
from tests.support import eventually, run


class Loop:
    """A policy's thread, and a driver that ticks while time passes."""

    def __init__(self, stack, c, clock):
        self.c, self._clock, self.moved = c, clock, 0.0
        self._driver = stack.enter_context(DriverClient(c.address, clock="driver"))
        self.thread = ThreadPoolExecutor(1)
        stack.callback(self.thread.shutdown, wait=False)

    def passes(self, seconds=0.05):
        for _ in range(round(seconds * 20)):
            self._clock.now += 0.05
            if (action := self._driver.step().action) is not None:
                self.moved += action[0]

    def fate(self, submit):
        """Why the chunk that `submit` sends was dropped; "" if all of it ran."""
        totals, self.moved = self.c.hub.engine.totals, 0.0
        before = totals.chunks
        call = self.thread.submit(submit)
        eventually(lambda: call.done() or totals.chunks > before)
        self.passes(0.3)
        why = call.result(30).discarded
        assert self.moved == pytest.approx(0 if why else 0.2)
        return why


@pytest.fixture
def loop(stack, still_cell, clock):
    return Loop(stack, still_cell(), clock)


@pytest.fixture
def by_client(loop):
    return lambda: loop.c.policy.submit(straight(2), wait=True, timeout=60)


@pytest.fixture
def bare(stack, loop):
    stub = stub_for(stack, loop.c.address)

    def submit(**fields):
        chunk = pb.SubmitChunkRequest(actions=straight(2).ravel(), width=7, wait=True, **fields)
        return stub.SubmitChunk(chunk, timeout=60)

    submit.reset = lambda: stub.Reset(pb.ResetRequest())
    return submit


@pytest.fixture(params=["client's first", "client's next", "bare"])
def submit(request, loop, by_client, bare):
    chosen = bare if request.param == "bare" else by_client
    if request.param != "client's first":
        assert not loop.fate(chosen)
    return chosen


def test_a_slow_inference_is_dropped_and_the_loop_goes_on(loop, submit):
    loop.passes(8)
    assert "max-age" in loop.fate(submit)
    loop.passes(4)
    assert not loop.fate(submit)


@pytest.mark.parametrize("rates", [[0, 1], []], ids=["pause", "reset"])
def test_an_inference_that_spans_an_interruption_is_dropped(loop, submit, rates):
    loop.passes()
    for rate in rates:
        loop.c.hub.resume({}) if rate else loop.c.hub.set_rate(0, {})
    if not rates:
        loop.c.operator.reset()
    loop.passes()
    assert "planned before" in loop.fate(submit)
    assert not loop.fate(submit)


def test_a_reset_by_another_thread_of_the_same_client_drops_the_chunk(loop, submit):
    loop.passes()
    loop.c.policy.reset()
    loop.passes()
    assert "planned before" in loop.fate(submit)


@pytest.mark.parametrize("chunks_before", [0, 1])
def test_a_loop_plans_anew_after_its_own_reset(loop, by_client, chunks_before):
    for _ in range(chunks_before):
        loop.fate(by_client)
    loop.passes(6)
    for _ in range(2):
        loop.thread.submit(loop.c.policy.reset).result(30)
    loop.passes(2)
    assert not loop.fate(by_client)
    loop.passes(4)  # The reset no longer counts once there has been an answer.
    assert not loop.fate(by_client)


def test_a_bare_caller_plans_anew_after_a_reset_whose_epoch_it_quotes(loop, bare):
    loop.fate(bare)
    for seconds, dropped in [(1, False), (6, True)]:
        loop.passes()
        epoch = bare.reset().epoch
        loop.passes(seconds)
        assert bool(loop.fate(lambda epoch=epoch: bare(epoch=epoch))) == dropped


def test_a_chunk_that_grows_old_behind_another_is_dropped(stack, still_cell, clock):
    loop = Loop(stack, c := still_cell(horizon=160), clock)
    c.policy.submit(straight(160))
    loop.passes()
    waiting = loop.thread.submit(c.policy.submit, straight(step=-0.1), wait=True, timeout=60)
    eventually(lambda: c.operator.status().queued_chunks == 2)
    loop.passes(9)
    assert "max-age" in waiting.result(30).discarded
    assert loop.moved == pytest.approx(16)


def test_play_loses_no_chunk_that_waits_for_longer_than_max_age(stack, still_cell, clock, tmp_path):
    loop = Loop(stack, c := still_cell(horizon=30, rate=0.2), clock)
    np.savetxt(file := tmp_path / "rows.csv", straight(90), delimiter=",")
    playing = loop.thread.submit(run, "play", file, "--address", c.address)
    for chunks, seconds in [(1, 0.05), (2, 7.6), (3, 16)]:
        eventually(lambda chunks=chunks: c.hub.engine.totals.chunks >= chunks)
        loop.passes(seconds)
    assert not c.hub.engine.totals.refusals
    assert loop.moved == pytest.approx(9)
    assert playing.result(30).returncode == 0
