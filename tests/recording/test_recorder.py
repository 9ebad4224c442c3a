"""The recorder keeps earlier files, and a failing disk or a kill costs little and never motion."""

import os
import resource
import signal
import sys
import threading
import time

import pytest
from structlog.testing import capture_logs

from freespeed.engine import events
from freespeed.engine.engine import Engine
from freespeed.motion.profile_files import load_profile
from freespeed.motion.refusal import RefusalError
from freespeed.recording import backlog, files, writer
from freespeed.recording.format import RecordingError
from freespeed.recording.reader import read_runs
from freespeed.recording.replay import confirm
from freespeed_client import DriverClient, OperatorClient, PolicyClient
from tests.recording.sessions import arc, commands_of, entries_of, files_of, play_arc, recorded
from tests.support import eventually, in_background, run

HELD_UP = "the flight recording is held up; motion goes on"


def test_a_restart_neither_overwrites_nor_deletes_an_earlier_recording(tmp_path):
    path = tmp_path / "flight.mcap"
    with recorded(path) as engine:
        play_arc(engine, 1)
    first = path.read_bytes()
    with recorded(path, record_max_mb=0.04, record_keep=2) as engine:
        play_arc(engine, 200)
    earlier, *kept = files_of(tmp_path)
    assert (earlier, path.read_bytes(), len(kept)) == (path, first, 2)
    assert kept[0].name != "flight.0001.mcap"
    assert 40_000 < kept[0].stat().st_size < 80_000
    assert commands_of(*kept)[-1].sequence == 2000
    assert len(read_runs([earlier, *kept])) == 2


def test_a_slow_trickle_ends_a_file_too(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "MAX_FLUSHES", 1)
    path = tmp_path / "flight.mcap"
    with recorded(path) as engine:
        engine.handle(0.0, events.SetRate(2.0))
        eventually(lambda: path.stat().st_size and entries_of(path))
        engine.handle(1.0, events.SetRate(3.0))
    assert [entries_of(file)[-1].set_rate.rate for file in files_of(tmp_path)] == [2, 3]


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("missing/flight.mcap", {}, "No such file or directory"),
        (".", {}, "it is a folder"),
        ("flight.mcap", {"record_keep": 0}, "record-keep"),
        ("flight.mcap", {"record_max_mb": float("nan")}, "record-max-mb"),
    ],
)
def test_a_bad_option_stops_the_start(tmp_path, name, options, cause):
    with pytest.raises(RecordingError, match=cause), recorded(tmp_path / name, **options):
        pass
    assert not files_of(tmp_path)


def test_rows_are_recorded_as_they_came_and_huge_ones_are_left_out(tmp_path):
    rows = arc(0)
    with recorded(tmp_path / "flight.mcap") as engine:
        engine.handle(0.0, events.Submit(rows))
        rows[:] = 0
        with pytest.raises(RefusalError):
            engine.handle(0.0, events.Submit(arc(0, 10_001)))
    taken, refused = entries_of(tmp_path / "flight.mcap")
    assert taken.chunk.actions.values == arc(0).ravel().tolist()
    assert (refused.refusal.reason, refused.chunk.actions.omitted) == ("too_large", True)
    assert confirm(*read_runs([tmp_path / "flight.mcap"])).difference is None


def test_a_stuck_disk_leaves_a_marked_gap_and_the_same_motion(tmp_path, monkeypatch):
    flowing, stuck = threading.Event(), threading.Event()

    class Stuck(files.FileIO):
        def write(self, data):
            stuck.set()
            flowing.wait()
            return super().write(data)

    monkeypatch.setattr(files, "FileIO", Stuck)
    monkeypatch.setattr(backlog, "CAPACITY", 200)
    path = tmp_path / "flight.mcap"
    with capture_logs() as logs, recorded(path) as engine:
        assert stuck.wait(30)
        commands = play_arc(engine, 30)
        flowing.set()
        eventually(lambda: path.stat().st_size and len(entries_of(path)) > 180)
        engine.handle(200.0, events.Reset())
        play_arc(engine, 2, 200.0)
    assert commands == play_arc(Engine(load_profile("libero")), 30)
    assert [log["event"] for log in logs].count(HELD_UP) == 1
    ((kept, dropped),) = [(i, entry.gap) for i, entry in enumerate(entries_of(path)) if entry.gap]
    assert kept <= 200
    assert kept + dropped == 2 + 30 * (2 + 10 * 2)
    (flight,) = read_runs([path])
    verdict = confirm(flight)
    assert (verdict.difference, verdict.unchecked, flight.missing) == (None, 0, dropped)
    assert [command.sequence for command in commands_of(path)][-20:] == list(range(301, 321))


