"""The episode log's file."""

import os
import socket
import threading

import pytest

from freespeed.engine.rates import Rates
from freespeed.motion.profile_files import load_profile
from freespeed.outcomes import log as log_module
from freespeed.service import stored_log
from freespeed.service.stored_log import StoredLog
from freespeed_client import OperatorClient, PolicyClient
from tests.outcomes.common import add, successes
from tests.service.common import lockstep, straight
from tests.support import eventually


@pytest.fixture
def path(tmp_path):
    return tmp_path / "folder" / "episodes.jsonl"


@pytest.fixture
def reopen(path, stack):
    """Closes the last log, and starts another on the file."""

    def start(profile="libero", rule="guarded", **options):
        stack.close()
        log = StoredLog(load_profile(profile, **options), rule)
        log.store_in(path)
        stack.callback(log.close)
        return log

    return start


def stored(log, *outcomes):
    add(log, 1, *outcomes)
    eventually(lambda: log.wait() == "")
    return log.episodes()


def test_an_outcome_that_was_answered_outlasts_a_kill(serve):
    first = serve("--profile", "libero")
    with lockstep(first.address) as driver, PolicyClient(first.address, user="pi0") as policy:
        policy.submit(straight())
        driver.step()
        answer = driver.reset("failure")
        first.process.kill()
    first.process.wait()
    with OperatorClient(serve("--profile", "libero", listen=first.address).address) as operator:
        report = operator.episodes(5)
    assert (answer.logged.policy, report.latest) == ("pi0", (answer.logged,))
    assert [(x.rate, x.episodes, x.successes) for x in report.rates] == [(1, 1, 0)]


def test_corrections_and_the_trial_outlast_a_restart(reopen):
    log = reopen()
    stored(log, "success", None)
    log.set_outcome("failure", 1)
    log.start_trial(2.5, False, Rates.starting(1, 4))
    stored(log, "discard")
    again = reopen()
    assert [x.outcome for x in again.episodes()] == ["failure", "unknown", "discard"]
    assert (again.trial.target, add(again, 1, None).number) == (2.5, 4)


def test_another_profile_rule_or_policy_is_kept_apart(reopen):
    stored(reopen(), "success")
    renamed = reopen()
    assert renamed.compare().table
    renamed.policy = "another"
    for other in (renamed, reopen(horizon=3), reopen(rule="vanilla")):
        assert (len(other.episodes()), other.compare().table) == (1, {})


def test_policies_are_told_apart_without_the_secrets_in_their_urls(sidecar):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        server = f"openpi://127.0.0.1:{silent.getsockname()[1]}"
        urls = (server, f"{server}/hunter2", f"{server}/hunter3", f"{server}?rename=hunter2:a")
        names = [sidecar(policy=url).hub.episodes.policy for url in urls]
    assert (names[0], len(set(names))) == (server, 4)
    assert all(name.startswith(server) and "hunter" not in name for name in names)


def test_a_crash_at_any_byte_costs_only_the_entry_that_was_being_written(reopen, path):
    before = stored(reopen(), *successes(3))
    content = path.read_bytes()
    last = content.rindex(b"\n", 0, -1) + 1
    for size in (last, last + 1, last + 40, len(content) - 2, len(content) - 1):
        path.write_bytes(content[:size])
        log = reopen()
        assert log.episodes() == before[: 2 + (size == len(content) - 1)]
        assert stored(log, "failure") == reopen().episodes()


@pytest.mark.parametrize(
    ("right", "wrong"),
    [(b'"seconds":8.0', b'"seconds":0'), (b'"number":1', b'"number":-1'), (b"libero", b"\xff")],
)
def test_a_damaged_entry_is_skipped_and_a_copy_is_kept(reopen, path, right, wrong):
    before = stored(reopen(), *successes(3))
    path.write_bytes(damaged := path.read_bytes().replace(right, wrong, 1))
    assert stored(reopen(), "failure")[:-1] == before[1:]
    assert path.with_suffix(".damaged").read_bytes() == damaged


@pytest.mark.parametrize("content", [b'{"version":2}\n{}\n', b"\x00\xff", b"a,b\n1,2\n"])
def test_a_file_of_another_kind_is_never_overwritten(reopen, path, content):
    path.parent.mkdir()
    path.write_bytes(content)
    log = reopen()
    add(log, 1, "success")
    assert "cannot read the episode log" in log.wait()
    assert (path.read_bytes(), len(log.episodes())) == (content, 1)


def test_a_second_log_leaves_a_file_that_is_in_use_alone(reopen, path):
    before, second = stored(reopen(), "success"), StoredLog(load_profile("libero"))
    second.store_in(path)
    add(second, 1, "failure")
    assert "another program" in second.wait()
    second.close()
    assert reopen().episodes() == before


def test_a_file_that_is_deleted_is_written_whole_again(reopen, path):
    stored(log := reopen(), "success")
    path.unlink()
    assert stored(log, "failure") == reopen().episodes()


def test_a_pipe_does_not_hang_the_start(reopen, path):
    path.parent.mkdir()
    os.mkfifo(path)
    assert "no plain file" in reopen().problem


def test_it_is_bounded(reopen, path, monkeypatch):
    monkeypatch.setattr(log_module, "MAX_EPISODES", 5)
    monkeypatch.setattr(stored_log, "_MAX_LINES", 10)
    log = reopen()
    log.start_trial(2, False, Rates.starting(1, 4))
    for count in (1, 4, 4, 4, 4, 13):
        stored(log, *successes(count))
        assert len(path.read_bytes().splitlines()) <= 11
    again = reopen()
    assert ([x.number for x in again.episodes()], again.trial.target) == ([26, 27, 28, 29, 30], 2)


def test_a_disk_that_fails_is_named_and_catches_up(reopen, path):
    path.parent.touch()
    log = reopen()
    add(log, 1, "success")
    assert eventually(lambda: "cannot write" in log.wait())
    path.parent.unlink()
    eventually(lambda: not log.problem)
    assert reopen().episodes() == log.episodes()


def test_a_disk_that_hangs_holds_up_neither_a_reset_nor_a_tick(sidecar, tmp_path, monkeypatch):
    running, disk = sidecar(state_dir=tmp_path), threading.Event()
    monkeypatch.setattr(os, "fsync", lambda _: disk.wait(60))
    monkeypatch.setattr(stored_log, "WAIT_SECONDS", 0.01)
    with lockstep(running.address) as driver, PolicyClient(running.address) as policy:
        for _ in range(2):
            policy.submit(straight())
            assert not driver.step().hold
            assert "has yet to take" in policy.reset("success").storage_problem
    disk.set()
