"""The real `lerobot-eval` and `lerobot-rollout`, with the flags of docs/lerobot.md."""

import re
import shlex
import signal

import numpy as np
import pytest

from freespeed_client import OperatorClient
from tests.adapters.servers import free_port
from tests.lerobot_plugin.common import Command
from tests.support import ROOT, eventually, run, scrape

# isort: split
from tests.lerobot_plugin import checkpoints
from tests.lerobot_plugin.props.flow import STEP

pytestmark = pytest.mark.timeout(900)

NO_PORTS = ("--policy.listen=null",)
EVAL = (
    "--env.episode_length=40",
    "--eval.n_episodes=4",
    "--eval.batch_size=2",
    "--eval.use_async_envs=false",
)
ROLLOUT = ("--robot.calibration_dir=.", "--return_to_initial_position=false", "--play_sounds=false")


def recipe(name, checkpoint):
    """The command in the manual, and the same without the dial."""
    page = (ROOT / "docs/lerobot.md").read_text().replace("\\\n", "")
    line = re.search(f"^{name} .*", page, re.MULTILINE)[0].replace("CHECKPOINT", str(checkpoint))
    ours = shlex.split(line)
    alone = [flag for flag in ours if not flag.startswith("--policy.")]
    return ours, [*alone, f"--policy.path={checkpoint}"]


@pytest.fixture
def start(stack, tmp_path):
    folders = (tmp_path / f"run-{number}" for number in range(9))
    return lambda *command: stack.enter_context(Command(next(folders), *command))


@pytest.fixture(scope="module")
def pusht(tmp_path_factory):
    return checkpoints.pusht_act(tmp_path_factory.mktemp("pusht"))


def test_eval_at_1x_acts_as_the_policy_alone_and_at_2x_goes_further(start, pusht):
    ours, alone = recipe("lerobot-eval", pusht)
    theirs = start(*alone, *EVAL).finish()
    assert len(theirs) == 160
    assert start(*ours, *EVAL, *NO_PORTS, "--policy.rate=1").finish() == theirs
    faster = start(*ours, *EVAL, *NO_PORTS)

    def travel(log):
        paths = np.reshape(log, (2, 40, 2, 2))
        return np.linalg.norm(np.diff(paths, axis=1), axis=3).sum(1)

    assert (travel(faster.finish()) > 1.1 * travel(theirs)).all()
    assert "profile=pusht" in faster.output


def test_eval_waits_out_a_pause(start, pusht):
    address, (ours, _) = f"127.0.0.1:{free_port()}", recipe("lerobot-eval", pusht)
    ports = (f"--policy.listen={address}", "--policy.metrics=null")
    command = start(*ours, *EVAL, *ports, "--policy.rate=0")
    eventually(lambda: command.log or "Running rollout" in command.output, 300)
    assert run("status", "--address", address).returncode == 0
    assert command.log == []
    assert run("resume", "--address", address).returncode == 0
    assert len(command.finish()) == 160


def test_rollout_at_1x_acts_as_the_policy_alone(start, tmp_path):
    ours, alone = recipe("lerobot-rollout", checkpoints.so101_act(tmp_path / "act"))
    logs = []
    for flags in (alone, [*ours, *NO_PORTS, "--policy.profile=so101"]):
        command = start(*flags, *ROLLOUT)
        eventually(lambda command=command: len(command.log) > 50, 300)
        command.process.send_signal(signal.SIGINT)
        logs.append(command.finish()[:50])
    assert logs[0] == logs[1]
    assert len({tuple(action) for action in logs[0]}) == 50


def test_an_operator_steers_a_rollout_that_overlaps(start, stack, tmp_path):
    address, metrics = (f"127.0.0.1:{free_port()}" for _ in range(2))
    ours, _ = recipe("lerobot-rollout", checkpoints.so101_flow(tmp_path / "flow", seconds=0.1))
    ports = (f"--policy.listen={address}", f"--policy.metrics={metrics}")
    command = start(*ours, *ROLLOUT, *ports, "--policy.overlap=true", "--policy.rate=0.5")
    eventually(lambda: command.log, 300)
    operator = stack.enter_context(OperatorClient(address))

    def steps():
        return np.diff(np.array(command.log)[-16:, 0])

    eventually(lambda: len(command.log) > 16 and np.allclose(steps(), STEP / 2, rtol=0.5))
    assert operator.status().profile == "so101"
    assert run("rate", "2x", "--address", address).returncode == 0
    eventually(lambda: np.median(steps()) > 1.2 * STEP)
    assert run("pause", "--address", address).returncode == 0
    eventually(lambda: not steps().any())
    assert run("resume", "--address", address).returncode == 0
    eventually(lambda: steps().all())
    assert scrape(metrics)["freespeed_commands_total"] > 50
    watching = operator.watch()  # As a console does; it must not keep the process from ending.
    next(watching)
    command.process.send_signal(signal.SIGINT)
    assert np.abs(np.diff(command.finish(), axis=0)).max() <= 4 * STEP


def test_rollout_refuses_its_own_real_time_chunking_before_it_moves(start, tmp_path):
    ours, _ = recipe("lerobot-rollout", checkpoints.so101_flow(tmp_path / "flow"))
    command = start(*ours, *ROLLOUT, *NO_PORTS, "--inference.type=rtc")
    assert command.process.wait(300) == 1
    assert "--policy.overlap=true" in command.output.splitlines()[-1]
    assert "Connecting robot" not in command.output
