"""Real-time chunking, with a stand-in server and on a clock that the tests own."""

import queue

import msgspec
import numpy as np
import pytest

from freespeed import load_profile
from freespeed.adapters import PolicyServerError
from freespeed.adapters.lerobot_rtc import Continuation, Offer
from freespeed.engine.driver import Driver
from freespeed.errors import FreeSpeedError
from tests.adapters.common import client_of
from tests.adapters.servers.lerobot import LerobotServer
from tests.arms import Arm
from tests.support import eventually

STEP, ROWS, HZ = 0.005, 60, 20
GUIDED = {"modes": ["chunk", "rtc_guided"], "model_action_dim": 8, "rtc_horizon": 10}
TRAINED = {**GUIDED, "modes": ["rtc_trained"], "training_max_delay": 2}
FEATURES = [("state", (7,), "float32", "tensor")]


class Rig:
    """A sidecar whose policy goes on from the continuation, and replies `ticks` after a request."""

    def __init__(self, stack, sidecar, offer, ticks=4, query="", lockstep=False, hz=HZ, **options):
        self.arm, self.now, self.seen, self.spoil = Arm(7, hz), 0.0, [], False
        self._ticks, self._due, self._go, self._hz = ticks, None, queue.SimpleQueue(), hz
        server = LerobotServer(self._predict, width=7, hz=HZ, features=FEATURES, **offer)
        stack.enter_context(server)
        stack.callback(self._go.put, None)
        options = {"profile": "ur5", "horizon": 20, "policy_timeout": 60, **options}
        self.hub = sidecar(policy=server.url + query, **options).hub
        self.hub.clock = lambda: self.now
        eventually(lambda: self.hub.policy)
        self._posted = []
        self.hub.policy.post = self._spy(self.hub.policy.post)
        self.connect(Driver(hz, lockstep=lockstep))

    def connect(self, driver):
        self._line, self._lockstep = self.hub.connect_driver(driver, "rig"), driver.lockstep

    def _spy(self, post):
        return lambda mail: self._posted.append(mail) or post(mail)

    def _predict(self, request):
        self.seen.append(request)
        self._go.get(timeout=60)
        rows = np.tile(request["state"], (ROWS, 1))
        if "canonical_continuation" in request:
            rows[:, 0] = request["canonical_continuation"][0, 0] - STEP
        rows[:, 0] += 9 * self.spoil + STEP * np.arange(1, ROWS + 1)
        return rows

    def _reply(self):
        totals = self.hub.engine.totals
        before, self._due = totals.chunks + totals.refusals.total(), None
        self._go.put(None)
        eventually(lambda: totals.chunks + totals.refusals.total() > before)

    def run(self, ticks):
        """Returns the requests that were made meanwhile."""
        first = len(self.seen)
        for _ in range(ticks):
            self.now += 1 / self._hz
            asked = len(self._posted)
            self._line.report(None, self.arm.state(), self.arm.observe())
            if len(self._posted) > asked:
                eventually(lambda: len(self.seen) == len(self._posted))
                self._due = 0 if self._lockstep else self._ticks
            if self._due == 0:
                self._reply()
            self._due = self._due and self._due - 1
            self.arm.send(self._line.tick().action)
        return self.seen[first:]

    def until_asked(self):
        return eventually(lambda: self.run(1))[0]

    def until_answered(self):
        while self._due is not None:
            self.run(1)


@pytest.fixture
def rig(stack, sidecar):
    return lambda *arguments, **options: Rig(stack, sidecar, *arguments, **options)


def ahead(request):
    """How many source steps the continuation's first row is ahead of the arm."""
    return (request["canonical_continuation"][0, 0] - request["state"][0]) / STEP


@pytest.mark.parametrize(
    ("rate", "hz", "ticks", "covered"),
    [(1, 20, 4, 4), (0.5, 20, 6, 3), (0.3, 20, 6, 1.8), (2, 20, 3, 6), (1, 60, 9, 3)],
)
def test_the_delay_and_the_continuation_are_in_source_steps(rig, rate, hz, ticks, covered):
    r = rig(GUIDED, ticks, hz=hz, rate=rate)
    first, *later = r.run(round(5 * hz / min(rate, 1)))
    assert (first["mode"], first["delay"]) == ("rtc_guided", 0)
    assert "canonical_continuation" not in first
    assert len(later) >= 4
    for request in later:
        rows = request["canonical_continuation"]
        lead = ahead(request)
        assert 0 < lead < 1.1
        assert 0 <= request["delay"] - (1 - lead + covered) + 0.1 < 1.1
        np.testing.assert_allclose(np.diff(rows[:, 0]), STEP, atol=1e-6)
        np.testing.assert_array_equal(request["model_continuation"][:, :7], -rows, strict=True)


