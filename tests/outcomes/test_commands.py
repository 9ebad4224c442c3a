"""`freespeed reset --outcome`, `episodes` and `trial`, and the metrics."""

import csv
import json
import signal
import subprocess

import pytest

from freespeed.outcomes.trial import BASELINE, CONFIRM, PROBE
from freespeed.service.config import ANY_PORT
from freespeed_client import OperatorClient, PolicyClient, RefusedError
from tests.demo.processes import Running
from tests.outcomes.common import add, successes
from tests.service.common import lockstep, straight
from tests.support import ROOT, error_of, run, scrape


@pytest.fixture
def running(sidecar):
    return sidecar(metrics=ANY_PORT)


@pytest.fixture
def operator(running, stack):
    return stack.enter_context(OperatorClient(running.address))


@pytest.fixture
def move(running, stack):
    driver = stack.enter_context(lockstep(running.address))
    policy = stack.enter_context(PolicyClient(running.address, user="=pi0"))

    def step():
        policy.submit(straight())
        for _ in range(4):
            driver.step()

    return step


@pytest.fixture
def trial(running, stack, tmp_path):
    def start(*options):
        words = ("trial", "--address", running.address, *options)
        return stack.enter_context(Running(tmp_path, *words, stdin=subprocess.PIPE))

    return start


def test_an_outcome_is_logged_corrected_and_printed(running, move):
    there = ("--address", running.address)
    move()
    assert "logged #1: failure, 0.2 s at 1x" in run("reset", "--outcome", "failure", *there).stdout
    add(running.hub.episodes, 2, "success", "failure", "discard", seconds=0.1, caps={"turn": 0.5})
    lines = run("episodes", "--correct", 1, "success", *there).stdout.splitlines()
    assert [" ".join(line.split()) for line in lines[1:4]] == [
        "1x 1 of 1 21 to 100% 0.2 s 1.00 18000",
        "2x 1 of 2 9 to 91% 0.1 s 2.00 18000",
        "Left out: 1 discarded.",
    ]
    assert json.loads(run("episodes", "--json", *there).stdout)["rates"][1]["speed_up"] == 2
    rows = list(csv.DictReader(run("episodes", "--csv", *there).stdout.splitlines()))
    assert (len(rows), rows[0]["policy"], rows[1]["cap_turn"]) == (4, "'=pi0", "0.5")
    assert "was not logged" in run("reset", "--outcome", "success", *there).stderr
    assert "no episode #9" in error_of(run("episodes", "--correct", 9, "success", *there))


def test_the_manuals_commands_run(running, move):
    move()
    script = (ROOT / "docs/episodes.md").read_text().split("```")[1]
    for line in script.splitlines()[1:]:
        result = run(*line.split()[1:], "--address", running.address)
        assert (result.returncode, result.stderr) == (0, "")
    assert ",failure," in result.stdout


@pytest.mark.parametrize(
    "call",
    [
        lambda operator: operator.reset(True),
        lambda operator: operator.set_outcome("unknown"),
        lambda operator: operator.set_outcome("success", 0),
        lambda operator: operator.set_outcome("success", -1),
        lambda operator: operator.start_trial("fast"),
        lambda operator: operator.episodes(-1),
    ],
)
def test_bad_input_is_refused_and_changes_nothing(running, operator, call):
    add(running.hub.episodes, 1, "failure")
    before = operator.episodes(1)
    with pytest.raises(RefusedError):
        call(operator)
    assert (operator.episodes(1), operator.status().episode) == (before, 1)


def test_the_metrics_follow_the_operators_rate(running, operator, move):
    move()
    operator.reset("success")
    operator.set_rate(2)
    assert "freespeed_task_rate" not in scrape(running.metrics_address)
    add(running.hub.episodes, 2, "success", "failure", seconds=0.125)
    operator.pause()
    metrics = scrape(running.metrics_address)
    names = ("task_rate", "success_ratio", "success_loss_ratio", "episodes_total{success}")
    assert [metrics[f"freespeed_{name}"] for name in names] == [1.6, 0.5, 0, 2]
    assert metrics["freespeed_episode_seconds_sum"] == 0.2


def test_a_step_back_never_raises_a_rate_that_was_lowered_meanwhile(operator):
    operator.set_rate(0.5)
    assert operator.set_rate(1.5, only_lower=True) == 0.5
    assert operator.set_rate(0.3, only_lower=True) == 0.3


def test_a_trial_asks_steps_back_and_never_ends_a_pause(running, operator, move, trial):
    log = running.hub.episodes
    move()
    add(log, 1, *successes(BASELINE - 1))
    operator.pause()
    first = trial("--target", "2x")
    first.says("Run 1 episode at 1x")
    first.types("y", "s")
    first.says(r"Raise the rate to 1.5x\?")
    first.process.send_signal(signal.SIGINT)
    assert (first.process.wait(30), operator.status().resume_rate) == (0, 1)

    second = trial()
    for rate in (1.5, 2):
        second.says(rf"Raise the rate to {rate}x\?")
        assert operator.status().resume_rate < rate
        second.types("y")
        second.says(f"Raised the rate to {rate}x. The robot stays paused.")
        add(log, rate, *(successes(PROBE) if rate < 2 else ["failure"] * 2))
    second.says("Lowered the rate to 1.5x")
    add(log, 1.5, *successes(CONFIRM - PROBE))
    assert second.process.wait(30) == 0
    assert f"Run at 1.5x: {CONFIRM} of {CONFIRM} succeeded" in second.output
    assert (operator.status().commanded_rate, operator.status().resume_rate) == (0, 1.5)


@pytest.mark.parametrize("typed", ["", "n\n"])
def test_without_a_yes_a_trial_stops(running, operator, typed):
    add(running.hub.episodes, 1, *successes(BASELINE))
    assert "not finished" in run("trial", "--address", running.address, input=typed).stdout
    assert operator.status().resume_rate == 1


def test_a_trial_does_not_ask_for_what_a_limit_forbids(running, operator, trial):
    add(running.hub.episodes, 1, *successes(BASELINE))
    operator.limit("zone", 1.2)
    guide = trial("--target", 2)
    guide.says("the limit 'zone' forbids")
    guide.types("y")
    guide.says("Type s, f or d")
    assert operator.status().resume_rate == 1
