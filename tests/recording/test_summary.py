"""`replay --summary`, `--plot` and `--export` show what was sent, and where the time went."""

import csv

import numpy as np
import pyarrow.parquet as pq
import pytest

from freespeed.engine import events
from freespeed.engine.driver import Driver
from freespeed.recording.reader import read_runs
from freespeed.recording.summary import accounts
from freespeed.recording.timeline import timeline
from tests.data.writers import read
from tests.recording.sessions import answer_requests, arc, mayhem, play_arc, recorded
from tests.support import ROOT, error_of, run


@pytest.fixture
def flight(tmp_path):
    return tmp_path / "flight.mcap"


def accounts_of(flight):
    (found,) = read_runs([flight])
    return [account for _, account in accounts(timeline(found))]


def tick(engine, now, count):
    for index in range(count):
        engine.handle(now + index / 20, events.Report())
        engine.handle(now + index / 20, events.Tick())


@pytest.mark.parametrize("lockstep", [False, True])
def test_each_second_has_its_cause(flight, lockstep):
    driver = events.ConnectDriver(Driver(20, lockstep=lockstep))
    # At max_step, these rows cannot be sped up.
    rows = np.tile([1.0, 0, 0, 0, 0, 0, -1], (10, 1))
    with recorded(flight, rate=2) as engine:
        engine.handle(0.0, driver)
        engine.handle(0.0, events.Submit(rows, continues=True))
        tick(engine, 0.0, 10)
        engine.handle(0.5, events.SetRate(0))
        tick(engine, 0.5, 20)
        tick(engine, 1.6, 20)
        engine.handle(2.6, events.DisconnectDriver())
        engine.handle(5.6, driver)
        tick(engine, 5.6, 2)
        engine.handle(5.7, events.Reset())
        tick(engine, 9.0, 4)
    first, second = accounts_of(flight)
    lost = {("slowed", "step_limit"): 0.25, ("hold", "paused"): 2.1}
    lost |= {} if lockstep else {("wait", "driver_late"): 0.1, ("wait", "no_driver"): 3.0}
    assert {key: s for key, s in first.lost.items() if abs(s) > 1e-9} == pytest.approx(lost)
    assert (first.source_seconds, first.asked) == pytest.approx((0.5, 0.25))
    assert (first.taken, second.taken) == pytest.approx((2.6 if lockstep else 5.7, 0.2))


@pytest.mark.parametrize("profile", ["libero", "so101"])
def test_any_session_is_shown_with_all_its_source_steps(flight, tmp_path, profile):
    with recorded(flight, profile) as engine:
        mayhem(engine, 3, 600)
    steps = engine.space.profile.hz * sum(account.source_seconds for account in accounts_of(flight))
    assert steps == pytest.approx(engine.totals.source_steps)
    result = run("replay", flight, "--summary", "--plot", tmp_path / "a.png")
    assert "slowed ramp: changing to the new rate" in result.stdout
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")


def test_a_recording_of_the_first_release_is_summarised():
    result = run("replay", ROOT / "tests/stored/813988d.mcap", "--summary", "--episode", 1)
    assert result.stdout.count("episode") == 1
    assert "0.17 s   8%  hold   paused" in result.stdout


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_an_export_has_the_commands_and_the_state_and_reads_back(flight, suffix):
    def plan(position):
        return np.outer(position + np.arange(1, 17), [0.01] * 3 + [-0.01] + [0.01] * 3 + [0])

    with recorded(flight, "droid-joints") as engine:
        commands = answer_requests(engine, plan, 40)
    table = flight.with_suffix(suffix)
    assert run("replay", flight, "--export", table).returncode == 0
    text = suffix == ".csv" and table.read_text().splitlines()
    rows = list(csv.DictReader(text)) if text else pq.read_table(table).to_pylist()
    moves = [command.action for command in commands if not command.hold]
    assert [row["hold"] for row in rows] == [command.hold or "" for command in commands]
    last = [float(rows[-1][name]) for name in ("seconds", "action.j1", "state.j1")]
    assert last == [2.6, moves[-1][0], moves[-2][0]]
    assert read(table, "droid-joints").tolist() == moves
    assert "File exists" in error_of(run("replay", flight, "--export", table))


def test_an_export_without_a_state_reads_back_too(flight):
    with recorded(flight) as engine:
        play_arc(engine, 2)
    run("replay", flight, "--export", flight.with_suffix(".csv"))
    assert (read(flight.with_suffix(".csv"), "libero") == arc(0, 20)).all()


def test_what_cannot_be_shown_is_named(flight):
    with recorded(flight) as engine:
        play_arc(engine, 1)
    for options, message in {
        ("--export", flight): "must end in .csv or .parquet",
        ("--summary", "--episode", 7): "no commands of episode 7",
        ("--summary", "--rate", 2): "neither --rule nor --rate",
        ("--plot", flight): "cannot write the plot",
    }.items():
        assert message in error_of(run("replay", flight, *options))