def test_a_disk_that_never_answers_does_not_keep_the_sidecar_from_stopping(tmp_path, monkeypatch):
    def unread_pipe(path, mode):
        os.write(write_end, bytes(1 << 16))
        return real(write_end, "w")

    real, (read_end, write_end) = files.FileIO, os.pipe()
    monkeypatch.setattr(files, "FileIO", unread_pipe)
    with capture_logs() as logs:
        with recorded(tmp_path / "flight.mcap") as engine:
            play_arc(engine, 1)
        os.close(read_end)
    assert [log["cause"] for log in logs if log["event"] == HELD_UP] == ["the disk does not answer"]


def drive(address, stack):
    """A driver in lockstep with a policy, over gRPC."""
    policy = stack.enter_context(PolicyClient(address))
    in_background(policy.serve, lambda observation: arc(0))
    return stack.enter_context(DriverClient(address, clock="driver", lockstep=True))


def test_the_measured_state_is_recorded_where_the_profile_needs_none(tmp_path, sidecar, stack):
    path, state = tmp_path / "flight.mcap", [0.1, 0.2, 0.3, 0.0, 0.0, 0.0, 1.0]
    running = sidecar("libero", record=path)
    drive(running.address, stack).step(state=state)
    running.stop()
    reports = [entry.observe for entry in entries_of(path) if entry.HasField("observe")]
    assert [report.state.values[:] for report in reports] == [state]


def test_a_killed_sidecar_leaves_a_recording_that_replays(tmp_path, serve, stack):
    path = tmp_path / "flight.mcap"
    served = serve("--profile", "libero", "--record", path)
    driver = drive(served.address, stack)
    received = [driver.step() for _ in range(20)]
    stack.enter_context(OperatorClient(served.address)).set_rate(2.0)
    received += [driver.step() for _ in range(20)]
    eventually(lambda: path.stat().st_size and len(commands_of(path)) == 40)
    served.process.send_signal(signal.SIGKILL)
    served.process.wait()
    assert [c.action[:] for c in commands_of(path)] == [c.action.tolist() for c in received]
    result = run("replay", path)
    assert result.returncode == 0
    assert "40 commands are the same" in result.stdout
    assert "cut short" in result.stdout


@pytest.mark.skipif(sys.platform != "linux", reason="prlimit is Linux's")
def test_a_full_disk_is_one_log_line_and_loses_nothing_once_there_is_room(tmp_path, serve, stack):
    path = tmp_path / "flight.mcap"
    served = serve("--profile", "libero", "--record", path)
    driver = drive(served.address, stack)
    unlimited = resource.prlimit(served.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(served.process.pid, resource.RLIMIT_FSIZE, (8000, unlimited[1]))
    received = [driver.step() for _ in range(300)]
    eventually(lambda: served.logged(HELD_UP))
    time.sleep(0.6)  # Past another attempt to write.
    received += [driver.step() for _ in range(50)]
    assert not any(command.hold for command in received)
    resource.prlimit(served.process.pid, resource.RLIMIT_FSIZE, unlimited)
    eventually(lambda: served.logged("the flight recording goes on"))
    served.process.terminate()
    served.process.wait()
    assert len(served.logged(HELD_UP)) == 1
    (flight,) = read_runs([path])
    verdict = confirm(flight)
    assert (verdict.difference, verdict.confirmed, flight.missing) == (None, 350, 0)
