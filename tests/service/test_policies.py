"""Both ways of being the policy."""

from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue
from unittest import mock

import numpy as np
import pytest

from freespeed.engine.events import SetRate
from freespeed.service import shared_engine
from freespeed_client import DeadlineError, RefusedError, UnavailableError
from freespeed_client.v1 import speed_control_pb2 as pb
from tests.service.common import BareDriver, lockstep, straight, stub_for
from tests.support import eventually, in_background


@pytest.fixture
def submitting():
    """Starts a submit that waits, and gives its future."""
    pool = ThreadPoolExecutor(1)
    yield lambda c, rows: pool.submit(c.policy.submit, rows, wait=True, timeout=60)
    pool.shutdown(wait=False)


def test_a_waiting_submit_returns_once_its_chunk_was_executed(cell, submitting):
    c = cell()
    with lockstep(c.address) as driver:
        waiting = submitting(c, straight(16))
        assert [driver.step().source_position for _ in range(10)][-1] == 10
        assert not waiting.done()
        submitting(c, straight(step=0.2))
        assert driver.step().action[0] == pytest.approx(0.2)
        assert (waiting.result(30).covered, waiting.result().discarded) == (10, "")


def test_a_waiting_submit_sits_out_a_pause(cell, submitting):
    c = cell()
    with lockstep(c.address) as driver:
        waiting = submitting(c, straight())
        driver.step()
        c.operator.pause()
        assert [driver.step() for _ in range(10)][-1].hold_reason == "paused"
        assert not waiting.done()
        with pytest.raises(RefusedError, match="paused"):
            c.policy.submit(straight())
        c.operator.resume()
        assert "paused" in waiting.result(30).discarded
        assert 1 <= waiting.result().covered < 10
        submitting(c, straight(step=0.2))
        assert driver.step().action[0] == pytest.approx(0.2)


@pytest.mark.parametrize("interruption", ["pause", "reset"])
def test_a_chunk_planned_across_an_interruption_is_dropped(cell, submitting, interruption):
    c = cell()
    with lockstep(c.address) as driver:
        waiting = submitting(c, straight())
        driver.step()
        c.operator.reset()
        commands = []
        in_background(lambda: commands.append(driver.step()))
        assert "reset" in waiting.result(30).discarded
        with c.hub.lock:  # While the policy is thinking.
            c.hub.reset({}) if interruption == "reset" else c.hub.handle(SetRate(0))
            c.hub.resume({})
        assert "planned before" in c.policy.submit(straight(step=0.9), wait=True).discarded
        submitting(c, straight(step=0.2))
        assert eventually(lambda: commands)[0].action[0] == pytest.approx(0.2)


def test_a_chunk_planned_for_another_instance_is_refused(cell, stack):
    stub = stub_for(stack, cell().address)
    request = pb.SubmitChunkRequest(actions=straight().ravel(), width=7, epoch=1)
    request.instance = stub.SubmitChunk(request).instance
    assert not stub.SubmitChunk(request).discarded
    request.instance = "before the restart"
    with pytest.raises(Exception, match="planned before"):
        stub.SubmitChunk(request)


def test_a_waiting_submit_ends_at_its_timeout_or_the_shutdown(cell, submitting):
    c = cell()
    with pytest.raises(DeadlineError):
        c.policy.submit(straight(), wait=True, timeout=0.05)
    chunks = c.hub.engine.totals.chunks
    waiting = submitting(c, straight())
    eventually(lambda: c.hub.engine.totals.chunks > chunks)
    c.sidecar.stop()
    assert isinstance(waiting.exception(30), UnavailableError)


def test_serve_gets_the_drivers_observation_and_each_episode(cell):
    c, seen = cell(), []
    observation = {"image": np.arange(24, dtype="u1").reshape(2, 4, 3), "prompt": "größer"}

    def infer(given):
        seen.append(given)
        return straight()

    serving = in_background(c.policy.serve, infer, on_episode=lambda: seen.append("episode"))
    with lockstep(c.address, observation=lambda: observation) as driver:
        assert [driver.step().episode for _ in range(11)] == [1] * 11
        driver.reset()
        assert driver.step().episode == 2
    assert [item == "episode" for item in seen] == [True, False, False, True, False]
    np.testing.assert_equal(seen[1], observation)
    assert seen[1]["image"].flags.writeable
    c.policy.close()
    serving.join(30)
    assert not serving.is_alive()


def test_serve_goes_on_after_a_refused_chunk(cell, caplog):
    c, chunks = cell(), iter([straight() * np.nan, straight()])
    in_background(c.policy.serve, lambda _: next(chunks))
    with lockstep(c.address) as driver:
        assert driver.step().hold_reason == "chunk_refused"
        assert driver.step().action[0] == pytest.approx(0.1)
    eventually(lambda: "holds NaN" in caplog.text)


def test_an_error_in_the_policy_reaches_its_caller_and_frees_the_stream(cell):
    c = cell(rate=0)
    with lockstep(c.address) as driver:
        c.operator.resume()
        c.hub.driver.report(None, None, None)
        with pytest.raises(KeyError, match="camera"):
            c.policy.serve(lambda observation: observation["camera"])
        eventually(lambda: not driver.status().policy_connected)


@pytest.mark.parametrize("interruptions", [["reset"], ["pause"], ["pause", "resume"]])
@pytest.mark.parametrize("asked_again", [False, True])
def test_a_reply_that_an_interruption_overtook_is_no_problem(
    cell, stack, caplog, monkeypatch, interruptions, asked_again
):
    c, replies, handled = cell(), SimpleQueue(), SimpleQueue()
    monkeypatch.setattr(shared_engine, "log", log := mock.Mock())
    submit = c.hub.submit

    def submit_and_tell(event):
        try:
            return submit(event)
        finally:
            handled.put(event.request)

    def infer(_):
        handled.put("asked")
        return replies.get(timeout=30)

    c.hub.submit = submit_and_tell
    in_background(c.policy.serve, infer)
    stack.callback(replies.put, straight())
    driver = BareDriver(stack, c.address, hz=5)
    driver.step()
    assert handled.get(timeout=30) == "asked"
    for name in interruptions:
        getattr(c.operator, name)()
    if asked_again:
        driver.step()
    replies.put(straight())
    while handled.get(timeout=30) != 1:
        pass
    status = c.operator.status()
    assert (status.problem, status.queued_chunks) == ("", 0)
    c.operator.resume()
    replies.put(straight())
    eventually(lambda: driver.step().action)
    assert (log.warning.call_args_list, caplog.records) == ([], [])