@pytest.mark.parametrize("rate", [0.3, 0.7, 1.3])
def test_a_policy_that_keeps_to_the_continuation_moves_steadily(rig, rate):
    r = rig(GUIDED, rate=rate)
    assert len(r.run(250)) >= 4
    np.testing.assert_allclose(np.diff(r.arm.targets[15:]), rate * STEP, rtol=0.001)


def test_a_trained_policy_gets_no_longer_a_delay_than_it_was_trained_for(rig):
    assert {(str(x["mode"]), int(x["delay"])) for x in rig(TRAINED).run(60)[1:]} == {
        ("rtc_trained", 2)
    }


def test_a_stock_client_waits_in_the_middle_of_a_chunk_whatever_the_latency_was(rig):
    r = rig(GUIDED)
    r.run(10)
    r.connect(Driver(HZ, lockstep=True, batch=6))
    assert r.hub.status().policy_latency > 0
    requests = r.run(60)[1:]
    assert {(int(x["delay"]), "canonical_continuation" in x) for x in requests} == {(0, True)}


def test_a_robot_that_waits_has_no_delay(rig):
    requests = rig(GUIDED, lockstep=True, rate=0.5).run(100)[1:]
    assert [(x["delay"], len(x["canonical_continuation"])) for x in requests] == [(0, 40)] * 2


@pytest.mark.parametrize("cause", ["pause", "reset", "obstacle"])
def test_nothing_is_continued_after(rig, cause):
    r = rig(GUIDED, lockstep=cause != "obstacle")
    r.run(40)  # In lockstep, to the end of a chunk: none is left to discard.
    r.until_answered()
    if cause == "obstacle":
        r.arm.joint = r.arm.wall = r.arm.joint - 0.6
        eventually(lambda: r.run(1) is None or r.hub.status().limited_by == "blocked")
    elif cause == "reset":
        r.hub.reset({})
    else:
        r.hub.set_rate(0, {})
        r.hub.resume({})
    request = r.until_asked()
    assert request["delay"] == 0
    assert "canonical_continuation" not in request


def test_after_a_refused_reply_the_chunk_that_runs_is_continued(rig):
    r = rig(GUIDED)
    r.until_asked(), r.until_answered(), r.until_asked()
    r.spoil = True
    r.until_answered()
    assert r.hub.engine.totals.refusals.total() == 1
    assert ahead(r.until_asked()) == pytest.approx(1, abs=0.01)


def test_offsets_are_not_continued(rig):
    ur5 = load_profile("ur5")
    arm = msgspec.structs.replace(ur5.groups[0], mode="offset")
    r = rig(GUIDED, profile=msgspec.structs.replace(ur5, groups=(arm, *ur5.groups[1:])))
    requests = r.run(40)
    assert len(requests) > 1
    assert not any("canonical_continuation" in request for request in requests)


def test_the_url_can_ask_for_plain_chunks(rig):
    requests = rig(GUIDED, query="?mode=chunk").run(40)
    assert {(str(x["mode"]), int(x["delay"]), "model_continuation" in x) for x in requests} == {
        ("chunk", 0, False)
    }
    with pytest.raises(FreeSpeedError, match="'mode' can only be: chunk"):
        client_of("lerobot://127.0.0.1/arm?mode=rtc")


@pytest.mark.parametrize("model", [None, "rows", np.zeros(5), np.zeros((4, 3))])
def test_a_reply_without_the_models_rows_is_malformed(model):
    continuation = Continuation(Offer(modes=("rtc_guided",)), 3, wanted=True)
    with pytest.raises(PolicyServerError, match="model_actions"):
        continuation.note({"canonical_actions": np.zeros((5, 3)), "model_actions": model})
