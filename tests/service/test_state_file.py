"""A pause, a lowered rate and the limits outlast a restart."""

import json
import os
import threading
from pathlib import Path

import pytest

from freespeed.service.addresses import Address
from freespeed.service.state_file import default_folder, path_for
from freespeed_client import OperatorClient
from tests.service.common import lockstep
from tests.support import eventually, run

VERSION_1 = {
    "version": 1,
    "paused": False,
    "rate": 0.5,
    "limits": {"plc": {"rate": 0.3, "lease": None}},
}


class Restarts:
    """One sidecar after another, at one address."""

    def __init__(self, cell, folder):
        self._cell, self._folder = cell, folder
        self.now = cell(state_dir=folder)
        self.file = path_for(folder, Address.parse(self.now.address))

    def __call__(self, content=None, **options):
        self.now.sidecar.stop()
        if content is not None:
            self.file.write_bytes(content)
        self.now = self._cell(
            state_dir=self._folder, listen=Address.parse(self.now.address), **options
        )
        return self.now.operator.status()

    @property
    def operator(self):
        return self.now.operator


@pytest.fixture
def restart(cell, tmp_path, monkeypatch):
    """Waits for the disk for as long as a loaded machine needs."""
    for module in ("state_file", "changer"):
        monkeypatch.setattr(f"freespeed.service.{module}.WAIT_SECONDS", 30)
    return Restarts(cell, tmp_path)


def test_by_default_a_pause_is_kept_in_the_users_state_folder(serve, stack, tmp_path):
    first = serve("--profile", "libero")
    operator = stack.enter_context(OperatorClient(first.address))
    eventually(lambda: operator.pause().remembered)
    first.process.kill(), first.process.wait()
    (file,) = (tmp_path / "state-home/freespeed").iterdir()
    assert file.name == f"{first.address.replace(':', '_')}.json"
    second = serve("--profile", "libero", listen=first.address)
    assert second.logged("state restored")[0]["paused"]
    status = run("status", "--address", second.address).stdout
    assert "paused because it was paused before the sidecar restarted" in status
    other = serve("--profile", "libero", "--state-dir", "off")
    assert run("pause", "--address", other.address).stdout == "paused\n"
    assert list(file.parent.iterdir()) == [file]


def test_the_default_folder_follows_xdg(monkeypatch):
    monkeypatch.setenv("HOME", "/home/ada")
    for given, folder in (("/s", "/s"), *((x, "/home/ada/.local/state") for x in ("", "relative"))):
        monkeypatch.setenv("XDG_STATE_HOME", given)
        assert default_folder() == Path(folder, "freespeed")


@pytest.mark.parametrize(("stored", "option", "rate"), [(0.5, 1, 0.5), (3, 1, 1), (3, 4, 3)])
def test_it_comes_back_at_the_lower_rate(restart, stored, option, rate):
    assert restart.operator.set_rate(stored).remembered
    assert restart(rate=option).commanded_rate == rate


def test_a_resume_is_kept_too_and_the_option_is_not(restart):
    restart.operator.pause()
    restart.operator.set_rate(0.5)
    assert (restart().commanded_rate, restart.operator.resume()) == (0, 0.5)
    assert not restart.operator.status().pause_cause
    assert restart(rate=0).commanded_rate == 0
    restart.operator.limit("zone", 4)
    assert restart().commanded_rate == 0.5


def test_a_pause_counts_even_if_the_sidecar_started_paused(restart):
    restart(rate=0)
    assert restart.operator.pause().remembered
    assert restart().state == "paused"


def test_limits_come_back_no_faster_and_a_required_one_is_awaited_again(restart):
    for terms in (("plc", 0.3), ("a", 2, 600, 0.1), ("b", 0.2, 600, 0.5), ("gone", 0), ("door", 3)):
        assert restart.operator.limit(*terms).remembered
    restart.operator.clear_limit("gone")
    found = {x.name: (x.rate, x.state) for x in restart(required_limits=("door",)).limits}
    assert found == {
        "a": (0.1, "lapsed"),
        "b": (0.2, "lapsed"),
        "door": (0, "awaited"),
        "plc": (0.3, "active"),
    }
    restart.operator.clear_limit("a")
    assert {x.name: x.rate for x in restart().limits} == {"b": 0.2, "door": 3, "plc": 0.3}


