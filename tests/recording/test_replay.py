"""A recording replays to the same commands, alone or whole, and says what it could not check."""

import csv
import io

import numpy as np
import pytest

from freespeed.engine import events
from freespeed.engine.driver import Driver
from freespeed.engine.engine import Engine
from freespeed.motion.profile_files import load_profile, validate_profile
from freespeed.motion.rules import make_rule
from freespeed.recording.entries import KINDS
from freespeed.recording.reader import Run, read_runs
from freespeed.recording.replay import confirm
from freespeed.recording.what_if import WhatIf
from freespeed_client.v1 import recording_pb2 as pb
from tests.engine.worlds import with_response
from tests.recording.sessions import (
    answer_requests,
    arc,
    commands_of,
    entries_of,
    files_of,
    mayhem,
    play_arc,
    recorded,
)
from tests.support import error_of, run


def with_mode(name, mode):
    fields = load_profile(name).fields()
    fields["groups"][0]["mode"] = mode
    fields["groups"][0].pop("range", None)
    return validate_profile(fields, name)


def edited(path, change):
    """The run in `path`, with its list of entries passed through `change`."""
    (original,) = read_runs([path])
    entries = change(entries_of(path))

    class Edited(Run):
        def entries(self):
            return ((path, entry) for entry in entries)

    return Edited(**vars(original))


def test_the_recorder_knows_every_event():
    assert set(KINDS) == set(events.Event.__subclasses__())
    assert set(KINDS.values()) <= set(pb.Entry.DESCRIPTOR.fields_by_name)


@pytest.mark.parametrize(
    ("profile", "rule"),
    [
        ("libero", "guarded"),
        ("libero", "freespeed"),
        ("droid-joints", "guarded"),
        ("pusht", "vanilla"),
        (with_mode("droid-velocity", "velocity"), "guarded"),
        (with_mode("droid-joints", "offset"), "guarded"),
        (with_response(np.random.default_rng(1), load_profile("pusht")), "guarded"),
        (with_response(np.random.default_rng(2), load_profile("libero")), "guarded"),
    ],
)
def test_any_session_replays_from_its_start_and_from_each_checkpoint(tmp_path, profile, rule):
    path = tmp_path / "flight.mcap"
    with recorded(path, profile, rule=rule) as engine:
        commands = mayhem(engine, 1, 1500)
    assert commands == mayhem(Engine(load_profile(profile), rule), 1, 1500)
    assert sum(not command.hold for command in commands) > 200
    verdict = confirm(*read_runs([path]))
    assert (verdict.difference, verdict.confirmed, verdict.unchecked) == (None, len(commands), 0)

    def gap_before_each_checkpoint(entries):
        gaps = [[pb.Entry(gap=1)] * entry.reset.HasField("checkpoint") for entry in entries]
        return [e for gap, entry in zip(gaps, entries, strict=True) for e in (*gap, entry)]

    verdict = confirm(gappy := edited(path, gap_before_each_checkpoint))
    assert (verdict.difference, verdict.confirmed) == (None, len(commands))
    assert sum(entry.gap for _, entry in gappy.entries()) > 5


def test_rotated_files_replay_together_in_any_order_and_each_alone(tmp_path):
    with recorded(tmp_path / "flight.mcap", record_max_mb=0.03, record_keep=99) as engine:
        commands = mayhem(engine, 2, 1500)
    files = files_of(tmp_path)
    assert len(files) > 3
    assert confirm(*read_runs(files[::-1])).confirmed == len(commands)
    alone = [confirm(*read_runs([file])) for file in files]
    assert not any(verdict.difference for verdict in alone)
    assert sum(verdict.confirmed + verdict.unchecked for verdict in alone) == len(commands)
    assert sum(verdict.confirmed for verdict in alone) > len(commands) / 2


def test_a_file_without_its_start_or_a_reset_is_not_called_confirmed(tmp_path):
    with recorded(tmp_path / "flight.mcap", record_max_mb=0.02, record_keep=2) as engine:
        play_arc(engine, 80)
    files = files_of(tmp_path)
    result = run("replay", *files)
    assert "no command could be checked" in error_of(result)
    assert f"{len(commands_of(*files))} commands were not checked" in result.stdout
    assert len(list(WhatIf(*read_runs(files), None, 2.0).commands())) > 10


@pytest.mark.parametrize(("error", "differs"), [(1e-13, False), (1e-6, True)])
def test_only_the_last_bits_may_differ(tmp_path, error, differs):
    with recorded(tmp_path / "flight.mcap") as engine:
        play_arc(engine, 2)

    def nudge(entries):
        next(e for e in entries if e.tick.command.sequence == 7).tick.command.action[1] += error
        return entries

    verdict = confirm(edited(tmp_path / "flight.mcap", nudge))
    assert verdict.confirmed == (6 if differs else 20)
    assert ("command 7 had action" in (verdict.difference or "")) == differs


