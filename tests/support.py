"""Helpers for tests that run the product as a user would."""

import json
import os
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

ROOT = Path(__file__).parent.parent
FREESPEED = [sys.executable, "-m", "freespeed"]


def recording(name):
    """A real recording. They are not ours to ship, so the test is skipped where they are absent."""
    folder = Path(os.environ.get("FREESPEED_TEST_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("no real recordings: FREESPEED_TEST_DATA names their folder")
    return folder / f"{name}.csv"


def run(*arguments, env=None, timeout=120, **options):
    """Run `freespeed` to its end."""
    return subprocess.run(
        [*FREESPEED, *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=timeout,
        env={**os.environ, **(env or {})},
        **options,
    )


def error_of(result):
    """The one line with which a command failed."""
    assert result.returncode == 1, result.stderr
    (line,) = result.stderr.splitlines()
    assert line.startswith("error: ")
    return line


def eventually(check, timeout=30):
    """The first true result of `check`."""
    deadline = time.monotonic() + timeout
    while not (result := check()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return result


def in_background(function, *arguments, **options):
    thread = threading.Thread(target=function, args=arguments, kwargs=options, daemon=True)
    thread.start()
    return thread


def scrape(address):
    """The metrics at HOST:PORT, by name; a labelled one by `name{value}`."""
    with urllib.request.urlopen(f"http://{address}/metrics", timeout=10) as response:
        families = text_string_to_metric_families(response.read().decode())
        return {
            s.name + "".join(f"{{{value}}}" for value in s.labels.values()): s.value
            for family in families
            for s in family.samples
        }


class Served:
    """A `freespeed serve` process."""

    def __init__(self, folder, *options, listen="127.0.0.1:0", env=None):
        descriptor, name = tempfile.mkstemp(".log", dir=folder)
        self.log_file = Path(name)
        self.process = subprocess.Popen(
            [
                *FREESPEED,
                "serve",
                "--listen",
                listen,
                "--metrics",
                "127.0.0.1:0",
                *map(str, options),
            ],
            stderr=descriptor,
            env={**os.environ, "XDG_STATE_HOME": str(folder / "state-home"), **(env or {})},
        )
        os.close(descriptor)
        eventually(lambda: self.process.poll() is not None or self.logged("serving"))
        assert self.process.poll() is None, self.log_file.read_text()
        (serving,) = self.logged("serving")
        self.address, self.metrics, self.proxy = (
            serving[k] for k in ("address", "metrics", "proxy")
        )

    def logged(self, event=None):
        """The log's entries, all or those of one event."""
        lines = self.log_file.read_text().split("\n")[:-1]
        entries = [json.loads(line) for line in lines if line.startswith("{")]
        return [entry for entry in entries if event in (None, entry["event"])]

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.process.kill()
        self.process.wait()
