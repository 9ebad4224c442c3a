"""The pages that a newcomer follows first, run as they stand."""

import os
import re
import shlex
import subprocess
import sys

import tomli

from freespeed_client import OperatorClient
from tests.support import FREESPEED, ROOT, eventually, run


def blocks(page, language):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    return re.findall(f"```{language}\n(.*?)```", text, re.DOTALL)


def shell(script, folder, address=""):
    command = ["sh", "-ec", f'freespeed() {{ {shlex.join(FREESPEED)} "$@"; }}\n{script}']
    env = {**os.environ, "FREESPEED_ADDRESS": address}
    return subprocess.check_output(command, cwd=folder, env=env, text=True, timeout=60)


def test_the_loop_runs_and_the_operators_commands_steer_it(tmp_path):
    _, copy_profile, steer = blocks("start.md", "sh")
    (loop,) = blocks("start.md", "python")
    shell(copy_profile, tmp_path)
    loop = loop.replace("listen=True", 'listen="127.0.0.1:0", metrics=None')
    loop = loop.replace("with retimer", "print(retimer.address)\nwith retimer")
    pipes = {"stdout": subprocess.PIPE, "text": True, "cwd": tmp_path}
    with subprocess.Popen([sys.executable, "-uc", loop], **pipes) as process:
        try:
            address = process.stdout.readline().strip()
            with OperatorClient(address) as operator:
                eventually(lambda: operator.status().response == "agrees")
                assert re.search(r"lag .*\(learnt\)", shell(steer, tmp_path, address))
                assert any(line.startswith("rate 2, stride 2.00") for line in process.stdout)
                assert "zone" in shell(blocks("demo.md", "sh")[-1], tmp_path, address)
                status = operator.status()
                assert (status.commanded_rate, len(status.limits)) == (0.5, 0)
        finally:
            process.kill()


def test_version():
    project = tomli.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    assert run("--version").stdout == f"freespeed {project['version']}\n"
