import math

import numpy as np
import pytest

from freespeed.errors import FreeSpeedError
from freespeed.evaluation.episode import MAX_REFUSALS, run_episode
from freespeed.motion.profile_files import load_profile
from tests.evaluation.rail import Rail, steps, targets


@pytest.fixture
def run(project):
    def run(env, rule, rate, policy=steps, seed=0, budget=200, **options):
        profile = load_profile("targets.toml" if env.absolute else "increments.toml")
        return run_episode(env, policy, profile, rule, rate, seed, budget, **options)

    return run


@pytest.mark.parametrize(("rate", "count"), [(0.5, 48), (1, 24), (2, 12), (3, 8)])
@pytest.mark.parametrize("absolute", [False, True])
def test_uniform_scaling_takes_the_steps_that_it_should(run, absolute, rate, count):
    episode = run(Rail(absolute), "vanilla", rate, targets if absolute else steps)
    assert (episode.success, episode.steps, episode.ticks) == (True, count, count)
    assert episode.live_rate == pytest.approx(rate)


def test_an_episode_fails_at_its_budget_or_when_the_environment_ends_it(run):
    assert run(Rail(), "vanilla", 1, budget=24).success
    short, derailed = run(Rail(), "vanilla", 1, budget=23), run(Rail(), "vanilla", 4)
    assert (short.success, short.steps) == (False, 23)
    assert (derailed.success, derailed.steps) == (False, 1)


def test_the_steps_that_confirm_a_success_are_left_out(run):
    assert run(Rail(settle=10), "vanilla", 2).steps == 12
    assert run(Rail(settle=10), "vanilla", 2, settle_steps=0).steps == 22
    with pytest.raises(FreeSpeedError, match="lower --settle-steps"):
        run(Rail(), "vanilla", 2, settle_steps=12)


def test_the_reference_stops_for_each_reply_and_the_budget_waits_too(run):
    env = Rail()
    episode = run(env, "vanilla", 1, latency=500, budget=26)
    assert (episode.success, episode.steps) == (True, 24)
    # 400 to 600 ms, twice; the first wait has no action to step on.
    assert 8 <= episode.stalled <= 12
    assert 8 <= episode.ticks - episode.steps - episode.stalled <= 12
    assert env.actions == [1.0] * 12 + [0.0] * episode.stalled + [1.0] * 12


def test_jitter_follows_the_seed(run):
    ticks = [run(Rail(), "vanilla", 1, seed=seed, latency=1000).ticks for seed in (0, 0, 1, 2, 3)]
    assert ticks[0] == ticks[1]
    assert len(set(ticks)) > 1


@pytest.mark.parametrize("latency", [0, 200])
def test_refused_chunks_end_the_episode(run, latency):
    asked = []

    def policy(observation):
        asked.append(observation)
        return np.full((24, 1), math.nan) if asked[1:] else steps(observation)

    episode = run(Rail(), "vanilla", 1, policy, budget=10**9, latency=latency)
    assert (episode.success, episode.steps) == (False, 12)
    assert episode.refusal
    assert len(asked) <= MAX_REFUSALS + 2


def test_one_refused_chunk_costs_one_hold(run):
    chunks = iter([np.ones((12, 1)), np.full((12, 1), math.inf), np.ones((12, 1))])
    episode = run(Rail(), "vanilla", 1, lambda observation: next(chunks))
    assert (episode.success, episode.steps, episode.stalled) == (True, 24, 1)


def test_a_random_rate_is_drawn_for_each_chunk(run):
    counts = {run(Rail(), "vanilla", (0.5, 2.0), seed=seed).steps for seed in range(20)}
    assert counts == {6 + 6, 6 + 24, 24 + 24}


def test_a_random_factor_lies_between_the_critical_and_the_gated_one(run):
    factors = []
    for seed in range(20):
        run(env := Rail(), "random-factor", 2, seed=seed)
        assert len(set(env.actions[:6])) == 1
        assert env.actions[6] != env.actions[0]
        factors += env.actions
    assert 1 <= min(factors) < 1.1
    assert 1.7 < max(factors) <= 1.8


def test_targets_need_a_measured_state(run):
    env = Rail(absolute=True)
    env.reset = lambda seed: (np.zeros(1), {})
    with pytest.raises(FreeSpeedError, match="measured_state"):
        run(env, "guarded", 2, targets)


@pytest.mark.parametrize(
    ("result", "message"),
    [((0, 0, False, {}), "as in Gymnasium"), ((0, 0, False, False, {}), "is_success")],
)
def test_a_step_that_breaks_the_convention_is_named(run, result, message):
    env = Rail()
    env.step = lambda action: result
    with pytest.raises(FreeSpeedError, match=message):
        run(env, "guarded", 2)
