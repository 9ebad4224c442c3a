"""The comparison and the video."""

import re
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from freespeed.demo import lockstep
from freespeed.evaluation import Cell
from freespeed.evaluation.episode import run_episode
from freespeed.evaluation.task import EMBEDDED_PROFILE, MAX_STEPS
from freespeed.motion.profile_files import load_profile
from freespeed.sim import make_env
from freespeed.sim.policy import StackPolicy
from freespeed.sim.task import SUCCESS_STEPS
from tests.support import error_of, run


@pytest.mark.parametrize("cell", [Cell("vanilla", 4), Cell("freespeed", 0.5), Cell("guarded", 2)])
def test_over_grpc_episodes_go_as_they_do_in_eval(cell):
    env, profile = make_env(), load_profile(EMBEDDED_PROFILE)
    with lockstep.bench(env, cell) as bench:
        # After the first episode the clock reads otherwise, and rounding moves the meter's window.
        for seed, tolerance in (7, 1e-12), (8, 0.01):
            how = cell.rule, cell.rate, seed, cell.budget(MAX_STEPS), 0, SUCCESS_STEPS
            expected = run_episode(env, StackPolicy(), profile, *how)
            live_rate = pytest.approx(expected.live_rate, rel=tolerance)
            assert bench.episode(seed) == replace(expected, distances=[], live_rate=live_rate)


def test_it_prints_each_rule_slow_and_fast_without_a_display():
    result = run("demo", "--episodes", 1, env={"DISPLAY": ""})
    assert (result.returncode, result.stderr) == (0, "")
    for rule in ("vanilla", "freespeed", "guarded"):
        block = result.stdout.split(f"\n{rule}: ")[1].split("\n\n")[0]
        rows = dict(re.findall(r"^  (\S+)× +\d+% \S+ +\w+ +(\S+)", block, re.MULTILINE))
        assert list(rows) == ["0.3", "1", "2", "4"]
        assert float(rows["0.3"]) < float(rows["1"]) == 1 < float(rows["2"])


def test_a_failing_policy_ends_the_run_with_its_error(monkeypatch):
    monkeypatch.setattr(StackPolicy, "__call__", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError), lockstep.bench(make_env(), Cell("guarded", 1)) as bench:
        bench.episode(0)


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
