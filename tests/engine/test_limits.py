"""Who may speed the robot up: the pause, the operator's rate and named limits."""

import math

import numpy as np
import pytest

from freespeed.engine import events
from freespeed.engine.limits import MAX_LIMITS, Limits
from freespeed.engine.state import Hold, State
from freespeed.motion.refusal import Reason, RefusalError
from freespeed.motion.rules.envelope import LimitedBy
from tests.engine.bench import GRIPPER, Bench, column, joint, profile_of

RULES = ["guarded", "freespeed", "vanilla", "ungated", "constant:factor=1.5"]
PROFILE = profile_of(joint("increment", top=1), GRIPPER, horizon=60)
STEP, RAMP = 0.1, 6


def steady(_=None, rows=60):
    return column([STEP] * rows, [1] * rows)


def running(rate=1, rule="guarded", **terms):
    bench = Bench(PROFILE, rate, rule, **terms)
    bench.serve(steady)
    bench.ticks(3)
    return bench


def speeds(commands):
    """The larger of the path covered and the motion commanded, as a rate."""
    return np.array([max(c.stride, c.action[0] / STEP if c.action else 0) for c in commands if c])


def test_a_rate_during_a_pause_is_only_the_rate_to_resume_at():
    bench = running()
    bench.set_rate(0)
    bench.ticks(RAMP)
    bench.set_rate(0.5)
    assert {command.hold for command in bench.ticks(30)} == {Hold.PAUSED}
    assert (bench.status.commanded_rate, bench.status.resume_rate) == (0, 0.5)
    bench.resume()
    assert bench.ticks(5)[-1].stride == pytest.approx(0.5)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize(("rate", "limit"), [(2, 0.3), (1, 0.01), (0.3, 0.05), (4, 1.5)])
def test_a_lower_limit_acts_from_the_next_tick_through_the_ramp(rule, rate, limit):
    bench = running(rate, rule)
    before = bench.tick().stride
    bench.limit("zone", limit)
    commands = bench.ticks(400)
    ramp = [before, *(command.stride for command in commands[:RAMP])]
    assert (np.diff(ramp) < 0).all()
    assert speeds(commands[RAMP - 1 :]).max() <= limit + 1e-9
    assert np.median(speeds(commands)) > 0.7 * limit
    assert commands[RAMP].limited_by is LimitedBy.LIMIT
    assert (commands[RAMP].binding_limit, commands[RAMP].rate) == ("zone", rate)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("seed", range(4))
def test_no_rule_is_ever_faster_than_the_limits_of_the_last_ramp(rule, seed):
    """Short chunks that turn, so that each is rewritten to another size, at any moment."""
    dice = np.random.default_rng(seed)
    bench, recent = Bench(profile_of(joint("increment", top=1), GRIPPER, horizon=3), 4, rule), []
    limit = 4
    for _ in range(1500):
        if dice.random() < 0.1:
            bench.limit("zone", limit := dice.choice([0, 0.1, 0.3, 0.9, 1.5, 2.5]))
        if dice.random() < 0.1:
            bench.set_rate(dice.choice([0.3, 1, 1.5, 4]))
        if bench.engine.has_room:
            bench.submit(column(dice.choice([STEP, STEP, -STEP], 3), [1] * 3), continues=True)
        recent, command = [*recent[1 - RAMP :], limit], bench.tick()
        motion = abs(command.action[0]) / STEP if command.action else 0
        assert max(command.stride, motion) <= max(recent) + 1e-9


def test_the_lowest_wins_whoever_spoke_last():
    bench = running()
    bench.limit("scanner", 0.3)
    bench.limit("plc", 0.5)
    bench.set_rate(2)
    for cleared, stride, binding in (("", 0.3, "scanner"), ("scanner", 0.5, "plc"), ("plc", 2, "")):
        bench.handle(events.ClearLimit(cleared or "unknown"))
        assert bench.ticks(RAMP + 1)[-1].stride == pytest.approx(stride, rel=0.03)
        assert (bench.status.binding_limit, bench.status.allowed_rate) == (binding, stride)
        assert bench.status.commanded_rate == 2


