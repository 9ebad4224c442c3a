import json
import signal
import subprocess
from collections import Counter

import pytest

from freespeed.cli.options import parse_seconds
from freespeed.cli.simulation import milliseconds
from freespeed.errors import FreeSpeedError
from freespeed.evaluation import Cell, Task, evaluate
from freespeed.recording.reader import read_runs
from freespeed.recording.replay import confirm
from tests.evaluation import cart
from tests.support import FREESPEED, error_of, eventually, run


def own(env="env", policy="policy", profile="increments"):
    return ["eval", f"--env=rail:{env}", f"--policy=rail:{policy}", f"--profile={profile}.toml"]


def rows_of(result):
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout, parse_constant=pytest.fail)


def test_the_embedded_task_gives_a_table_and_a_plot(project):
    pytest.importorskip("mujoco")
    options = "--rules guarded --rates 2 --episodes 2 --latency 100 --processes 1 --plot rates.svg"
    result = run("eval", *options.split())
    assert "guarded: preserves success from 1× to 2×" in result.stdout, result.stderr
    assert all(column in result.stdout for column in ("wall clock", "stalled", "shift"))
    assert "\n  rate  real-time rate  " in result.stdout
    assert "by the policy alone, at 1× with\nno latency" in result.stdout
    assert "At 2× it learnt from the measured state:\n    position: " in result.stdout
    assert "11/11" in result.stderr  # Two cells and two references, and one warm-up of three.
    assert "real-time rate" in (project / "rates.svg").read_text()


def test_a_time_takes_a_unit():
    assert [parse_seconds(text) for text in ("150ms", " 0.15S", "0.15", 0.15)] == [0.15] * 4
    latencies = ("150ms", "0.15s", "150", "0.5ms", "0")
    assert list(map(milliseconds, latencies)) == [150, 150, 150, 0.5, 0]


def test_json_is_all_that_reaches_stdout_from_several_processes(project):
    options = "--rules vanilla --rates 50%,2x --rates 4 --random-rate --episodes 3 --json"
    result = run(*own("chatty_env"), *options.split(), "--processes", 2)
    *fixed, random = rows_of(result)
    assert [(r["rate"], r["success"], r["realized_rate"], r["episodes"]) for r in fixed] == [
        (0.5, 1, 0.5, 3),
        (1, 1, 1, 3),
        (2, 1, 2, 3),
        (4, 0, None, 3),
    ]
    assert (random["rate"], random["random_rates"]) == (None, [0.5, 2, 4])
    assert "simulator 1.0 starting" in result.stderr


def test_an_absolute_profile_gets_the_rules_that_apply(project):
    command = [*own("absolute_env", "absolute_policy", "targets"), "--rates=0.5", "--episodes=1"]
    rows = rows_of(run(*command, "--json"))
    assert [(row["rule"], row["realized_rate"]) for row in rows] == [
        (rule, rate) for rule in ("guarded", "vanilla") for rate in (0.5, 1)
    ]
    assert "has absolute targets" in error_of(run(*command, "--rules", "guarded,random-factor"))


def test_an_interrupted_run_resumes(project):
    command = [*own(policy="noisy_policy"), "--rules=guarded", "--rates=0.2", "--json"]
    results = project / "freespeed-eval.jsonl"
    endless = [*FREESPEED, *command, "--episodes=5000", "--processes=2"]
    with subprocess.Popen(endless, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        eventually(lambda: results.exists() and results.read_bytes().count(b"\n") > 3)
        process.send_signal(signal.SIGTERM)
        process.communicate(timeout=60)  # The pipes close only once the workers are gone too.
    resumed = run(*command, "--episodes=10")
    assert "episodes are already in" in resumed.stderr
    assert rows_of(resumed) == rows_of(run(*command, "--episodes=10", "--results=fresh.jsonl"))


def test_a_dead_worker_is_an_error_and_not_a_hang(project):
    (project / "fault").touch()
    result = run(*own(policy="dying_policy"), "--rules=freespeed", "--rates=2", "--processes=2")
    assert result.returncode == 1
    assert result.stderr.splitlines()[-1].startswith("error: a worker process died")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--rates 0", "rate 0 is out of range"),
        ("--rates 2,fast", "'fast' is not a rate"),
        ("--rates 2 --random-rate", "two or more rates"),
        ("--rules quick", "no rule 'quick'"),
        ("--episodes 0", "episodes must be"),
        ("--seed -1", "seed must be"),
        ("--latency nan", "latency must be"),
        ("--latency 0.15", "needs a unit: 0.15s or 0.15ms"),
        ("--latency 4.1s", "not 4100"),
        ("--latency 1min", "'1min' is not a time"),
        ("--processes 0", "processes must be"),
        ("--env rail:env", "needs --policy and --profile"),
        ("--record missing/arm.mcap", "no folder missing"),
        ("--plot missing/rates.png", "no folder missing"),
    ],
)
def test_bad_options_are_refused_before_any_work(project, options, message):
    assert message in error_of(run("eval", *options.split()))
    assert not (project / "freespeed-eval.jsonl").exists()


def test_each_rule_and_rate_is_recorded_as_it_was_scored(project):
    (project / "cart.toml").write_text(cart.PROFILE)
    task = Task("tests.evaluation.cart:env", "tests.evaluation.cart:policy", "cart.toml", 80)
    cells = [
        Cell("guarded", 4, 3, 100),
        Cell("guarded:reach=1", (0.5, 2), 3),
        Cell("guarded", 4, 3),
    ]
    evaluate(task, cells, results="scored.jsonl", record="arm.mcap")
    scored = [json.loads(line) for line in (project / "scored.jsonl").open()]
    names = ("guarded-4x", "guarded-reach=1-random", "guarded-4x-again")
    for name, cell in zip(names, cells, strict=True):
        (flight,) = read_runs([project / f"arm-{name}.mcap"])
        ticks = Counter(x.tick.command.episode for _, x in flight.entries() if x.HasField("tick"))
        own = [x for x in scored if (x["rule"], x["latency"]) == (cell.rule, cell.latency)]
        assert list(ticks.values()) == [x["episode"]["ticks"] for x in own if x["seed"] < 3]
        assert confirm(flight).confirmed == ticks.total()
    (project / "arm.mcap").unlink()
    with pytest.raises(FreeSpeedError, match=r"arm-guarded-4x\.mcap: it exists already"):
        evaluate(task, cells, record="arm.mcap")
