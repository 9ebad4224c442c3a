"""Commit e7a1550 (release 0.2.0) wrote the four files of that name, from synthetic data.

Never write them again, and never edit them.
"""

import json
import shutil
from collections import Counter
from dataclasses import asdict
from pathlib import Path

import pytest
import tomli

from freespeed import load_profile
from freespeed.evaluation.store import Store
from freespeed.recording.fields import read_numbers
from freespeed.recording.reader import read_runs
from freespeed.service.addresses import Address
from freespeed.service.state_file import path_for
from freespeed_client import OperatorClient
from tests.stored.test_stored_files import within
from tests.support import run

# A response, a lag, and every option that a tuning could have.
PROFILE = Path(__file__).parent / "e7a1550.toml"
# Two episodes with that profile, at 2× under a limit. Then a slow-down, a limit and a pause.
FLIGHT = PROFILE.with_suffix(".mcap")
# What that sidecar left.
STATE = PROFILE.with_suffix(".json")
# By `freespeed tune`, on the cart of tests/evaluation.
RESULTS = PROFILE.with_suffix(".jsonl")
RETIRED = ("before", "early", "measured")


def test_a_tuned_profile_opens_whole_and_says_what_became_of_its_options():
    stored = tomli.loads(PROFILE.read_text())
    assert [stored["tuning"]["fast"].pop(name) for name in RETIRED] == [0.1, 0.1, True]
    assert within(json.loads(load_profile(PROFILE).json()), stored) == stored
    result = run("profiles", PROFILE)
    assert result.returncode == 0, result.stderr
    for name, line in zip(RETIRED, result.stderr.splitlines(), strict=True):
        assert f"the option {name} is no longer used: " in line


def test_a_flight_recording_of_format_2_opens_whole():
    (flight,) = read_runs([FLIGHT])
    assert (flight.header.format_version, flight.header.release) == (2, "0.2.0")
    assert flight.profile == load_profile(PROFILE)
    entries = [entry for _, entry in flight.entries()]
    assert not flight.cut_short
    assert Counter(entry.WhichOneof("kind") for entry in entries) == {
        **dict.fromkeys(("connect_driver", "disconnect_driver", "reset", "shut_down"), 1),
        **{"observe": 32, "tick": 32, "chunk": 6, "outcome": 6, "set_limit": 2, "set_rate": 2},
    }
    chunks = [read_numbers(x.chunk.actions).tolist() for x in entries if x.HasField("chunk")]
    rows = [[k / 64, k / 128, k / 256, k > 15] for k in range(1, 31)]
    assert [x for chunk in chunks for x in chunk] == [x for row in rows for x in row] * 2
    (point,) = (entry.reset.checkpoint for entry in entries if entry.HasField("reset"))
    assert (point.sequence, point.limits[0].name, len(point.agreement)) == (16, "zone", 9)
    last = [entry.tick.command for entry in entries if entry.HasField("tick")][-1]
    assert last.action[:] == pytest.approx([0.393449, 0.209424, 0.108304, 1], abs=1e-6)


@pytest.mark.parametrize(
    ("option", "words"), [("--summary", "episode 2: 22 source steps"), ("--rate=3", "recorded: ")]
)
def test_it_is_summed_up_and_replays_at_another_rate(option, words):
    result = run("replay", FLIGHT, option)
    assert result.returncode == 0, result.stderr
    assert words in result.stdout + result.stderr
    assert "refused" not in result.stderr


def test_a_state_file_opens_whole(sidecar, tmp_path):
    with sidecar() as first:
        address = Address.parse(first.address)
    shutil.copy(STATE, path_for(tmp_path, address))
    with OperatorClient(sidecar(listen=address, state_dir=tmp_path).address) as operator:
        status = operator.status()
    assert (status.state, status.resume_rate) == ("paused", 0.5)
    limits = {limit.name: (limit.rate, limit.lease, limit.state) for limit in status.limits}
    assert limits == {"scanner": (0.25, 600, "lapsed"), "zone": (1.8, 0, "active")}


def test_the_results_of_a_tuning_open_whole(tmp_path):
    copy = Path(shutil.copy(RESULTS, tmp_path))  # A store opens its file for appending.
    lines = map(json.loads, RESULTS.read_text().splitlines())
    stored = {(line["key"], line["seed"]): line["episode"] for line in lines}
    assert any(episode.get("actions") and episode.get("states") for episode in stored.values())
    opened = {key: asdict(episode) for key, episode in Store(copy).episodes.items()}
    assert len(opened) == 254
    assert within(opened, stored) == stored
    assert copy.read_bytes() == RESULTS.read_bytes()
