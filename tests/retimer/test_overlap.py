"""A Retimer whose policy runs on a thread. The tests own its clock, so load cannot upset them."""

import queue
import subprocess
import sys
import threading

import numpy as np
import pytest

from freespeed import RefusalError, Retimer
from tests.arms import Arm, Onward
from tests.retimer.test_steps import BASE
from tests.service.common import straight
from tests.support import eventually


class Slow:
    """A real-time loop around a policy that answers `ticks` steps after it was asked."""

    def __init__(self, predict, profile, ticks, **options):
        self.now, self.seen, self._ticks, self._predict = 0.0, [], ticks, predict
        self._go, self._done, self._left = queue.SimpleQueue(), queue.SimpleQueue(), 0
        self.retimer = Retimer(self._wait_and_predict, profile, overlap=True, **options)
        self.retimer._hub.clock = lambda: self.now
        self._jobs, self.retimer._jobs = self.retimer._jobs, self

    def put(self, job):
        self._left = self._ticks
        self._jobs.put(lambda: self._done.put(job()))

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
            self._done.get(timeout=30)
        return self.retimer.step(observation, state)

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


def test_a_reply_from_before_a_reset_moves_nothing_and_warns_of_nothing(slow, warned):
    loop = slow(lambda step: straight(step=step), "libero", ticks=2)
    loop.step(0.5)
    loop.retimer.reset()
    assert loop.step(None).action is None
    assert loop.step(None).action is None
    assert (loop.seen, warned(), loop.retimer.status().problem) == ([0.5], [], "")
    assert [loop.step(0.1) for _ in range(3)][-1].action[0] == 0.1


def test_a_reply_that_is_too_old_is_still_warned_of(slow, warned):
    loop = slow(lambda _: straight(), "libero", ticks=4, max_age=0.12)
    assert all(loop.step(None if tick else "seen").hold for tick in range(5))
    assert "stale" in warned()[0]


@pytest.mark.parametrize(("gap", "first"), [(0.3, 0.42 - 0.5 * 0.2), (3, 0)])
def test_after_a_gap_a_base_goes_on_braking_from_when_its_command_expired(slow, gap, first):
    loop = slow(lambda _: np.full((200, 1), 0.42), BASE, ticks=1)
    assert [loop.step("seen") for _ in range(30)][-1].action[0] == pytest.approx(0.42)
    loop.now += gap
    speeds = [loop.step(None).action[0] for _ in range(15)]
    assert speeds[0] == pytest.approx(first)
    assert 0 in speeds
    assert np.abs(np.diff(speeds)).max() <= 0.5 / 20 + 1e-9


def test_a_program_exits_although_predict_hangs_and_lets_a_quick_one_end():
    program = """
import threading, time, freespeed.retimer
freespeed.retimer._EXIT_SECONDS = 1
for seconds in (999, 0.2):
    began = threading.Event()
    def predict(seconds):
        began.set(), time.sleep(seconds), print("ended")
    freespeed.Retimer(predict, "libero", overlap=True).step(seconds)
    began.wait()
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=60)
    assert (result.returncode, result.stdout, result.stderr) == (0, b"ended\n", b"")


def test_after_a_long_gap_increments_are_stopped_and_the_gripper_kept(slow):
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
