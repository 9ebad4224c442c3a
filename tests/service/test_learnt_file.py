"""What is learnt outlasts a restart, shows everywhere, and is never taken on trust."""

import json
import math
import os
import threading

import pytest

from freespeed import load_profile
from freespeed.engine.engine import Engine
from freespeed.engine.events import Remember
from freespeed.engine.learnt import Evidence
from freespeed.motion.refusal import RefusalError
from freespeed.recording.reader import read_runs
from freespeed.recording.replay import confirm
from freespeed.service.addresses import Address
from freespeed.service.config import ANY_PORT
from freespeed.service.state_file import path_for
from freespeed_client import Figure, PolicyClient
from freespeed_client.v1 import recording_pb2 as pb
from tests.chore import Chore, changed, figures
from tests.recording.test_replay import edited
from tests.service.common import lagging, lockstep
from tests.support import error_of, eventually, in_background, run, scrape

SOUND = {"lags": (0.2,) * 3, "delays": (0.05,) * 3, "gains": (1.0,) * 3}


def work(cell, ticks=80):
    """One episode of the chore."""
    chore = Chore(cell.hub.engine.space.profile)
    cell.operator.reset()

    with lockstep(cell.address) as driver, PolicyClient(cell.address) as policy:
        in_background(policy.serve, lambda _: chore.plan(cell.hub.engine.position))
        chore.drive(lambda state: driver.step(state, {"x": state}), ticks)
    eventually(lambda: not (cell.hub.driver or cell.hub.policy))


class Restarts:
    """A sidecar that has learnt its robot, and then others at its address."""

    def __init__(self, cell, folder):
        self._cell, self._folder = cell, folder
        self.now = cell("ur5", state_dir=folder, rate=2)
        work(self.now)
        self.learnt = self.now.operator.status().figures
        assert len(self.learnt) == 3
        self.file = path_for(folder, Address.parse(self.now.address)).with_suffix(".learnt.json")

    def __call__(self, profile="ur5", **options):
        self.now.sidecar.stop()
        listen = Address.parse(self.now.address)
        self.now = self._cell(profile, state_dir=self._folder, listen=listen, **options)
        return self.now.operator.status()


@pytest.fixture
def restart(cell, tmp_path, monkeypatch):
    """Waits for the disk for as long as a loaded machine needs."""
    monkeypatch.setattr("freespeed.service.learnt_file.WAIT_SECONDS", 30)
    return Restarts(cell, tmp_path)


def test_it_outlasts_a_restart_with_the_same_robot_only(restart):
    assert not restart.file.exists()
    assert restart().figures == restart.learnt
    assert list(restart.file.parent.glob("*.json")) == [restart.file]
    assert restart(changed("ur5", horizon=9, tuning={"fast": {"top": 2}})).figures == restart.learnt
    assert not restart(changed("ur5", hz=25)).figures
    assert not restart(changed("ur5", learn=False)).figures
    assert restart().figures == restart.learnt
    restart.file.unlink()
    assert not restart().figures


def test_a_profile_that_does_not_learn_leaves_the_file_alone(restart):
    restart(changed(lagging(0.2), learn=False))
    before = restart.file.read_bytes()
    work(restart.now)
    assert restart().figures == restart.learnt
    assert restart.file.read_bytes() == before


def test_it_is_written_while_the_sidecar_runs_and_a_stuck_write_holds_up_no_pause(
    cell, tmp_path, monkeypatch
):
    stuck, free, fsync = threading.Event(), threading.Event(), os.fsync

    def sync(file):
        if threading.current_thread().name.endswith(".learnt.json"):
            stuck.set(), free.wait(60)
        fsync(file)

    monkeypatch.setattr(os, "fsync", sync)
    monkeypatch.setattr("freespeed.service.learnt_file.EVERY_SECONDS", 0.01)
    restart = Restarts(cell, tmp_path)
    assert stuck.wait(30)
    eventually(lambda: restart.now.operator.pause().remembered)
    assert not restart.file.exists()
    free.set()
    eventually(restart.file.exists)


def test_a_bad_file_costs_only_a_line_in_the_log(restart, serve):
    restart.now.sidecar.stop()
    sound = json.loads(restart.file.read_text())

    def with_arm(**fields):
        return json.dumps(sound | {"learnt": [sound["learnt"][0] | fields]}).encode()

    for content in (
        b"",
        b"\xff{",
        b'{"x":' + b"[" * 60_000,
        json.dumps(sound).encode() + b" " * 2**20,
        json.dumps(sound | {"version": 2}).encode(),
        with_arm(misses=-1),
        with_arm(fastest=[math.nan] * 6),
        None,
        with_arm(top_speeds=[1.0]),
    ):
        restart.file.unlink()
        os.mkfifo(restart.file) if content is None else restart.file.write_bytes(content)
        status = restart()
        assert (status.figures, status.commanded_rate) == ((), 1)
    restart.now.sidecar.stop()
    served = serve("--profile=ur5", "--state-dir", restart.file.parent, listen=restart.now.address)
    (warning,) = served.logged("learning the robot afresh")
    assert warning["file"] == str(restart.file)
    assert warning["cause"] == "what was learnt of 'joints' cannot be right: it needs 6 speeds"