def test_a_difference_is_exit_code_1(tmp_path):
    with recorded(tmp_path / "flight.mcap") as engine:
        Engine.handle(engine, 0.0, events.SetRate(0.5))  # Behind the recorder's back.
        play_arc(engine, 1)
    assert "command 1 had action" in error_of(run("replay", tmp_path / "flight.mcap"))


def test_the_header_pins_the_options_that_were_given(tmp_path):
    """The defaults change with what is learnt, so they are the replaying release's."""
    with recorded(tmp_path / "flight.mcap", rule="guarded:reach=1.25"):
        pass
    (flight,) = read_runs([tmp_path / "flight.mcap"])
    assert flight.rule == make_rule("guarded:reach=1.25", flight.profile)
    assert dict(flight.header.rule_constants) == {"reach": 1.25}


def test_another_rate_is_csv_along_the_same_path(tmp_path):
    with recorded(tmp_path / "flight.mcap") as engine:
        play_arc(engine, 4)
    result = run("replay", tmp_path / "flight.mcap", "--rule", "vanilla", "--rate", "2x")
    header, *rows = csv.reader(io.StringIO(result.stdout))
    assert header == [
        "run",
        "episode",
        "seconds",
        "rate",
        "stride",
        *engine.space.profile.column_names,
    ]
    actions = np.array(rows, float)[:, 5:]
    assert actions[:, :2] == pytest.approx(arc(0, 40)[:, :2].reshape(20, 2, 2).sum(1))
    assert "recorded: 40 source steps in 40 commands, 2.00 s: 1.00x" in result.stderr
    assert "replayed: 40 source steps in 20 commands, 1.00 s: 2.00x" in result.stderr


@pytest.mark.parametrize("rate", [0.3, 3.0])
@pytest.mark.parametrize("profile", ["libero", "droid-joints"])
def test_spliced_replies_are_replayed_once_each_at_any_rate(tmp_path, profile, rate):
    def plan(position):
        if profile == "libero":
            return arc(position, 20)
        return np.outer(position + np.arange(1, 17), [0.01] * 3 + [-0.01] + [0.01] * 3 + [0])

    with recorded(tmp_path / "flight.mcap", profile) as engine:
        moves = [command for command in answer_requests(engine, plan, 150) if not command.hold]
    trial = WhatIf(*read_runs([tmp_path / "flight.mcap"]), None, rate)
    actions = np.array([sent.command.action for sent in trial.commands()])
    assert trial.refused == 0
    assert trial.replayed.source_steps == pytest.approx(len(moves), abs=1)
    assert len(moves) / len(actions) == pytest.approx(rate, rel=0.25)
    if profile == "libero":
        assert actions[:, :2].sum(0) == pytest.approx(arc(0, len(moves))[:, :2].sum(0), abs=0.01)
    else:
        assert np.diff(actions[:, 0]).min() >= 0
        assert actions[-1] == pytest.approx(moves[-1].action)


@pytest.mark.parametrize("profile", ["libero", "pusht", with_mode("droid-joints", "offset")])
def test_another_rule_covers_what_any_session_covered(tmp_path, profile):
    with recorded(tmp_path / "flight.mcap", profile) as engine:
        mayhem(engine, 3, 1000)
    trial = WhatIf(*read_runs([tmp_path / "flight.mcap"]), "vanilla", None)
    assert len(list(trial.commands())) == trial.replayed.commands
    assert trial.refused == 0
    assert trial.replayed.source_steps == pytest.approx(trial.recorded.source_steps, rel=0.1)


def test_in_version_1_a_rate_ended_a_pause(tmp_path):
    with recorded(path := tmp_path / "flight.mcap") as engine:
        for event in (events.SetRate(0), events.SetRate(0.5), events.Resume()):
            engine.handle(0.0, event)
        commands = play_arc(engine, 1)
    run = edited(path, lambda entries: [entry for entry in entries if not entry.resume])
    assert "is now refused" in confirm(run).difference
    run.header.format_version = 1
    assert (confirm(run).difference, confirm(run).confirmed) == (None, len(commands))


def test_another_rate_covers_every_row_whatever_the_tuned_horizon(tmp_path):
    fields = load_profile("libero").fields() | {"tuning": {"fast": {"horizon": 4}}}
    with recorded(tmp_path / "flight.mcap", validate_profile(fields, "tuned")) as engine:
        engine.handle(0.0, events.ConnectDriver(Driver(20, lockstep=True)))
        engine.handle(0.0, events.Submit(arc(0)))
        while engine.handle(0.0, events.Tick()):
            pass
    trial = WhatIf(*read_runs([tmp_path / "flight.mcap"]), None, 2.0)
    list(trial.commands())
    assert trial.replayed.source_steps == pytest.approx(10)
