"""The comparison and the video."""

import re
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from freespeed.demo import bench
from freespeed.errors import FreeSpeedError
from freespeed.evaluation import Cell, Task
from freespeed.evaluation.task import Job, Rig
from freespeed.sim import make_env
from freespeed.sim.policy import StackPolicy
from freespeed_client import DriverClient
from tests.support import error_of, run


def bench_of(rule, rate):
    return bench.Bench(make_env(), StackPolicy(), Cell(rule, rate, latency=100))


@pytest.mark.parametrize(("rule", "rate"), [("vanilla", 4), ("freespeed", 0.5), ("guarded", 2)])
def test_over_grpc_episodes_go_as_they_do_in_eval(rule, rate):
    running, rig = bench_of(rule, rate), Rig(Task())
    for seed in 7, 8:
        expected = rig.run(Job(rig.profile, Cell(rule, rate, latency=100), seed, running.learnt))
        live_rate = pytest.approx(expected.live_rate, rel=1e-12)
        assert running.episode(seed) == replace(expected, distances=[], live_rate=live_rate)


def test_an_episode_in_which_a_command_expires_begins_again(monkeypatch):
    def step(self, **report):
        command = sound(self, **report)
        if command.sequence == 30 and expiries:
            return command._replace(action=None, hold=True, hold_reason=expiries.pop())
        return command

    sound, expiries = DriverClient.step, []
    monkeypatch.setattr(DriverClient, "step", step)
    expected = bench_of("guarded", 4).episode(0)
    expiries += ["expired"]
    assert bench_of("guarded", 4).episode(0) == expected
    expiries += ["expired"] * 5
    with pytest.raises(FreeSpeedError, match="too busy"):
        bench_of("guarded", 4).episode(0)


def test_it_prints_each_rule_in_real_time_and_what_it_learnt_without_a_display():
    result = run("demo", "--episodes", 1, env={"DISPLAY": ""})
    assert (result.returncode, result.stderr) == (0, "")
    rates = {}
    for rule in ("vanilla", "freespeed", "guarded"):
        block = result.stdout.split(f"\n{rule}: ")[1].split("\n\n")[0]
        rates[rule] = {k: float(v) for k, v in re.findall(r"^  (\S+)× +(\S+)", block, re.MULTILINE)}
        assert list(rates[rule]) == ["0.3", "1", "2", "4"]
        assert rates[rule]["0.3"] < rates[rule]["1"]
    # The first two stop for each reply, which costs the paper's rule all that it gains.
    assert rates["freespeed"]["1"] == rates["vanilla"]["1"] < 0.9 < 1 < rates["vanilla"]["2"]
    assert 0.95 < rates["guarded"]["1"] < 1.05 < rates["guarded"]["2"]
    assert re.search(r"gripper: the fingers take 0\.\d+ s", block)
    assert re.search(r"position: .* a lag of 0\.\d+ s", block)


def test_a_failing_policy_ends_the_run_with_its_error(monkeypatch):
    monkeypatch.setattr(StackPolicy, "__call__", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        bench_of("guarded", 1).episode(0)


def test_in_the_video_a_faster_panel_comes_to_rest_sooner(tmp_path):
    assert run("demo", "--video", tmp_path / "demo.gif").returncode == 0
    with Image.open(tmp_path / "demo.gif") as video:
        frames = []
        for index in (video.n_frames // 3 + 20, video.n_frames - 1):
            video.seek(index)
            frames.append(np.split(np.array(video.convert("RGB")), 4, axis=1))
    assert [np.array_equal(*pair) for pair in zip(*frames, strict=True)] == [
        False,
        False,
        True,
        True,
    ]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--video demo.mp4", ".gif or .webp"),
        ("--video nowhere/demo.gif", "no folder nowhere"),
        ("--live --video demo.gif", "exclude each other"),
        ("--listen 127.0.0.1:0", "need --live"),
        ("--live --address 127.0.0.1:0 --metrics off", "do not apply"),
        ("--live --listen 0.0.0.0:0 --metrics off", "not loopback"),
    ],
)
def test_bad_options_name_their_cause(tmp_path, options, cause):
    assert cause in error_of(run("demo", *options.split(), cwd=tmp_path))
    assert not list(tmp_path.iterdir())
