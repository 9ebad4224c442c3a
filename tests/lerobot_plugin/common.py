"""For the tests that need all of LeRobot, in the Python that runs them."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import ROOT

pytest.importorskip(
    "lerobot.policies", reason="scripts/check-lerobot installs LeRobot and runs these"
)

# Not by way of `tests`: one of LeRobot's dependencies installs a package of that name.
PROPS = "--props.discover_packages_path=lerobot_plugin.props"


class Command:
    """One of LeRobot's commands, running in `folder`, with the props."""

    def __init__(self, folder, name, *flags):
        folder.mkdir()
        self._log, self._output = folder / "log", folder / "output"
        self._log.touch()
        with self._output.open("w") as output:
            self.process = subprocess.Popen(
                [Path(sys.executable).with_name(name), PROPS, *map(str, flags)],
                cwd=folder,
                env={**os.environ, "PYTHONPATH": str(ROOT / "tests"), "PROPS_LOG": str(self._log)},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
            )

    @property
    def output(self):
        return self._output.read_text()

    @property
    def log(self):
        assert self.process.poll() in (None, 0), self.output[-3000:]
        return [json.loads(line) for line in self._log.read_text().split("\n")[:-1]]

    def finish(self):
        self.process.wait(300)
        return self.log

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.process.kill()
        self.process.wait()
