"""Files that a release stored open whole in every later one.

Commit 813988d (release 0.1.0) wrote the three files beside this one, from synthetic data.
Never write them again, and never edit them. A new format gets new files.
"""

import csv
import json
import shutil
from collections import Counter
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest
import tomli

from freespeed import load_profile
from freespeed.evaluation.store import Store
from freespeed.motion.rules import make_rule
from freespeed.recording.fields import read_numbers
from freespeed.recording.reader import read_runs
from tests.support import run

# By `freespeed calibrate`: joint targets, a velocity and a continuous gripper.
PROFILE = Path(__file__).parent / "813988d.toml"
# By the recorder: an so101 arm, whose policy plans a straight line from the measured state.
FLIGHT = PROFILE.with_suffix(".mcap")
# By `freespeed eval`, with latency and a random rate.
RESULTS = PROFILE.with_suffix(".jsonl")


def within(opened, stored):
    """`opened`, without the fields that later releases have added to `stored`."""
    if isinstance(stored, dict):
        return {name: within(opened[name], value) for name, value in stored.items()}
    if isinstance(stored, list):
        return [within(*pair) for pair in zip(opened, stored, strict=True)]
    return opened


def test_a_calibrated_profile_opens_whole():
    profile, stored = load_profile(PROFILE), tomli.loads(PROFILE.read_text())
    assert within(json.loads(profile.json()), stored) == stored
    arm, base, hand = profile.groups
    assert (arm.targets, arm.top_step.per_axis) == (True, (0.05, 0.05, 0.1))
    assert (base.mode, base.top_step.length) == ("velocity", 0.3)
    assert (hand.gripper, hand.thresholds) == ("continuous", (0.32, 0.48))


def test_the_header_of_a_flight_recording_opens_whole():
    (flight,) = read_runs([FLIGHT])
    stored = json.loads(flight.header.profile_json)
    assert within(json.loads(flight.profile.json()), stored) == stored
    assert (flight.header.release, flight.header.rate) == ("0.1.0", 1.5)
    assert (flight.profile.name, flight.profile.horizon) == ("so101", 10)
    assert (flight.settings.max_rate, flight.settings.max_age) == (3, 2)
    rule = "guarded:lambda=1.5:window=0.1:after=0.4:reach=1.4:spin=3.65:calm=0.1"
    assert flight.rule == make_rule(rule, flight.profile)


def test_the_entries_of_a_flight_recording_open_whole():
    (flight,) = read_runs([FLIGHT])
    entries = {}
    for _, entry in flight.entries():
        entries.setdefault(entry.WhichOneof("kind"), []).append(entry)
    assert not flight.cut_short
    assert {kind: len(found) for kind, found in entries.items()} == {
        **dict.fromkeys(("connect_driver", "disconnect_driver", "reset", "shut_down"), 1),
        **dict.fromkeys(("connect_policy", "disconnect_policy"), 1),
        **{"observe": 90, "tick": 90, "request": 11, "chunk": 12, "outcome": 11, "set_rate": 2},
    }
    assert entries["connect_driver"][0].connect_driver.hz == 30
    assert entries["connect_policy"][0].connect_policy.needs_observation
    assert [entry.set_rate.rate for entry in entries["set_rate"]] == [0, 1]
    reset = entries["reset"][0].reset
    assert (reset.episode, reset.checkpoint.sequence, len(reset.checkpoint.latencies)) == (2, 60, 7)

    refused = entries["chunk"].pop(5)
    assert refused.refusal.reason == "wrong_shape"
    assert read_numbers(refused.chunk.actions).shape == (2, 5)
    asked = [entry.request.id for entry in entries["request"]]
    assert [entry.chunk.request for entry in entries["chunk"]] == asked == [*range(1, 12)]
    starts = (1, 7, 14, 21, 31, 39, 47, 54, 62, 69, 77)
    for entry, start in zip(entries["chunk"], starts, strict=True):
        line = range(start, start + 20)
        rows = [[x, x / 2, 0, 0, 0, np.clip(6 * (x - 20), 0, 30)] for x in line]
        assert read_numbers(entry.chunk.actions).tolist() == rows
    outcomes = [entry.outcome for entry in entries["outcome"]]
    assert {each.number: each.discarded for each in outcomes if each.discarded} == {
        4: "the sidecar was paused",
        7: "the episode was reset",
        11: "the driver disconnected",
    }

    commands = [entry.tick.command for entry in entries["tick"]]
    assert [command.sequence for command in commands] == [*range(1, 91)]
    holds = Counter(command.hold_reason for command in commands if command.hold)
    assert holds == {"awaiting_first_chunk": 4, "paused": 5, "starved": 2}
    assert list(commands[-1].action) == pytest.approx([81, 40.5, 0, 0, 0, 30])
    last_state = read_numbers(entries["observe"][-1].observe.state)
    assert last_state.tolist() == list(commands[-2].action)


def test_a_flight_recording_replays_at_another_rate():
    result = run("replay", FLIGHT, "--rate", "2x")
    assert result.returncode == 0, result.stderr
    assert "recorded: 81 source steps in 79 commands" in result.stderr
    assert "refused" not in result.stderr
    rows = list(csv.DictReader(result.stdout.splitlines()))
    assert {row["episode"] for row in rows} == {"1", "2"}
    assert len(rows) < 79
    assert float(rows[-1]["single_arm_0"]) == pytest.approx(81, abs=0.5)


def test_a_flight_recording_calibrates():
    result = run("calibrate", FLIGHT, "--profile", "so101", "--horizon", 10)
    assert result.returncode == 0, result.stderr
    assert "110 source steps" in result.stdout.replace("\n#", "")
    arm, gripper = tomli.loads(result.stdout)["groups"]
    assert (arm["top_step"], gripper["thresholds"]) == ({"per_axis": 6}, [12, 18])
    assert "top_step 6 per axis -> 1 per axis" in result.stderr  # Not written: it would be slower.


def test_a_results_file_opens_whole(tmp_path):
    copy = Path(shutil.copy(RESULTS, tmp_path))  # A store opens its file for appending.
    lines = map(json.loads, RESULTS.read_text().splitlines())
    stored = {(line["key"], line["seed"]): line["episode"] for line in lines}
    opened = {key: asdict(episode) for key, episode in Store(copy).episodes.items()}
    assert within(opened, stored) == stored
    assert [episode["steps"] for episode in opened.values()] == [24, 24, 12, 9, 9]
    assert copy.read_bytes() == RESULTS.read_bytes()
