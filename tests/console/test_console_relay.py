"""A pause wins over every change that was on its way."""

import threading
import time

import pytest

from freespeed.console.relay import OvertakenError, Relay
from freespeed.service.addresses import Address
from freespeed_client import DeadlineError, OperatorClient, UnavailableError
from tests.support import eventually, in_background


@pytest.fixture
def running(sidecar):
    return sidecar()


@pytest.fixture
def operator(stack, running):
    return stack.enter_context(OperatorClient(running.address))


def follow(stack, relay):
    stop = threading.Event()
    stack.callback(in_background(relay.follow, stop).join)
    stack.callback(stop.set)


def operator_saw_it(relay):
    """Let the relay look once, as it does before any page can show the pause."""
    stop = threading.Event()
    follower = in_background(relay.follow, stop)
    eventually(lambda: relay.view().get("status"))
    stop.set()
    follower.join()


@pytest.mark.parametrize("resume", [False, True])
@pytest.mark.parametrize("elsewhere", [False, True])
def test_a_change_made_before_a_pause_is_refused_after_it(operator, resume, elsewhere):
    relay = Relay(operator)
    stamp = time.monotonic()
    (operator if elsewhere else relay).pause()
    with pytest.raises(OvertakenError, match="paused first"):
        (relay.resume if resume else relay.set_rate)(2, stamp)
    assert (operator.status().commanded_rate, operator.status().resume_rate) == (0, 1)


def test_only_resume_ends_a_pause(operator):
    relay = Relay(operator)
    relay.pause()
    operator_saw_it(relay)
    assert relay.set_rate(2, time.monotonic()).paused
    assert relay.view()["status"]["resume_rate"] == 2
    with pytest.raises(OvertakenError, match="resume at is now 2×"):
        relay.resume(1, time.monotonic())
    assert operator.status().commanded_rate == 0
    assert relay.resume(2, time.monotonic()) == 2


def test_a_pause_does_not_wait_for_a_slow_change(operator, monkeypatch):
    relay, began, go_on = Relay(operator), threading.Event(), threading.Event()
    resume = operator.resume
    monkeypatch.setattr(operator, "resume", lambda: (began.set(), go_on.wait(60), resume()))
    change = in_background(relay.resume, 1, time.monotonic())
    assert began.wait(30)
    pause = in_background(relay.pause)
    eventually(lambda: not operator.status().commanded_rate)
    go_on.set()
    change.join(), pause.join()
    assert not operator.status().commanded_rate


def test_an_old_change_is_refused(operator, monkeypatch):
    relay = Relay(operator)
    stamp = time.monotonic()
    monkeypatch.setattr("freespeed.console.relay.STAMP_SECONDS", 0)
    with pytest.raises(OvertakenError, match="too long"):
        relay.set_rate(2, stamp)
    assert operator.status().commanded_rate == 1


def test_a_pause_from_elsewhere_in_the_middle_of_a_change_stands(operator, monkeypatch):
    def pause_first(rate, **how):
        set_rate(0)
        set_rate(rate, **how)

    set_rate = operator.set_rate
    monkeypatch.setattr(operator, "set_rate", pause_first)
    relay = Relay(operator)
    with pytest.raises(OvertakenError):
        relay.set_rate(2, time.monotonic())
    assert operator.status().commanded_rate == 0


def test_an_unanswered_change_that_overtakes_a_pause_is_undone(stack, operator, monkeypatch):
    def time_out(rate, **how):
        raise DeadlineError

    monkeypatch.setattr(operator, "set_rate", time_out)
    relay = Relay(operator)
    with pytest.raises(DeadlineError):
        relay.set_rate(2, time.monotonic())
    monkeypatch.undo()
    relay.pause()
    operator.resume()
    follow(stack, relay)
    eventually(lambda: not relay.view()["pause_owed"])
    assert operator.status().commanded_rate == 0


def test_a_pause_waits_for_a_lost_sidecar(stack, sidecar, running, operator):
    relay = Relay(operator)
    running.stop()
    with pytest.raises(UnavailableError):
        relay.pause()
    follow(stack, relay)
    assert relay.view()["pause_owed"]
    sidecar(listen=Address.parse(running.address))
    assert eventually(lambda: relay.view().get("status"))["commanded_rate"] == 0
    assert not relay.view()["pause_owed"]


def test_a_slow_look_does_not_replace_a_newer_one(operator, monkeypatch):
    relay, status, stop = Relay(operator), operator.status, threading.Event()

    def overtaken():
        old = status()
        monkeypatch.undo()
        relay.set_rate(2, time.monotonic())
        stop.set()
        return old

    monkeypatch.setattr(operator, "status", overtaken)
    relay.follow(stop)
    assert relay.view()["status"]["commanded_rate"] == 2
