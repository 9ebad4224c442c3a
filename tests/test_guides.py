"""The guides' commands and examples, run as the pages have them.

A page that needs a peer, such as ROS or LeRobot, is run by that peer's tests.
"""

import functools
import os
import re
import shlex
import socket
import subprocess
import sys

import numpy as np
import pytest
import trustme
import typer

from freespeed import load_profile
from freespeed.cli import application
from freespeed_client import OperatorClient, robots
from tests.adapters.common import Policy
from tests.adapters.servers.openpi import OpenpiServer
from tests.adapters.test_robots import GOAL, Parts, Robot
from tests.demo.processes import Running
from tests.evaluation import rail
from tests.service.common import lockstep
from tests.support import FREESPEED, ROOT, eventually

ANY_PORT = "127.0.0.1:0"


def page(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8").replace("\\\n", "")


def blocks(name, language="sh"):
    return re.findall(f"```{language}\n(.*?)```", page(name), re.DOTALL)


def arguments(line):
    """What follows the name of the command, as in `freespeed serve`."""
    return shlex.split(line.partition("freespeed ")[2], comments=True)[1:]


@pytest.fixture
def shell(tmp_path, monkeypatch):
    """Runs lines in an empty folder, and gives their output. `extra` ends each of our commands."""
    monkeypatch.chdir(tmp_path)

    def run(lines, address="", extra=""):
        ours = f'freespeed() {{ {shlex.join(FREESPEED)} "$@" {extra}; }}\n'
        env = {**os.environ, "FREESPEED_ADDRESS": address}
        result = subprocess.run(
            ["sh", "-ec", ours + lines], capture_output=True, text=True, timeout=200, env=env
        )
        assert result.returncode == 0, result.stderr
        return result.stdout

    return run


def certify(folder, name):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    issued = authority.issue_cert("127.0.0.1")
    issued.cert_chain_pems[0].write_to_path(folder / f"{name}.pem")
    issued.private_key_pem.write_to_path(folder / f"{name}.key")


def test_every_command_in_the_manual_has_the_options_that_it_is_given():
    commands = typer.main.get_command(application()).commands
    text = "".join(page(path.name) for path in (ROOT / "docs").glob("*.md"))
    found = re.findall(r"(?:^|[ `])freespeed ([a-z][\w-]*)([^`#>|\n]*)", text, re.MULTILINE)
    assert len(found) > 100
    for name, rest in found:
        if name != "import":
            known = {option for each in commands[name].params for option in each.opts}
            given = re.findall(r" (--[\w-]+)", rest.partition("--ros-args")[0])
            assert set(given) <= {*known, "--help"}, name + rest


def test_access(shell, serve, tmp_path):
    certify(tmp_path, "robot")
    server, client = blocks("access.md")
    token, serving = server.splitlines()
    shell(token)
    served = serve(*arguments(serving.replace("0.0.0.0:50051", ANY_PORT)))
    assert "ur5" in shell(client.replace("robot:50051", served.address))


def test_the_console_for_a_tablet(shell, sidecar, stack, tmp_path):
    certify(tmp_path, "console")
    token, console = blocks("console.md")[1].replace("0.0.0.0:8443", ANY_PORT).splitlines()
    shell(token)
    env = {"FREESPEED_ADDRESS": sidecar().address}
    running = stack.enter_context(Running(tmp_path, "console", *arguments(console), env=env))
    running.says("is at https://")


def test_limits_and_a_pause(shell, sidecar):
    address = sidecar().address
    shell(*blocks("limits.md"), address)
    with OperatorClient(address) as operator:
        eventually(lambda: operator.status().allowed_rate == 0.1)
        assert [limit.name for limit in operator.status().limits] == ["zone"]
        operator.clear_limit("zone")
    lines = blocks("limits.md", "console")[0].splitlines()
    typed = "\n".join(line.removeprefix("$ ") for line in lines[::2])
    assert shell(typed, address).splitlines() == lines[1::2]


def test_status_and_metrics(shell, serve, tmp_path):
    served = serve("--profile", "ur5")
    printed = shell(
        blocks("metrics.md")[0].replace("127.0.0.1:9464", served.metrics), served.address
    )
    assert "freespeed_commanded_rate 1.0" in printed
    shell(blocks("metrics.md", "console")[0].rpartition("$ ")[2], served.address)
    assert load_profile(tmp_path / "my-robot.toml").width == 7


def test_recording(shell, serve, tmp_path):
    serving, replaying = blocks("recording.md")
    served = serve(*arguments(serving))
    with lockstep(served.address) as driver:
        rows = "0.1,0,0,0,0,0,-1\n" * 10
        (tmp_path / "rows.csv").write_text(rows)
        with Running(tmp_path, "play", "rows.csv", "--address", served.address):
            assert [driver.step().action[0] for _ in range(10)] == pytest.approx([0.1] * 10)
    served.process.terminate()
    served.process.wait(30)
    assert "episode 1: 10 source steps" in shell(replaying)
    assert all((tmp_path / name).stat().st_size for name in ("episode.png", "episode.parquet"))
    assert 5 < len((tmp_path / "2x.csv").read_text().splitlines()) < 11


def test_calibration(shell, serve, tmp_path):
    joints = 0.3 * np.sin(np.arange(200)[:, None] / 20) + [0, 0, 0, -1.5, 0, 1.5, 0]
    np.savetxt(
        tmp_path / "episode-0.csv", np.c_[joints, 0.3 * (np.arange(200) > 99)], delimiter=","
    )
    fitting, serving = blocks("calibration.md")[0].splitlines()
    shell(fitting)
    assert max(load_profile("mine.toml").groups[1].thresholds) < 0.3
    assert serve(*arguments(serving)).address


def test_evaluation_of_the_built_in_task(shell, tmp_path):
    pytest.importorskip("mujoco")
    printed = shell(blocks("evaluation.md")[0], extra="--episodes 1 --processes 1")
    title, heading, *_ = blocks("evaluation.md", "text")[0].splitlines()
    assert title in printed
    assert " ".join(heading.split()[:-1]) in " ".join(printed.split())
    assert (tmp_path / "rates.png").exists()


def test_evaluation_of_your_own_task(shell, tmp_path, monkeypatch):
    task, program = blocks("evaluation.md", "python")
    yours = """
from types import SimpleNamespace
from tests.evaluation import rail
gymnasium.register("MyPickAndPlace-v0", rail.env, disable_env_checker=True)
load_my_model = lambda: SimpleNamespace(predict_chunk=rail.steps)
"""
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
    (tmp_path / "my_task.py").write_text(task + yours)
    (tmp_path / "my_robot.toml").write_text(rail.INCREMENTS)
    (tmp_path / "program.py").write_text(program)
    sweeps = re.findall(r"^\|.*\| `(--r.*)` \|$", page("evaluation.md"), re.MULTILINE)
    assert len(sweeps) == 6
    printed = shell(
        blocks("evaluation.md")[1], extra=" ".join(["--episodes 1 --rates 2,3", *sweeps])
    )
    assert "random-factor: preserves success" in printed
    assert "guarded" in shell(f"{sys.executable} program.py")


def test_tuning(shell):
    pytest.importorskip("mujoco")
    printed = shell(*blocks("tuning.md"), extra="--episodes 10 --processes 1")
    assert "guarded: preserves success" in printed
    assert load_profile("fast.toml").width == 7


def test_a_sidecar_starts_for_each_policy_server(sidecar, stack):
    pytest.importorskip("zenoh")
    absent = stack.enter_context(socket.socket())  # It holds a port, and takes no connection.
    absent.bind(("127.0.0.1", 0))
    text = re.sub(
        r"gpu-host:\d+", f"127.0.0.1:{absent.getsockname()[1]}", page("policy-servers.md")
    )
    lines = re.findall("^freespeed serve .*", text, re.MULTILINE)
    assert len(lines) == 6
    for line in lines:
        _, profile, *rest, _, url = arguments(line)
        horizon = int(rest[1]) if rest else None
        with OperatorClient(sidecar(profile, horizon, policy=url).address) as operator:
            assert operator.status().state == "no_driver"


def test_a_policy_of_your_own_drives_an_environment(serve, tmp_path, monkeypatch, capsys):
    spaces = pytest.importorskip("gymnasium").spaces
    _, driving, policy = blocks("policy-servers.md", "python")
    (tmp_path / "still.py").write_text(policy)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    address = serve(*arguments(blocks("policy-servers.md")[-1])).address
    keys = ("x", "y", "z", "roll", "pitch", "yaw", "gripper")
    env = Parts(**dict.fromkeys(keys, spaces.Box(-1, 1, (1,))))
    exec(driving.replace("127.0.0.1:50051", address), {"env": env})
    assert capsys.readouterr().out.count("'x': [0.0]") == 10


def test_the_loop_for_a_lerobot_robot(sidecar, stack, monkeypatch):
    class Connected(Robot):
        def __enter__(self):
            return self

        def __exit__(self, *exception):
            pass

    robot, policy = Connected(), Policy(np.tile(GOAL, (5, 1)))
    address = sidecar("so101", policy=stack.enter_context(OpenpiServer(policy)).url).address
    briefly = functools.partial(robots.drive_robot, until=lambda _: len(policy.seen) > 2)
    monkeypatch.setattr(robots, "drive_robot", briefly)
    example = blocks("policy-servers.md", "python")[0]
    exec(example.replace("127.0.0.1:50051", address), {"robot": robot})
    assert list(robot.sent[-1].values()) == GOAL