def test_a_disk_that_fails_is_tried_again(cell, tmp_path, monkeypatch):
    failed, write = threading.Event(), os.replace

    def replace(*paths):
        if not failed.is_set():
            failed.set()
            raise OSError(28, "No space left on device")
        write(*paths)

    monkeypatch.setattr("pathlib.Path.replace", replace)
    monkeypatch.setattr("freespeed.service.learnt_file.EVERY_SECONDS", 0.01)
    eventually(Restarts(cell, tmp_path).file.exists)
    assert failed.is_set()


@pytest.mark.parametrize(
    "evidence",
    [
        *(
            Evidence("position", **SOUND | {name: (value,) * 3})
            for name in (*SOUND, "fastest", "top_speeds")
            for value in (math.nan, -1.0, 1e300)
        ),
        Evidence("position", **SOUND | {"delays": (0.0,)}),
        Evidence("position", **SOUND | {"gains": (1e-300,) * 3}),
        Evidence("position", **{name: values * 30 for name, values in SOUND.items()}),
        Evidence("position", misses=-1),
        Evidence("position", fastest=(1.0,)),
        Evidence("position", top_speeds=(1e-9,) * 3),
        Evidence("rotation", top_speeds=(1.0,) * 3),
        *(Evidence("gripper/6", travel_times=(value,)) for value in (math.nan, -1.0, 6.0)),
    ],
)
def test_what_no_robot_can_have_shown_is_refused_whole(evidence):
    engine = Engine(load_profile("libero"))
    before = engine.learnt
    with pytest.raises(RefusalError, match="cannot be right"):
        engine.handle(0.0, Remember((Evidence("position", **SOUND), evidence)))
    assert engine.learnt == before


def test_a_run_that_remembers_and_learns_replays_whole_and_from_a_checkpoint(restart, tmp_path):
    restart(record=(path := tmp_path / "flight.mcap"), rate=3)
    before = restart.now.hub.engine.learnt
    work(restart.now), work(restart.now)
    assert restart.now.hub.engine.learnt != before
    restart.now.sidecar.stop()
    verdict = confirm(*read_runs([path]))
    assert (verdict.difference, verdict.confirmed) == (None, 160)

    def from_the_last_reset(entries):
        last = max(index for index, entry in enumerate(entries) if entry.HasField("reset"))
        return [pb.Entry(gap=last), *entries[last:]]

    verdict = confirm(edited(path, from_the_last_reset))
    assert (verdict.difference, verdict.confirmed) == (None, 80)
    forgetful = edited(path, lambda entries: [x for x in entries if not x.HasField("remember")])
    assert confirm(forgetful).difference


def test_figures_show_in_status_metrics_and_a_profile_that_loads(cell, tmp_path):
    name = 'ar"m\n\\ ä\x1b'
    arm, hand = load_profile("ur5").fields()["groups"]
    profile = changed("ur5", groups=[arm | {"name": name}, hand | {"travel_time": 0.4}])
    c = cell(profile, metrics=ANY_PORT)
    assert "Nothing has been learnt" in run("profiles", "--learned", "--address", c.address).stdout
    with c.hub.lock:
        c.hub.handle(Remember((Evidence(name, **SOUND, top_speeds=(0, 2.0, 0, 0, 0, 0)),)))
    status = c.operator.status()
    assert figures(status) == {"lag": 0.2, "delay": 0.05, "top_speed": 0}
    assert status.figures[-1] == Figure("gripper", "travel_time", (0.4,), False)
    text = run("status", "--address", c.address).stdout
    assert f"lag            {name!r} 0.2 s (learnt)\n" in text
    assert f"top speed      {name!r} unknown, 2, unknown," in text
    assert "travel time    'gripper' 0.4 s (stated)\n" in text
    series = scrape(c.sidecar.metrics_address).items()
    assert {key: x for key, x in series if key.endswith(("{learnt}", "{stated}"))} == {
        f"freespeed_lag_seconds{{all}}{{{name}}}{{learnt}}": 0.2,
        f"freespeed_delay_seconds{{all}}{{{name}}}{{learnt}}": 0.05,
        f"freespeed_top_speed{{1}}{{{name}}}{{learnt}}": 2,
        "freespeed_travel_time_seconds{all}{gripper}{stated}": 0.4,
    }
    text = run("profiles", "--learned", "--address", c.address).stdout
    (file := tmp_path / "learnt.toml").write_text(text, encoding="utf-8")
    assert load_profile(file) == c.hub.engine.learnt_profile != profile
    assert "give no name" in error_of(run("profiles", "ur5", "--learned"))
