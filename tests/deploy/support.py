"""Runs what the deployment files describe, as plain processes on loopback."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import urllib.parse
import urllib.request
from pathlib import Path

import pytest

from freespeed_client import ClientError, OperatorClient
from tests.support import ROOT, eventually

DEPLOY = ROOT / "deploy"
DOCKERFILE = (ROOT / "Dockerfile").read_text()
IMAGE_ENV = dict(re.findall(r"^ENV (FREESPEED_\w+)=(.*)$", DOCKERFILE, re.MULTILINE))


def host_env():
    return {
        **{name: value for name, value in os.environ.items() if not name.startswith("FREESPEED_")},
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    }


def instruction(name):
    """The command that one of the Dockerfile's instructions holds."""
    return json.loads(re.search(rf"^{name} [^[]*(\[.*\])$", DOCKERFILE, re.MULTILINE)[1])


def program(name):
    return shutil.which(name) or pytest.skip(f"{name} is not on PATH")


def attempt(*command, env=None, **options):
    return subprocess.run(
        command, capture_output=True, text=True, env=host_env() | (env or {}), **options
    )


def output(name, *arguments, **options):
    """What a program prints. It must succeed."""
    result = attempt(program(name), *arguments, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return f"127.0.0.1:{server.getsockname()[1]}"


def get(address, path, token="", **query):
    """The body of a page; None while nothing serves it."""
    url = f"http://{address}{path}?{urllib.parse.urlencode(query)}"
    request = urllib.request.Request(url, headers={"Authorization": f"Bearer {token}"})
    try:
        with urllib.request.urlopen(request, timeout=10) as response:
            return response.read().decode()
    except OSError:
        return None


def status_of(operator):
    """The status; None while the sidecar is away."""
    try:
        return operator.status()
    except ClientError:
        return None


def compose_services(**variables):
    """All services, as Compose itself resolves them."""
    options = ("--env-file", os.devnull, "--profile", "*", "config", "--format", "json")
    return json.loads(output("docker-compose", *options, cwd=ROOT, env=variables))["services"]


class Composed:
    """The compose file's own commands and variables.

    A service gets only the paths that it mounts, as folders here, and only the names of services
    on its networks, as free loopback ports.
    """

    def __init__(self, folder, stack, **variables):
        self.services = compose_services(**variables)
        self._folder, self._stack = folder, stack
        self._addresses, self._processes = {}, {}
        assert self.start("secrets").wait() == 0

    def address(self, name, port):
        if (key := (name, int(port))) not in self._addresses:
            # Bound and not listening: its service can take the port, and nobody else is given it.
            held = self._stack.enter_context(socket.socket())
            held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            held.bind(("127.0.0.1", 0))
            self._addresses[key] = f"127.0.0.1:{held.getsockname()[1]}"
        return self._addresses[key]

    def secret(self, name, path):
        return Path(self.localize(name, path)).read_text().strip()

    def environment(self, name):
        service = self.services[name]
        variables = (IMAGE_ENV if "build" in service else {}) | service.get("environment", {})
        return {key: self.localize(name, value) for key, value in variables.items() if value}

    def start(self, name):
        service = self.services[name]
        default = instruction("ENTRYPOINT") if "build" in service else [program(name)]
        words = (service["entrypoint"] or default) + (service["command"] or instruction("CMD"))
        command = [self.localize(name, word) for word in words]
        process = self._processes[name] = subprocess.Popen(
            command, env=host_env() | self.environment(name)
        )
        self._stack.callback(process.wait)
        self._stack.callback(process.kill)
        return process

    def kill(self, name):
        self._processes[name].kill()
        self._processes[name].wait()

    def operator(self, name, token_path):
        """A client of that sidecar, once it answers."""
        operator = OperatorClient(self.address(name, 50051), token=self.secret(name, token_path))
        self._stack.enter_context(operator)
        eventually(lambda: self._processes[name].poll() is not None or status_of(operator), 60)
        assert self._processes[name].poll() is None
        return operator

    def localize(self, name, text):
        for mount in self.services[name].get("volumes", ()):
            pattern = rf"(^|(?<==)){re.escape(mount['target'])}(?=/|$)"
            if re.search(pattern, text):
                return re.sub(pattern, str(self._source(name, mount)), text)
        assert text != IMAGE_ENV["FREESPEED_STATE_DIR"] or self.services[name]["command"]
        return self._resolve(name, text)

    def _resolve(self, name, text):
        def local(match):
            host = name if match[1] == "0.0.0.0" else match[1]
            theirs, ours = (self.services[each].get("networks", {}) for each in (host, name))
            assert host == name or theirs.keys() & ours.keys(), f"{name} cannot reach {host}"
            return self.address(host, match[2])

        return re.sub(r"(0\.0\.0\.0|[a-z-]+):(\d{4,5})\b", local, text)

    def _source(self, name, mount):
        source = Path(mount["source"])
        if mount["type"] == "bind" and name != "prometheus":
            return source
        folder = self._folder / mount["type"] / source.name
        folder.mkdir(parents=True, exist_ok=True)
        if mount["type"] == "bind":
            for file in ("compose.yml", "alerts.yml"):
                (folder / file).write_text(self._resolve(name, (source / file).read_text()))
        return folder
