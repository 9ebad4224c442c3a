"""Commands that run until they are stopped."""

import os
import re
import subprocess
import tempfile
from pathlib import Path

from tests.support import FREESPEED, eventually


class Running:
    """A `freespeed` process, with all that it prints in one file."""

    def __init__(self, folder, *arguments, env=None, stdin=None):
        descriptor, name = tempfile.mkstemp(".out", dir=folder)
        self._file = Path(name)
        self.process = subprocess.Popen(
            [*FREESPEED, *map(str, arguments)],
            stdin=stdin,
            stdout=descriptor,
            stderr=descriptor,
            env={**os.environ, **(env or {})},
        )
        os.close(descriptor)

    @property
    def output(self):
        return self._file.read_text()

    def says(self, pattern):
        """Wait for `pattern` in the output, and return its first match."""
        eventually(lambda: self.process.poll() is not None or re.search(pattern, self.output), 90)
        found = re.findall(pattern, self.output)
        assert found, self.output
        return found[0]

    def types(self, *lines):
        os.write(self.process.stdin.fileno(), "".join(f"{line}\n" for line in lines).encode())

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.process.kill()
        self.process.communicate()


def live_demo(stack, folder, env=None):
    """`freespeed demo --live` with a sidecar of its own, on free ports."""
    ports = "--listen", "127.0.0.1:0", "--metrics", "127.0.0.1:0"
    demo = stack.enter_context(Running(folder, "demo", "--live", *ports, env=env))
    demo.address = demo.says(r"The sidecar is at (\S+)\n")
    demo.says("robot is connected")
    return demo


def console(stack, folder, address, *options, listen="127.0.0.1:0", env=None):
    """`freespeed console` for the sidecar at `address`."""
    places = "--address", address, "--listen", listen
    running = stack.enter_context(Running(folder, "console", *places, *options, env=env))
    running.url = running.says(r"is at (http\S+)\n")
    return running
