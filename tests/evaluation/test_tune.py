"""`freespeed tune` finds settings by trial, and keeps the given ones unless others do better."""

import json
import os
import signal
import subprocess
from dataclasses import replace

import numpy as np
import pytest

from freespeed import load_profile
from freespeed.evaluation import Cell, Task, evaluate
from freespeed.evaluation.episode import Episode
from freespeed.evaluation.learning import WARM_UP_SEEDS
from freespeed.evaluation.task import Rig
from freespeed.motion.fitted import Fast
from freespeed.motion.rules.guarded import LEADING, PLAIN
from freespeed.tuning import candidates, search, text, tune
from freespeed.tuning.race import Race
from tests.evaluation import cart, rail
from tests.support import FREESPEED, ROOT, error_of, eventually, run

ROBOTS_OWN = ("max_step", "max_change", "max_jump", "bounds", "range", "top_step")
CART = ["--env=tests.evaluation.cart:env", "--policy=tests.evaluation.cart:policy"]
QUICK = ["--profile=cart.toml", "--episodes=10", "--max-steps=80"]


@pytest.fixture
def track(project, monkeypatch):
    (project / "cart.toml").write_text(cart.PROFILE)
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
    return project


def task(env="env"):
    return Task(f"tests.evaluation.cart:{env}", "tests.evaluation.cart:policy", "cart.toml", 80)


def test_the_file_that_it_writes_is_faster_on_new_seeds_and_leaves_the_robot_alone(track):
    # A cart that learns is near its best already.
    (track / "cart.toml").write_text("learn = false" + cart.PROFILE)
    result = run("tune", *CART, *QUICK, "--output=fast.toml", "--json")
    assert result.returncode == 0, result.stderr
    report, given, tuned = json.loads(result.stdout), *map(load_profile, ("cart.toml", "fast.toml"))
    assert tuned.groups[0].lag == pytest.approx(cart.LAG, rel=0.05)
    assert all(getattr(tuned.groups[0], f) == getattr(given.groups[0], f) for f in ROBOTS_OWN)
    assert report["fast"]["settings"] == tuned.tuning.fast.fields()
    before, after = (report["fast"][when][-1] for when in ("before", "after"))
    assert after["realized_rate_interval"][0] > 1.2 * before["realized_rate_interval"][1]
    assert "fast: caps" in result.stderr

    result = run("eval", *CART, *QUICK, "--profile=fast.toml", "--rules=guarded", "--json")
    rows = {row["rate"]: row for row in json.loads(result.stdout)}
    assert all(row["success"] == 1 for row in rows.values())
    assert rows[4]["realized_rate"] == pytest.approx(after["realized_rate"], rel=0.05)
    assert rows[0.3]["realized_rate"] == pytest.approx(0.3, rel=0.15)


def test_speed_that_costs_success_is_not_taken(track):
    free, frail = (tune(task(env), episodes=10).profile for env in ("env", "frail_env"))
    (bold,), (kept,) = (
        evaluate(replace(task("frail_env"), profile=profile), [Cell("guarded", 4, 10)])
        for profile in (free, frail)
    )
    assert (bold.success, kept.success) == (0, 1)
    assert kept.realized_rate > 1.2


def test_a_winner_that_fails_its_confirmation_is_not_written(track, monkeypatch):
    """The races are won on a cart that turns frail on the seeds that come after theirs."""

    def reset(self, *, seed=None, options=None):
        self.top_speed = (
            np.inf
            if seed < search.SEED + 20 or seed in WARM_UP_SEEDS
            else 1.3 * cart.STEP * cart.HZ
        )
        return sound(self, seed=seed)

    sound = cart.Cart.reset
    monkeypatch.setattr(cart.Cart, "reset", reset)
    (track / "cart.toml").write_text(cart.PROFILE + "[tuning.fast]\nreach = 0.1\n")
    tuned = tune(task(), episodes=10)
    assert not tuned.fast.won
    assert tuned.fast.before == tuned.fast.after
    (row,) = evaluate(replace(task(), profile=tuned.profile), [Cell("guarded", 4, 3)], seed=20_000)
    assert row.success == 1


def script(monkeypatch, outcome):
    """Only the warm-up that gives the figures is real. `outcome` gives a job's success and time."""

    def run(self, job):
        jobs.append(job)
        if job.profile.learn and job.seed in WARM_UP_SEEDS:
            return sound(self, job)
        success, ticks = outcome(job)
        return Episode(success, ticks, 0, ticks, 1, {}, [], False, "")

    sound, jobs = Rig.run, []
    monkeypatch.setattr(Rig, "run", run)
    return jobs


@pytest.mark.parametrize("learn", ["", "learn = false"])
def test_a_stated_lag_is_measured_again_and_lost_success_is_named(track, monkeypatch, learn):
    def outcome(job):
        wrong = job.cell.rate > 1 and job.profile.groups[0].lag == 0.1
        return job.cell.rate != 4 or job.seed % 2 == 0, round(100 / job.cell.rate) + 20 * wrong

    script(monkeypatch, outcome)
    (track / "cart.toml").write_text(learn + cart.PROFILE + "lag = 0.1\n")
    tuned = tune(task(), episodes=10, tag="scripted")
    assert (tuned.fast.won, tuned.slow.won, tuned.slow.after[0].success) == (True, False, 1)
    assert tuned.profile.groups[0].lag == pytest.approx(cart.LAG, rel=0.05)
    assert (tuned.profile.learns, bool(tuned.profile.tuning.slow)) == (not learn, False)
    assert text(tuned).endswith("Success is NOT kept at 4×: keep away from that rate.")


