"""With `early`, a gripper's change goes out while the arm is still on its way to the row."""

import numpy as np
import pytest

from freespeed.engine import events
from freespeed.motion.profile_files import ProfileError, validate_profile
from freespeed.motion.rules import RuleError, make_rule
from tests.engine import promises
from tests.engine.bench import GRIPPER, Bench, column, joint, profile_of
from tests.engine.robots import Arm, Servo
from tests.engine.test_promises import play, world
from tests.engine.worlds import pick, with_response

HZ, RULE = 20, "guarded:early=0.15:before=0:calm=0"


def profile(*grippers, mode="increment", horizon=60, **more):
    return profile_of(joint(mode, **more), *(grippers or [GRIPPER]), hz=HZ, horizon=horizon)


def closing(*changes, count=60):
    return column(np.full(count, 0.001), np.searchsorted(changes, np.arange(count), "right") % 2)


def played(rows, rate=4, rule=RULE, given=None, **terms):
    bench = Bench(given or profile(), rate, rule, **terms)
    bench.submit(rows)
    return moving(bench)


def moving(bench):
    commands = []
    while (command := bench.tick()) and not command.hold:
        commands.append(command)
    return commands


def switches(commands):
    return np.flatnonzero(np.diff([command.action[1] for command in commands], prepend=0)).tolist()


def ticks_early(commands, row):
    entering = next(tick for tick, command in enumerate(commands) if command.position > row + 1e-6)
    return entering - max(tick for tick in switches(commands) if tick <= entering)


def ticks_waited(commands, row):
    (sent,) = switches(commands)
    return next(t for t, c in enumerate(commands) if c.position > row and c.stride > 1.01) - sent


@pytest.mark.parametrize(("rate", "early"), [(0.5, 0), (1, 0), (1.4, 1), (2, 3), (4, 3)])
def test_it_is_early_by_the_option_at_2x_and_not_at_all_at_1x(rate, early):
    commands = played(closing(30), rate)
    assert ticks_early(commands, 30) == early
    assert len(switches(commands)) == 1
    assert sum(command.action[0] for command in commands) == pytest.approx(0.06)


@pytest.mark.parametrize("hz", [5, 10, 100])
def test_it_is_never_earlier_than_that_under_another_driver(hz):
    assert 0.15 - 1 / hz < ticks_early(played(closing(30), hz=hz), 30) / hz <= 0.15


@pytest.mark.parametrize("row", [1, 3, 6, 30])
def test_the_fingers_get_their_time_from_the_command_and_the_arm_no_more(row):
    assert ticks_waited(played(closing(row)), row) in (5, 6)


def test_it_saves_the_time_by_which_it_is_early():
    late = played(closing(20, 45), rule="guarded:before=0:calm=0")
    assert len(played(closing(20, 45))) <= len(late) - 4


@pytest.mark.parametrize("second", range(31, 42))
def test_it_does_not_cut_short_the_change_before(second):
    first, undone = switches(played(closing(30, second)))
    assert undone - first >= min(5, second - 30)


def test_the_next_change_is_not_early_while_the_last_takes_effect():
    first, undone = switches(played(closing(1, 5)))
    assert undone - first >= 4


def test_a_change_past_the_horizon_is_not_sent():
    assert not switches(played(closing(31), given=profile(horizon=30), lockstep=True))


def test_a_pause_does_not_send_a_change_that_the_arm_will_not_reach():
    for after in range(1, 12):
        bench = Bench(profile(), 4, RULE)
        bench.submit(closing(30))
        commands = bench.ticks(after)
        bench.set_rate(0)
        commands += moving(bench)
        assert not switches(commands) or commands[-1].position > 28


def test_none_goes_early_while_a_new_rate_is_reached():
    bench = Bench(profile(), 4, RULE)
    bench.submit(closing(30))
    commands = bench.ticks(4)
    bench.set_rate(3)
    assert ticks_early(commands + moving(bench), 30) < 3


def test_none_goes_early_for_an_arm_that_is_held_up():
    given = profile(mode="absolute", max_jump={"length": 0.1})
    arm = Arm(given, [0, 0], top_speed=0.05)
    bench = Bench(given, 4, RULE, arm=arm)
    bench.submit(column(0.02 * np.arange(1, 61), np.arange(60) >= 30))
    assert ticks_early([c for c in bench.ticks(200) if not c.hold], 30) == 0