@pytest.mark.parametrize("terms", [{}, {"lockstep": True}])
@pytest.mark.parametrize("fallback", [0, 0.1])
def test_a_lease_that_is_not_renewed_stays_at_its_fallback(fallback, terms):
    bench = running(**terms)
    for _ in range(4):
        bench.limit("scanner", 0.3, lease=0.5, fallback=fallback)
        assert bench.ticks(14)[-1].stride == pytest.approx(0.3, rel=0.02)
    assert bench.status.limits[0].lease_left == pytest.approx(1 / 30)
    assert bench.ticks(2 + RAMP)[-1].stride == pytest.approx(fallback, rel=0.02)
    bench.handle(events.Reset())
    assert speeds(bench.ticks(300)).max() == pytest.approx(fallback, rel=0.02)
    assert bench.status.limits == (("scanner", fallback, "lapsed", 0.5, 0, fallback, False),)
    bench.limit("scanner", 0.3, lease=0.5)
    assert bench.ticks(10)[-1].stride == pytest.approx(0.3, rel=0.02)


@pytest.mark.parametrize("lockstep", [False, True])
def test_a_lease_lapses_without_a_tick(lockstep):
    bench = Bench(PROFILE, lockstep=lockstep)
    bench.limit("scanner", 1, lease=1)
    bench.now += 2
    assert bench.handle(events.Watch())
    assert bench.status.allowed_rate == 0


def test_a_required_limit_allows_no_motion_unless_it_is_set():
    bench = Bench(PROFILE)
    bench.handle(events.Recall(4, 4, Limits().requiring(["scanner"]).each))
    bench.serve(steady)
    for _ in range(2):
        bench.resume()
        assert {command.hold for command in bench.ticks(30)} == {Hold.LIMIT}
        assert (bench.status.state, bench.status.limits[0].state) == (State.HOLDING, "awaited")
        bench.limit("scanner", 4)
        assert bench.ticks(5)[-1].stride == 1
        bench.handle(events.ClearLimit("scanner"))
        bench.ticks(RAMP)


def test_no_limit_ends_a_pause_and_no_resume_lifts_a_limit():
    bench = running()
    bench.limit("zone", 0)
    bench.set_rate(0)
    bench.ticks(RAMP)
    for event in (events.SetLimit("zone", 4), events.ClearLimit("zone"), events.SetLimit("b", 0)):
        bench.handle(event)
        assert {command.hold for command in bench.ticks(10)} == {Hold.PAUSED}
    bench.resume()
    assert {(c.hold, c.limited_by) for c in bench.ticks(10)} == {(Hold.LIMIT, LimitedBy.LIMIT)}


@pytest.mark.parametrize("stop", [0, 5e-324])
def test_after_a_limit_of_0_motion_needs_a_fresh_chunk(stop):
    bench = Bench(PROFILE)
    chunk, epoch = bench.submit(steady()).chunk, bench.engine.epoch
    bench.tick()
    bench.limit("door", stop)
    bench.ticks(RAMP)
    with pytest.raises(RefusalError, match="stopped by the limit 'door'"):
        bench.submit(steady())
    bench.limit("door", 1)
    assert chunk.why == "the sidecar was stopped by the limit 'door'"
    with pytest.raises(RefusalError, match="planned before"):
        bench.submit(steady(), epoch=epoch)
    assert all(command.hold for command in bench.ticks(10))


@pytest.mark.parametrize(
    ("terms", "cause"),
    [
        *((("a", rate), "rate of") for rate in (-0.1, 4.01, math.nan, math.inf)),
        (("a", None), "rate is missing"),
        *((("a", 1, lease), "a lease must") for lease in (0, -1, math.nan, math.inf)),
        (("a", 1, 1, math.nan), "fallback of"),
        (("a", 1, None, 0.5), "needs a lease"),
        *(((name, 1), "cannot name") for name in ("", " a", "a\nb", "\x1b[2J", "x" * 65)),
    ],
)
def test_a_bad_limit_changes_nothing(terms, cause):
    bench = running()
    bench.limit("a", 0.3)
    before = bench.status
    with pytest.raises(RefusalError, match=cause):
        bench.limit(*terms)
    assert bench.status == before


def test_there_is_a_bound_on_limits_but_those_that_exist_can_be_lowered():
    bench = running()
    for number in range(MAX_LIMITS):
        bench.limit(str(number), 1)
    with pytest.raises(RefusalError, match="at most 32") as refusal:
        bench.limit("one more", 1)
    assert refusal.value.reason is Reason.BAD_REQUEST
    bench.limit("7", 0)
    assert bench.status.allowed_rate == 0
