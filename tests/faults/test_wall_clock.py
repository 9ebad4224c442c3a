"""The wall clock of the sidecar and its peers is stepped. The machine's own is left alone."""

import subprocess
import sys
from datetime import datetime
from pathlib import Path

import pytest

from tests.faults.rig import Rig

LIBRARY = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None)


@pytest.mark.skipif(LIBRARY is None, reason="Debian's libfaketime is not installed")
def test_a_step_of_the_wall_clock_changes_nothing(tmp_path):
    offset = tmp_path / "offset"

    def step_to(hours):
        offset.with_suffix(".new").write_text(f"{hours:+}h\n")
        offset.with_suffix(".new").replace(offset)

    step_to(0)
    env = {
        "LD_PRELOAD": str(LIBRARY),
        "FAKETIME_TIMESTAMP_FILE": str(offset),
        "FAKETIME_NO_CACHE": "1",
        "FAKETIME_DONT_FAKE_MONOTONIC": "1",
    }
    probe = [sys.executable, "-c", "import time; time.sleep(0.01)"]
    if b"Invalid argument" in subprocess.run(probe, env=env, capture_output=True).stderr:
        pytest.skip("this libfaketime breaks time.sleep from Python 3.11 on: use Python 3.10")
    with Rig(tmp_path, "ur5", env=env) as rig:
        for hours, paused in ((24, False), (-24, False), (48, True)):
            rig.prepare(paused)
            step_to(hours)
            rig.recovers()
        first, *_, last = rig.served.logged("rate changed")
    times = [datetime.fromisoformat(entry["timestamp"][:19]) for entry in (first, last)]
    assert (times[1] - times[0]).total_seconds() / 3600 == pytest.approx(48, abs=0.1)
