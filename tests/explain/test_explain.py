"""`freespeed explain` says what a run at another rate then does."""

import json
import re
from itertools import count

import numpy as np
import pytest

from freespeed import words
from freespeed.engine import events
from freespeed.engine.driver import Driver
from freespeed.engine.learnt import Evidence
from freespeed.engine.state import Hold, Settings
from freespeed.errors import FreeSpeedError
from freespeed.explain.forecast import forecast
from freespeed.explain.report import explain
from freespeed.motion.profile_files import built_in_profiles, load_profile, validate_profile
from freespeed.motion.rules.envelope import LimitedBy
from freespeed.recording.reader import read_runs
from freespeed.recording.track import last_track
from tests.recording.sessions import mayhem, play_arc, recorded
from tests.support import ROOT, error_of, run


def path(rows=240, idle=0):
    """For `ur5`: a swing with a grasp in it, and then so many rows of standing still."""
    steps = np.minimum(np.arange(rows + idle + 400), rows)
    targets = np.zeros((len(steps), 7))
    targets[:, 0], targets[:, 1] = 0.6 * np.sin(steps / 50), 0.3 * (1 - np.cos(steps / 40))
    targets[rows // 2 :, 6] = 1.0
    return targets, rows + idle


@pytest.fixture
def fly(tmp_path):
    """Records an arm that lags, and a late policy. Returns the file and the realized rate."""
    names = count()

    def record(
        rate, latency=0.15, rows=40, asked=True, pace=1, stuck=(), idle=0, learnt=(), **options
    ):
        file, (targets, end) = tmp_path / f"{next(names)}.mcap", path(idle=idle)
        with recorded(file, "ur5", rate=rate, **options) as engine:
            hz, state, reply = engine.space.profile.hz, targets[0].copy(), None
            engine.handle(0.0, events.Remember(learnt))
            engine.handle(0.0, events.ConnectDriver(Driver(hz)))
            engine.handle(0.0, events.ConnectPolicy() if asked else events.Watch())
            began, speed, target = None, np.zeros(7), state.copy()
            for now in np.arange(10 * end) * pace / hz:
                engine.handle(now, events.Report(None, state.copy(), True))
                request = engine.handle(now, events.Ask())
                if request or not (asked or reply or not engine.wants_chunk):
                    first = round(engine.position) + 1
                    event = events.Submit(targets[first : first + rows], request and request.id)
                    reply = (now + latency, event)
                if reply and now >= reply[0]:
                    engine.handle(*reply)
                    reply = None
                command = engine.handle(now, events.Tick())
                target, was = np.array(command.action or target), state[0]
                for _ in range(10):
                    speed += (400 * (target - state) - 40 * speed) / hz / 10
                    state += speed / hz / 10
                state[0], state[6] = was if int(command.position) in stuck else state[0], target[6]
                began = began or (command.position and now)
                if command.position >= end:
                    break
            engine.handle(now, events.DisconnectDriver())
        return file, end / hz / (now - began)

    return record


def track(file):
    return last_track(read_runs([file]))


@pytest.mark.parametrize(
    ("terms", "cause"),
    [
        ({}, "gripper"),
        ({"rows": 16, "latency": 0.2}, "policy_latency"),
        ({"rows": 16, "latency": 0.6}, "policy_latency"),
        ({"asked": False, "latency": 0.3}, "policy_latency"),
        ({"pace": 1.5}, "slow_driver"),
        ({"stuck": range(170, 195)}, "contact"),
        ({"rule": "vanilla"}, "policy_latency"),
    ],
    ids=str,
)
def test_the_forecast_from_any_rate_is_what_4x_then_gives(fly, terms, cause):
    _, measured = fly(4, **terms)
    for rate in (1, 2):
        account = forecast(track(fly(rate, **terms)[0]), 4)
        assert account.rate == pytest.approx(measured, rel=0.12)
        assert account.lost["slowed", cause] > 0.1 * account.taken


def test_an_arm_that_idles_after_its_task_does_not_raise_the_ceiling(fly):
    busy, idle = (forecast(track(fly(1, idle=rows)[0]), 4).rate for rows in (0, 300))
    assert idle == pytest.approx(busy, rel=0.06)


def test_the_rows_or_the_latency_that_it_asks_for_are_just_enough(fly):
    def feeding(**terms):
        return explain(track(fly(1, **{"rows": 16, "latency": 0.16} | terms)[0])).notes[0]

    pattern = (
        r"Replies take 160 ms and have 16 rows, which feeds 2x. "
        r"For 3x you need (\d+) rows or (\d+) ms."
    )
    rows, ms = map(int, re.fullmatch(pattern, feeding()).groups())
    for terms in ({"rows": rows}, {"latency": (ms - 1) / 1000}):
        assert re.search(r"feeds 3|enough for 4x", feeding(**terms))
    assert "feeds 2" in feeding(rows=rows - 1)


def test_the_best_change_gives_what_it_promises(fly):
    found = explain(track(fly(1, asked=False, latency=0.4)[0]))
    best = found.gains[0]
    assert best.change.startswith("a policy that answers requests")
    assert best.ceiling == pytest.approx(fly(4, latency=0.4)[1], rel=0.15)
    assert found.notes[0] == "The robot stops for 450 ms after each chunk."  # In whole ticks.


def test_a_larger_max_step_is_suggested_where_the_profile_leaves_it_to_top_step(tmp_path):
    fields = load_profile("libero").fields()
    fields["groups"][0].update(top_step={"per_axis": 0.22}, max_step=None, range=None)
    with recorded(file := tmp_path / "flight.mcap", validate_profile(fields, "plain")) as engine:
        play_arc(engine, 10)
    assert explain(track(file)).gains[0].change.startswith("twice the max_step")


def test_the_command_keeps_to_max_rate_and_says_what_the_page_shows(fly):
    file, _ = fly(1, settings=Settings(max_rate=1.5))
    found = json.loads(run("explain", file, "--json").stdout)
    assert (found["rate"], list(found["rates"])) == (1.5, ["1.5"])
    assert found["gains"][0]["change"] == "--max-rate 4"
    page = (ROOT / "docs/explain.md").read_text()
    assert all(f"`{field}`" in page for field in found)
    assert run("explain", fly(1, rows=16, latency=0.16)[0]).stdout in page


@pytest.mark.parametrize("profile", built_in_profiles())
def test_any_session_is_explained_or_has_too_little_motion(tmp_path, profile):
    with recorded(file := tmp_path / "flight.mcap", profile) as engine:
        mayhem(engine, 5, 300)
    try:
        assert 0 < forecast(track(file), 4).rate <= 4.001
    except FreeSpeedError as error:
        assert "hardly moved" in str(error)  # noqa: PT017


def test_recordings_of_earlier_releases_are_explained():
    for release in ("813988d", "e7a1550"):
        assert explain(track(ROOT / f"tests/stored/{release}.mcap")).ceiling > 1
    assert "hardly moved" in error_of(run("explain", ROOT / "tests/recording/version-1.mcap"))


def test_there_are_words_for_every_cause_and_hold():
    assert {cause.value for cause in LimitedBy} - set(words.CAUSES) == {"none"}
    assert {hold.value for hold in Hold} <= set(words.HOLDS)


def test_a_learnt_top_speed_counts_once_the_robot_has_run_above_1x(fly):
    learnt = Evidence("joints", fastest=(0.3,) * 6, top_speeds=(0.3,) * 6)
    slow, fast = (track(fly(rate, learnt=(learnt,))[0]).profile.groups[0] for rate in (1, 2))
    assert (slow.top_speed, any(fast.top_speed)) == (None, True)