def test_a_scanner_that_falls_back_to_0_is_written_once(restart):
    assert restart.operator.limit("scanner", 4, lease=600).remembered
    restart.file.unlink()
    for rate in (4, 0.3, 0, 2):
        restart.operator.limit("scanner", rate, lease=600)
    assert not restart().limits


@pytest.mark.parametrize("start", [b"", b"\xef\xbb\xbf"])
def test_a_file_of_version_1_opens(restart, start):
    status = restart(start + json.dumps(VERSION_1).encode())
    assert (status.commanded_rate, status.allowed_rate, status.binding_limit) == (0.5, 0.3, "plc")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "truncated"),
        (json.dumps(VERSION_1).encode()[:-9], "truncated"),
        (b"\xff\xfe{", "utf-8"),
        (b" " * 70_000, "larger than"),
        (b'{"x":' + b"[" * 60_000, "recursion"),
        ({"version": 2, "more": 1}, "version 2"),
        ({"paused": "no"}, "paused"),
        ({"rate": 0}, "rate"),
        ({"pasued": True}, "pasued"),
        ({"limits": {"plc": {"rate": 9}}}, "out of range"),
    ],
    ids=range(10),
)
def test_a_file_that_cannot_be_read_means_paused_until_a_resume(restart, content, cause):
    content = content if isinstance(content, bytes) else json.dumps(VERSION_1 | content).encode()
    status = restart(content)
    assert status.state == "paused"
    assert str(restart.file) in status.pause_cause
    assert cause in status.pause_cause.replace(str(restart.file), "")
    assert restart.operator.limit("zone", 1).remembered
    assert restart().state == "paused"
    assert restart.file.with_suffix(".unreadable").read_bytes() == content
    restart.operator.resume()
    assert restart().commanded_rate == 1


def test_a_folder_in_the_files_place_means_paused(restart):
    restart.file.mkdir()
    assert restart().state == "paused"
    assert "Is a directory" in restart.operator.status().pause_cause


def test_a_pipe_in_the_files_place_does_not_hang_the_start(restart):
    os.mkfifo(restart.file)
    assert restart().state == "paused"
    assert "no plain file" in restart.operator.status().pause_cause
    assert restart.operator.resume() == 1


def test_a_stuck_disk_holds_up_no_pause_and_leaves_the_old_file_whole(cell, tmp_path, monkeypatch):
    restart, free = Restarts(cell, tmp_path), threading.Event()
    eventually(lambda: restart.operator.set_rate(0.5).remembered)
    before, fsync = restart.file.read_bytes(), os.fsync
    monkeypatch.setattr(os, "fsync", lambda file: (free.wait(60), fsync(file)))
    with lockstep(restart.now.address) as driver:
        for answer in (restart.operator.pause(), restart.operator.limit("zone", 0)):
            assert not answer.remembered
            assert "has yet to take" in answer.storage_problem
        assert driver.step().hold_reason == "paused"
    assert "has yet to take" in restart.operator.status().storage_problem
    with monkeypatch.context() as patient:
        patient.setattr("freespeed.service.state_file.WAIT_SECONDS", 600)
        assert not restart.operator.status().storage_problem
    assert restart.file.read_bytes() == before
    free.set()
    eventually(lambda: restart.operator.pause().remembered)
    assert restart().state == "paused"


def test_a_failing_disk_is_named_and_tried_again(restart):
    (obstacle := restart.file.with_suffix(".new")).mkdir()
    result = run("pause", "--address", restart.now.address)
    assert (result.returncode, result.stdout) == (0, "paused\n")
    assert result.stderr.splitlines() == [
        f"warning: a restart may forget this: cannot write {restart.file}: Is a directory"
    ]
    obstacle.rmdir()
    eventually(lambda: not restart.operator.status().storage_problem)
    assert restart().state == "paused"
