"""Inference that overlaps with motion."""

import numpy as np
import pytest

from freespeed.engine import events
from freespeed.engine.state import Hold
from freespeed.motion.refusal import Reason, RefusalError
from freespeed.motion.rules.envelope import LimitedBy
from tests.engine.bench import GRIPPER, QUICK_GRIPPER, Bench, column, joint, profile_of

INCREMENTS = profile_of(joint("increment", top=1))
GRASPING = profile_of(joint("increment", top=1), GRIPPER)
TARGETS = profile_of(joint())


def straight(rows=10):
    return lambda request: np.full((rows, 1), 0.01)


def asked_again(bench, first):
    """Start `first` as a reply, and run until the next request is out."""
    bench.serve()
    bench.tick()
    bench.reply(first)
    commands = []
    while len(bench.requests) < 2:
        commands.append(bench.tick())
    return commands


def test_a_slow_policy_gives_a_steady_pace_and_says_so():
    bench = Bench(INCREMENTS, rate=4)
    bench.serve(straight(), latency=0.086)
    strides = np.array([command.stride for command in bench.ticks(120)[10:]])
    assert strides.min() > 1.3
    assert np.ptp(strides) < 0.05
    assert bench.status.limited_by is LimitedBy.LATENCY
    assert bench.status.policy_latency == pytest.approx(0.086)
    assert bench.status.realized_rate == pytest.approx(strides.mean(), rel=0.02)
    assert bench.engine.totals.limited[LimitedBy.LATENCY] > 100


@pytest.mark.parametrize("rows", [10, 20])
@pytest.mark.parametrize("rate", [0.3, 1, 2])
def test_a_quick_policy_costs_no_speed(rate, rows):
    bench = Bench(INCREMENTS, rate=rate)
    bench.serve(straight(rows), latency=0.02)
    assert [command.stride for command in bench.ticks(120)[5:]] == pytest.approx([rate] * 115)
    assert len(bench.requests) <= 120 * rate / 3


@pytest.mark.parametrize("answers", [True, False])
def test_no_step_backwards_when_a_chunk_starts_behind(answers):
    bench = Bench(TARGETS, state=[0.9])
    first, second = column([0.92, 0.94, 0.96, 0.98, 1.0]), column([0.95, 0.97, 0.99, 1.01, 1.03])
    bench.submit(first)
    assert bench.drain()[-1] == [1.0]
    if answers:
        bench.serve()
        bench.tick()
    (bench.reply if answers else bench.submit)(second)
    targets = bench.drain()[:, 0]
    assert (np.diff(targets, prepend=1.0) > 0).all()
    assert targets[-1] == 1.03


def test_a_chunk_that_really_turns_back_is_followed():
    bench = Bench(TARGETS, state=[0.9])
    bench.submit(column([0.95, 1.0]))
    bench.drain()
    bench.submit(column([0.95, 0.9, 0.85]))
    assert bench.drain()[:, 0].tolist() == [0.95, 0.9, 0.85]


def test_a_late_first_chunk_starts_at_row_0():
    bench = Bench(INCREMENTS)
    bench.serve(lambda _: column(np.arange(1, 11) / 100), latency=0.7)
    moves = [command.action for command in bench.ticks(30) if not command.hold]
    assert moves[:2] == [[0.01], [0.02]]


def test_source_steps_are_skipped_and_not_ticks():
    bench = Bench(INCREMENTS, rate=0.5)
    asked_again(bench, np.full((30, 1), 0.01))
    bench.ticks(5)  # With the tick that went out just after the observation, six.
    bench.reply(column([0.01] * 3 + [0.02] * 3 + [0.03] * 24))
    assert bench.tick().action == [pytest.approx(0.02 / 2)]


@pytest.mark.parametrize("mode", ["increment", "velocity"])
def test_a_correction_in_the_skipped_rows_is_not_lost(mode):
    group = joint(mode, top=1) | (
        {"max_acceleration": {"length": 99}} if mode == "velocity" else {}
    )
    bench = Bench(profile_of(group, group), hz=60)
    asked_again(bench, column([0.01] * 30, [0] * 30))
    bench.ticks(4)
    bench.reply(column([0.01] * 10, [0.05, 0.05] + [0] * 8))
    moved = bench.drain().sum(0) / (2 if mode == "velocity" else 1)
    assert moved == pytest.approx([0.075, 0.1])


