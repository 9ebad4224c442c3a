"""A Retimer whose policy runs on a thread. The tests own its clock, so load cannot upset them."""

import queue
import threading

import numpy as np
import pytest

from freespeed import RefusalError, Retimer
from tests.arms import Arm, Onward
from tests.service.common import straight
from tests.support import eventually


class Slow:
    """A real-time loop around a policy that answers `ticks` steps after it was asked."""

    def __init__(self, predict, profile, ticks, **options):
        self.now, self.seen, self._ticks, self._predict = 0.0, [], ticks, predict
        self._go, self._asked, self._left = queue.SimpleQueue(), None, 0
        self.retimer = Retimer(self._wait_and_predict, profile, overlap=True, **options)
        self.retimer._hub.clock = lambda: self.now

    def _wait_and_predict(self, observation):
        assert threading.current_thread() is not threading.main_thread()
        self._go.get(timeout=30)
        self.seen.append(observation)
        return self._predict(observation)

    def step(self, observation, state=None):
        self.now += 1 / self.retimer.hz
        self._left -= 1
        if self._left == 0:
            self._go.put(None)
            self._asked.result(30)
        command = self.retimer.step(observation, state)
        if self.retimer._inference is not self._asked:
            self._asked, self._left = self.retimer._inference, self._ticks
        return command

    def finish(self):
        self._go.put(None)
        self.retimer.close()


@pytest.fixture
def slow(stack):
    def start(*arguments, **options):
        loop = Slow(*arguments, **options)
        stack.callback(loop.finish)
        return loop

    return start


def test_the_arm_moves_on_during_inference(slow):
    arm, policy = Arm(7, 20, lag=0.05), Onward(0.004, rows=40)
    loop, holds = slow(policy, "ur5", ticks=3, rate=2), []
    for _ in range(120):
        command = loop.step(arm.observe(), arm.state())
        arm.send(command.action)
        holds.append(command.hold)
    assert holds == [True] * 3 + [False] * 117
    assert policy.asked > 5
    assert min(np.diff(arm.targets)) >= 0
    assert loop.retimer.status().realized_rate > 1.5


def test_the_policy_sees_the_frame_as_it_was(slow):
    loop, frame = slow(lambda _: straight(), "libero", ticks=3), np.zeros(4)
    for tick in range(4):
        frame[:] = tick
        loop.step({"camera": frame})
    assert loop.seen[0]["camera"].tolist() == [0] * 4


@pytest.mark.parametrize(
    ("predict", "error"), [(lambda: 1 / 0, ZeroDivisionError), (lambda: [[1.0]], RefusalError)]
)
def test_a_failure_reaches_the_next_step_and_the_policy_is_asked_again(slow, predict, error):
    loop = slow(lambda bad: predict() if bad else straight(), "libero", ticks=1)
    assert loop.step(True).action is None
    with pytest.raises(error):
        loop.step(False)
    assert loop.step(False).action is None
    assert not loop.step(False).hold


def test_a_reply_from_before_a_reset_moves_nothing(slow):
    loop = slow(lambda step: straight(step=step), "libero", ticks=2)
    loop.step(0.5)
    loop.retimer.reset()
    assert loop.step(None).action is None
    assert loop.step(None).action is None
    assert loop.seen == [0.5]
    assert [loop.step(0.1) for _ in range(3)][-1].action[0] == 0.1


def test_after_a_long_gap_a_velocity_is_stopped_and_the_gripper_kept(slow):
    chunk = np.tile([0.2] * 7 + [1.0], (15, 1))
    loop = slow(lambda _: chunk, "droid-velocity", ticks=1)
    assert [loop.step("seen") for _ in range(5)][-1].action[0] > 0
    loop.now += 3
    assert loop.step("seen").action.tolist() == [0] * 7 + [1]


def test_requests_do_not_pile_up_behind_a_policy_that_hangs(stack):
    seen, woken = [], threading.Event()

    def predict(tick):
        seen.append(tick)
        woken.wait(30)
        return straight()

    retimer = stack.enter_context(Retimer(predict, "libero", overlap=True, max_age=60))
    retimer.step(0)
    eventually(lambda: seen)
    for tick in range(1, 6):
        retimer.reset()
        assert retimer.step(tick).hold
    woken.set()
    eventually(lambda: retimer.status().queued_chunks)
    assert seen == [0, 5]