def test_a_side_that_nothing_wins_goes_on_learning_and_no_candidate_runs_twice(track, monkeypatch):
    def outcome(job):
        own = job.profile.tuning.slow
        return True, 333 if job.cell.rate < 1 and own and own.horizon == 4 else 100

    jobs = script(monkeypatch, outcome)
    tuned, given = tune(task(), episodes=10, latency=100, tag="scripted"), load_profile("cart.toml")
    assert (tuned.fast.won, tuned.slow.won) == (False, True)
    assert tuned.profile.fields() == given.fields() | {
        "tuning": given.tuning.fields() | {"slow": {"horizon": 4}}
    }
    first = [job for job in jobs if job.seed == search.SEED]
    slow = [job.profile.tuning.slow for job in first if job.cell.rate < 1]
    assert [own.fields() if own else {} for own in slow] == [{}, {"horizon": 7}, {"horizon": 4}]
    fast = [job.profile.tuning.fast for job in first if job.profile.tuning.fast]
    assert not any(own.response or own.horizon == 12 or own.calm in (0, 0.1) for own in fast)
    assert any(job.cell.latency == 0 for job in jobs)
    assert "real-time rate before" in text(tuned)


def test_a_response_that_loses_with_its_first_caps_is_tried_with_others(track, monkeypatch):
    def outcome(job):
        own = job.profile.tuning.fast or Fast()
        led = job.cell.rate > 1 and job.profile.modelled and own.response is not False
        return not led or (own.change or 1) < 0.5, 50 if led else 100

    script(monkeypatch, outcome)
    found = tune(task(), episodes=10, tag="scripted").profile.tuning.fast
    assert (found.response, found.change) == (None, 0.3)


def test_a_gentler_copy_is_nowhere_bolder_than_a_default_or_its_original():
    for settings in candidates.gentler(Fast(top=2.8)):
        for name, value in settings.fields().items():
            assert value <= min(getattr(PLAIN, name), getattr(LEADING, name))
        assert settings.top <= 2.8


def test_with_no_state_and_nothing_to_gain_it_says_so_and_keeps_the_profile(project, monkeypatch):
    def unmeasured(method):
        def call(*given, **named):
            *result, info = method(*given, **named)
            return *result, {key: v for key, v in info.items() if key != "measured_state"}

        return call

    for name in ("reset", "step"):
        monkeypatch.setattr(rail.Rail, name, unmeasured(getattr(rail.Rail, name)))
    stiff = rail.INCREMENTS + "max_step = { length = 1.0 }\n"
    (project / "stiff.toml").write_text(stiff)
    own = Task("tests.evaluation.rail:env", "tests.evaluation.rail:policy", "stiff.toml")
    tuned = tune(own, episodes=10)
    assert tuned.profile == load_profile("stiff.toml")
    assert text(tuned).count("nothing did better than the given settings") == 2
    assert "nothing is learnt of the robot" in text(tuned)


def test_it_resumes_after_ctrl_c_and_overwrites_nothing(track):
    command, kept = ["tune", *CART, *QUICK, "-o", "fast.toml"], track / "freespeed-tune.jsonl"
    with subprocess.Popen([*FREESPEED, *command], stderr=subprocess.PIPE, text=True) as process:
        eventually(lambda: kept.exists() and kept.read_text().count("\n") > 30, 60)
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.communicate(timeout=60)[1]
    assert not (track / "fast.toml").exists()
    result = run(*command)
    assert "4 of 4 episodes are already in" in result.stderr
    names = [(line["key"], line["seed"]) for line in map(json.loads, kept.open())]
    assert len(set(names)) == len(names)
    assert "cart: it follows its commands with a lag of 0.2" in result.stdout

    written = (track / "fast.toml").read_text()
    assert "cannot write fast.toml: File exists" in error_of(run(*command))
    assert (track / "fast.toml").read_text() == written
    assert "No such file" in error_of(run("tune", *CART, *QUICK, "-o", "absent/fast.toml"))
    assert len(names) == kept.read_text().count("\n")


def test_a_policy_that_never_succeeds_is_refused(track):
    result = run("tune", *CART, *QUICK, "--max-steps=5", "--processes=1", "-o", "fast.toml")
    assert "never succeeded at 1× in 5 steps" in result.stderr.splitlines()[-1]
    assert not (track / "fast.toml").exists()


class Scripted:
    """Trials in which a profile is the ticks that it takes, and the seeds on which it fails."""

    def __init__(self):
        self.most = {}

    def run(self, batches, title):
        def episode(ticks, fails, seed):
            return Episode(seed not in fails, ticks, 0, ticks, 1.0, {}, [], False, "")

        self.most |= {profile: len(seeds) for profile, _, seeds in batches}
        return [[episode(*profile, seed) for seed in seeds] for profile, _, seeds in batches]


def test_a_race_drops_bad_candidates_early_and_forgives_one_early_failure():
    slow, reckless, unlucky, steady = (90, ()), (30, range(0, 99, 4)), (40, (1,)), (48, ())
    trials = Scripted()
    race = Race(trials, (100, ()), Cell("guarded", 4), 0)
    assert race.run("", [slow, reckless, unlucky, steady], [10, 20, 80])[:2] == [2, 3]
    assert [trials.most[each] for each in (slow, reckless, unlucky)] == [10, 10, 80]


def test_failures_that_the_unchanged_policy_has_too_cost_less():
    quick, sure = (40, (30, 50)), (48, ())
    for own_failures, winner in (((), sure), ((3, 4), quick)):
        race = Race(Scripted(), (100, own_failures), Cell("guarded", 4), 0)
        assert [quick, sure][race.run("", [quick, sure], [80])[0]] == winner
