"""`freespeed tune` finds settings by trial, and keeps the given ones unless others do better."""

import json
import os
import signal
import subprocess
from dataclasses import replace

import pytest

from freespeed import load_profile
from freespeed.evaluation import Cell, Task, evaluate
from freespeed.evaluation.episode import EpisodeResult
from freespeed.evaluation.learning import WARM_UP_SEEDS
from freespeed.evaluation.task import Rig
from freespeed.motion.rules.guarded import LEADING
from freespeed.tuning import search, text, tune
from freespeed.tuning.candidates import candidates
from freespeed.tuning.report import GIVEN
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
    result = run("tune", *CART, *QUICK, "--output=fast.toml", "--latency=0", "--json")
    assert result.returncode == 0, result.stderr
    report, given, tuned = json.loads(result.stdout), *map(load_profile, ("cart.toml", "fast.toml"))
    assert tuned.groups[0].lag == pytest.approx(cart.LAG, rel=0.05)
    assert all(getattr(tuned.groups[0], f) == getattr(given.groups[0], f) for f in ROBOTS_OWN)
    assert report["fast"]["settings"] == tuned.tuning.fast.fields()
    before, after = (report["fast"][when][-1] for when in ("before", "after"))
    assert after["realized_rate_interval"][0] > 1.2 * before["realized_rate_interval"][1]
    assert (before["latency"], report["slow"]) == (0, None)
    lines = map(json.loads, (track / "freespeed-tune.jsonl").open())
    named = {line.get("candidate") for line in lines} - {None, GIVEN}
    assert named == {each["candidate"] for each in report["fast"]["raced"]}

    result = run("eval", *CART, *QUICK, "--profile=fast.toml", "--rules=guarded", "--json")
    rows = {row["rate"]: row for row in json.loads(result.stdout)}
    assert all(row["success"] == 1 for row in rows.values())
    assert rows[4]["realized_rate"] == pytest.approx(after["realized_rate"], rel=0.05)
    assert rows[0.3]["realized_rate"] == pytest.approx(0.3, rel=0.15)


def test_speed_that_costs_success_is_not_taken(track):
    free, frail = (tune(task(env), episodes=10, latency=0).profile for env in ("env", "frail_env"))
    (bold,), (kept,) = (
        evaluate(replace(task("frail_env"), profile=profile), [Cell("guarded", 4, 10)])
        for profile in (free, frail)
    )
    assert (bold.success, kept.success) == (0, 1)
    assert kept.realized_rate > 1.2


def script(monkeypatch, outcome, alone=lambda job: (True, 200)):
    """Only the warm-up that gives the figures is real. `outcome` gives a job's success and time."""

    def run(self, job):
        jobs.append(job)
        if job.profile.learn and job.seed in WARM_UP_SEEDS:
            return sound(self, job)
        success, ticks = alone(job) if job.cell.rule == "vanilla" else outcome(job)
        return EpisodeResult(success, ticks, 0, ticks, 1, {}, [], False, "")

    sound, jobs = Rig.run, []
    monkeypatch.setattr(Rig, "run", run)
    return jobs


def scripted(monkeypatch, outcome, **options):
    """`outcome` gets a candidate's name, and the number of a confirmation's episode or else -1."""
    new = search.SEED + search.EPISODES
    jobs = script(monkeypatch, lambda job: outcome(job.cell.candidate, max(-1, job.seed - new)))
    return tune(task(), tag="scripted", **options), jobs


@pytest.mark.parametrize(
    ("failures", "confirmed", "winner"),
    [
        ({"bold": 2}, ["bold"], "bold"),
        ({"bold": 3}, ["bold", "longer steps"], "longer steps"),
        ({"bold": 3, "longer steps": 3}, ["bold", "longer steps"], GIVEN),
        ({"bold": 9, GIVEN: 9}, ["bold"], "bold"),
    ],
)
def test_a_winner_keeps_success(track, monkeypatch, failures, confirmed, winner):
    """The fast candidates never fail in the race, and do so many times in their confirmation."""

    def outcome(name, number):
        ticks = {"bold": 50, "longer steps": 70}.get(name, 100)
        return number not in range(failures.get(name, 0)), ticks

    tuned, jobs = scripted(monkeypatch, outcome)
    assert [each.name for each in tuned.confirmed] == [GIVEN, *confirmed]
    assert tuned.chosen.name == winner
    assert (tuned.profile == load_profile("cart.toml")) == (winner == GIVEN)
    assert tuned.profile.groups == load_profile("cart.toml").groups
    assert ("Success is NOT kept at 4×" in text(tuned)) == (GIVEN in failures)
    assert len(jobs) <= 750