def test_a_change_that_went_out_is_held_while_rows_are_laid_out_anew():
    for row in range(36, 44):  # They are after 32 rows.
        commands = played(closing(row, count=400), given=profile(horizon=400))
        assert ticks_early(commands, row) == 3
        assert ticks_waited(commands, row) in (5, 6)


def test_a_reset_forgets_it():
    bench = Bench(profile(), 4, RULE)
    bench.submit(closing(30))
    while not bench.tick().action[1]:
        pass
    bench.handle(events.Reset())
    bench.submit(closing(99))
    assert not any(command.action[1] for command in moving(bench))


def test_a_policy_that_looks_between_batches_does_not_see_it():
    bench = Bench(profile(), 4, RULE, lockstep=True, batch=8)
    bench.serve(lambda request: closing(20 - round(request.source_position)))
    assert ticks_early(bench.ticks(14), 20) == 0


@pytest.mark.parametrize(("latency", "early"), [(0.0, 0), (0.2, 0), (1.0, 3)])
def test_only_a_policy_that_is_waited_for_has_it(latency, early):
    bench = Bench(profile(horizon=24), 4, RULE)
    bench.serve(lambda request: closing(42 - round(request.source_position), count=24), latency)
    commands = [command for command in bench.ticks(90) if not command.hold]
    assert len(switches(commands)) == 1
    assert ticks_early(commands, 42) == early


@pytest.mark.parametrize("stop", ["pause", "blocked"])
def test_a_policy_may_undo_it_once_the_arm_has_stopped_short(stop):
    given = profile(mode="absolute", max_jump={"length": 0.1})
    arm = Arm(given, [0, 0])
    bench = Bench(given, 4, RULE, arm=arm, lockstep=True)
    bench.serve(lambda _: column(0.02 * np.arange(1, 61), np.arange(60) >= 40))
    while not bench.tick().action[1]:
        pass
    bench.policy = lambda _: column(np.full(60, arm.pose[0]), np.zeros(60))
    arm.stuck = stop == "blocked"
    if stop == "pause":
        bench.set_rate(0)
        bench.resume()
    assert bench.ticks(3 * HZ if arm.stuck else 2)[-1].action[1] == 0


def test_a_continuous_gripper_keeps_all_of_them_on_their_rows():
    other = GRIPPER | {"gripper": "continuous", "thresholds": [0.4, 0.6]}
    rows = column(*closing(30).T, np.zeros(60))
    assert ticks_early(played(rows, given=profile(GRIPPER, other)), 30) == 0


def test_the_fallback_gives_it_up():
    fields = profile(mode="absolute", lag=0.25).fields()
    fields["tuning"]["fast"] = {"early": 0.15}
    for lag, early in ((0.25, 3), (0.05, 0)):
        bench = Bench(validate_profile(fields, "tuned"), 4, arm=Servo([0, 0], lag))
        bench.submit(column(0.3 * np.sin(np.arange(60) / 6), np.arange(60) >= 55))
        assert ticks_early(moving(bench), 55) == early


def test_on_any_profile_each_change_goes_out_once_and_the_other_promises_hold():
    early = 0
    for seed in range(150):
        rng, given, state, rows = world(seed)
        fields = (with_response(rng, given) if seed % 2 else given).fields()
        fields["tuning"]["fast"] = {"early": 0.2, "before": 0}
        given, rates = validate_profile(fields, "early"), rng.choice([0.5, 1.5, 2, 4, 4], 64)
        hz, every = given.hz * pick(rng, [1, 1, 0.5, 8]), pick(rng, [5, 10_000])
        if not given.has_binary_grippers:
            continue
        run = play(rng, given, hz, state, rows, lambda t: rates[t // every % 64])  # noqa: B023
        for promise in (promises.path, promises.limits, promises.slow, promises.now, promises.lead):
            promise(run)
        ticks = run.on_path.ticks
        for (index,) in (group.columns for group in given.groups if group.kind == "gripper"):
            sent = promises.switches(
                np.append(rows[0, index], run.on_path.actions[:, index]), [0.5]
            )
            planned = promises.switches(rows[:, index], [0.5])
            for tick, row in zip(sent - 1, planned, strict=True):
                assert ticks[tick].spans[0][1] <= row
                early += ticks[tick].spans[0][2] <= row
    assert early > 5


def test_more_than_a_pause_takes_is_refused():
    with pytest.raises(RuleError, match=r"early .* to 0\.2"):
        make_rule("guarded:early=0.3", profile())
    with pytest.raises(ProfileError, match="early"):
        validate_profile(profile().fields() | {"tuning": {"fast": {"early": 0.3}}}, "bold")