def test_with_overlap_the_robot_is_at_1x_when_a_grasp_is_observed():
    bench = Bench(GRASPING, rate=2)
    bench.serve(lambda r: column([0.01] * 60, np.arange(60) + r.source_position >= 50), latency=0.2)
    commands = bench.ticks(60)
    closes = [command.action and command.action[1] for command in commands].index(1)
    assert max(command.stride for command in commands[closes - 12 : closes]) <= 1 + 1e-9
    assert max(command.stride for command in commands[:closes]) > 1.9


def test_a_fraction_of_a_row_is_skipped_and_targets_are_blended():
    bench = Bench(TARGETS, rate=0.5, state=[0.0])
    asked_again(bench, column(np.arange(1, 31) / 100))
    observed = bench.requests[-1].source_position / 100
    bench.ticks(2)
    last = bench.state[0]
    rows = column(observed + 0.02 + np.arange(1, 11) / 100)
    assert bench.reply(rows).chunk.skip == 1.5
    targets = bench.drain()[:, 0]
    steps = np.diff(targets, prepend=last)
    assert steps.min() > 0.004
    assert steps.max() < 0.007
    assert targets[-1] == rows[-1, 0]


def test_a_reply_slower_than_its_chunk_holds_and_goes_on():
    bench = Bench(TARGETS, rate=2, state=[0.0])
    bench.serve(lambda _: column(bench.state[0] + np.arange(1, 11) / 100), latency=0.5)
    commands = [command for command in bench.ticks(200) if command.action]
    assert (np.diff([command.action[0] for command in commands]) >= 0).all()
    assert commands[-1].action[0] > 0.8
    assert {command.hold for command in commands} == {None, Hold.STARVED}
    assert bench.status.limited_by is LimitedBy.LATENCY
    assert not bench.refusals


def test_rows_past_the_horizon_bridge_a_late_reply_but_not_a_lost_policy():
    late, lost = Bench(INCREMENTS), Bench(INCREMENTS)
    for bench in (late, lost):
        asked_again(bench, np.full((100, 1), 0.01))
    lost.engine.handle(0.0, events.DisconnectPolicy())
    late.drain(), lost.drain()
    assert (late.engine.position, lost.engine.position) == (20, 10)


def test_the_reply_to_a_superseded_request_is_stale():
    bench = Bench(INCREMENTS)
    bench.serve()
    bench.ticks(160)
    seventh, eighth = bench.requests
    bench.reply(np.full((10, 1), 0.08), eighth)
    with pytest.raises(RefusalError) as refusal:
        bench.reply(np.full((10, 1), 0.07), seventh)
    assert refusal.value.reason is Reason.STALE
    assert bench.drain().tolist() == [[0.08]] * 10


@pytest.mark.parametrize(
    ("gripper", "sent"), [([0, 1, 1, 1, 1, 1], [1, 1, 1]), ([0, 1, 0, 0, 0, 0], [1, 0, 0, 0])]
)
def test_a_gripper_change_in_skipped_rows_is_sent_first(gripper, sent):
    bench = Bench(GRASPING)
    asked_again(bench, column([0.01] * 30, [0] * 30))
    bench.ticks(2)
    bench.reply(column([0.01] * 6, gripper))
    actions = bench.drain()
    assert actions[:, 1].tolist() == sent
    assert actions[:, 0].sum() == pytest.approx(0.03)


def test_a_chunk_observed_before_a_gripper_change_does_not_undo_it_at_once():
    bench = Bench(profile_of(joint("increment", top=1), QUICK_GRIPPER, horizon=GRASPING.horizon))
    asked_again(bench, column([0.01] * 30, [0] * 10 + [1] * 20))
    while bench.tick().action[1] == 0:
        pass
    skip = round(bench.engine.position - bench.requests[-1].source_position)
    bench.reply(column([0.01] * 30, np.arange(30) == skip))
    closed = [command.action[1] for command in bench.ticks(12)]
    assert 0.25 <= (1 + closed.index(0)) / 30 < 0.32


def test_a_chunk_that_missed_a_gripper_change_is_passed_over():
    bench = Bench(GRASPING)
    asked_again(bench, column([0.01] * 30, [0] * 10 + [1] * 20))
    while bench.tick().action[1] == 0:
        pass
    assert "gripper" in bench.reply(column([0.02] * 30, [0] * 30)).chunk.why
    assert bench.tick().action == [0.01, 1]
    assert len(bench.requests) == 3


def test_the_papers_rules_wait_for_each_reply():
    bench = Bench(INCREMENTS, rate=2, rule="freespeed")
    bench.serve(straight(20), latency=0.09)
    moving = "".join("." if command.hold else "m" for command in bench.ticks(24))
    assert moving == "...mmmmm" * 3