@pytest.mark.parametrize(("ticks", "won"), [(97, False), (94, True)])
def test_a_small_gain_is_not_worth_keeping(track, monkeypatch, ticks, won):
    tuned, _ = scripted(monkeypatch, lambda name, _: (True, ticks if name == "bold" else 100))
    assert tuned.won == won == ("Nothing was found that is worth keeping" not in text(tuned))


def test_a_race_drops_the_bad_early_forgives_one_failure_and_combines_the_good(track, monkeypatch):
    def outcome(job):
        name, number = job.cell.candidate, job.seed - search.SEED
        fails = {"bold": (0, 5), "short horizon": (1,)}.get(name, ())
        gains = {"bold": 30, "short horizon": 25, "longer steps": 20}
        return number not in fails, 100 - sum(gains.get(part, 0) for part in name.split(" + "))

    script(monkeypatch, outcome)
    tuned = tune(task(), tag="scripted")
    episodes = {each.name: each.row.episodes for each in tuned.raced}
    assert (episodes["bold"], episodes["short horizon"]) == (12, 40)
    assert tuned.chosen.name == "longer steps + short horizon"
    assert tuned.profile.tuning.fast.fields().keys() == {"reach", "spin", "horizon"}


def test_a_race_does_not_count_as_many_failures_as_the_policy_has_alone(track, monkeypatch):
    def alone(job):
        return job.seed % 20 != 19, 200

    def outcome(job):
        return (alone(job)[0], 90) if job.cell.candidate == "bold" else (True, 100)

    script(monkeypatch, outcome, alone)
    assert tune(task(), tag="scripted").chosen.name == "bold"


@pytest.mark.parametrize("learn", ["", "learn = false"])
def test_a_stated_lag_is_measured_again(track, monkeypatch, learn):
    script(monkeypatch, lambda job: (True, 80 if job.profile.groups[0].lag == 0.1 else 50))
    (track / "cart.toml").write_text(learn + cart.PROFILE + "lag = 0.1\n")
    tuned = tune(task(), episodes=10, tag="scripted")
    assert tuned.profile.groups[0].lag == pytest.approx(cart.LAG, rel=0.05)
    assert (tuned.chosen.name, tuned.profile.learns) == ("as learnt", not learn)


def test_a_slow_target_keeps_the_fast_options_and_a_latency_is_assumed(track, monkeypatch):
    (track / "cart.toml").write_text(cart.PROFILE + "[tuning.fast]\nreach = 2.0\n")
    ticks = {"short horizon": 900, "medium horizon": 660}
    tuned, jobs = scripted(monkeypatch, lambda name, _: (True, ticks.get(name, 400)), target=0.3)
    given = load_profile("cart.toml")
    assert tuned.profile.fields() == given.fields() | {
        "tuning": given.tuning.fields() | {"slow": {"horizon": 7}}
    }
    assert {(job.cell.rate, job.cell.latency) for job in jobs} == {(1, 0), (0.3, 100)}


def test_candidates_start_from_the_defaults_for_the_lag_that_was_learnt(track, monkeypatch):
    tuned, _ = scripted(monkeypatch, lambda *_: (True, 100))
    raced = {each.name: each.settings for each in tuned.raced}
    assert (raced["longer steps"].reach, raced["no lead"].response) == (1.5 * LEADING.reach, False)


def test_candidates_that_would_run_alike_are_one(track):
    (track / "cart.toml").write_text(cart.PROFILE + "[tuning.fast]\nhorizon = 4\ntop = 2.0\n")
    names = [each.name for each in candidates(load_profile("cart.toml"), 4)]
    joined = "long steps, short horizon"
    assert names == ["as learnt", "longer steps", "harder braking", "bold", joined, "cautious"]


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
    assert "Nothing was found that is worth keeping" in text(tuned)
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


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("--max-steps=5", "never succeeded at 1× in 5 steps"),
        ("--target=1x", "no option has any effect"),
        ("--target=5", "rate 5 is out of range"),
    ],
)
def test_what_cannot_be_tuned_is_refused(track, option, cause):
    result = run("tune", *CART, *QUICK, option, "--processes=1", "-o", "fast.toml")
    assert cause in result.stderr.splitlines()[-1]
    assert not (track / "fast.toml").exists()
