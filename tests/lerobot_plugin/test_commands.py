"""The real `lerobot-eval` and `lerobot-rollout`, with the flags of docs/lerobot.md."""

import json
import re
import shlex
import signal

import numpy as np
import pytest
from msgspec.structs import replace

from freespeed import load_profile
from freespeed.calibration.output import profile_text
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
    command = start(*ours, *ROLLOUT, *ports, "--policy.overlap=true", "--policy.rate=50%")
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
    largest = np.abs(np.diff(command.finish(), axis=0)).max(0)
    assert np.delete(largest, 1).max() <= 4 * STEP
    # The policy reverses this joint at random, and the commands' lead reverses with it.
    assert largest[1] <= load_profile("so101").groups[0].max_step.per_axis + 1e-4


def test_rollout_refuses_its_own_real_time_chunking_before_it_moves(start, tmp_path):
    ours, _ = recipe("lerobot-rollout", checkpoints.so101_flow(tmp_path / "flow"))
    command = start(*ours, *ROLLOUT, *NO_PORTS, "--inference.type=rtc")
    assert command.process.wait(300) == 1
    assert "--policy.overlap=true" in command.output.splitlines()[-1]
    assert "Connecting robot" not in command.output


def test_a_slow_eval_is_warned_and_its_output_has_the_rate_and_the_outcomes(
    start, pusht, tmp_path, monkeypatch
):
    monkeypatch.setenv("PROPS_SUCCEED_AT", "15")
    ours, _ = recipe("lerobot-eval", pusht)
    command = start(*ours, *EVAL, *NO_PORTS, "--policy.rate=50%")
    command.finish()
    before = command.output[: command.output.index("Running rollout")]
    assert "raise --env.episode_length to 600" in before
    (info,) = tmp_path.glob("run-0/outputs/eval/*/*/eval_info.json")
    results = json.loads(info.read_text())
    assert results["freespeed"] == {
        **{"rate": 0.5, "steps_at_rate": {"0.5": 80}, "refused_chunks": {}},
        **{"rule": "guarded", "profile": "pusht"},
    }
    logged = json.loads(run("episodes", info.with_name("episodes.jsonl"), "--json").stdout)
    (row,) = logged["rates"]
    assert results["overall"]["n_success"] == row["successes"] == 1
    assert (row["rate"], row["episodes"], row["seconds"]) == (0.5, 4, 1.5)


@pytest.mark.parametrize(
    ("flag", "words"),
    [
        ("--policy.n_action_steps=5", "write --policy.overrides='[--n_action_steps=5]'"),
        ("--policy.rate=fast", "'fast' is not a rate"),
        ("--policy.profile=../slow.toml", "--fps is 30, but the limits of profile so101 are"),
    ],
)
def test_a_mistake_is_named_with_no_traceback_before_the_robot_moves(start, tmp_path, flag, words):
    (tmp_path / "slow.toml").write_text(profile_text(replace(load_profile("so101"), hz=10), ""))
    ours, _ = recipe("lerobot-rollout", checkpoints.so101_flow(tmp_path / "flow"))
    command = start(*ours, *ROLLOUT, *NO_PORTS, flag)
    assert command.process.wait(300) == 1
    assert words in command.output
    assert "Traceback" not in command.output
    assert "Connecting robot" not in command.output


@pytest.mark.parametrize("ended_by", ["resume", "Ctrl-C"])
def test_a_paused_arm_stays_when_the_duration_runs_out(start, stack, tmp_path, ended_by):
    address = f"127.0.0.1:{free_port()}"
    ours, _ = recipe("lerobot-rollout", checkpoints.so101_flow(tmp_path / "flow"))
    ports = (f"--policy.listen={address}", "--policy.metrics=null")
    command = start(*ours, *ROLLOUT, *ports, "--return_to_initial_position=true", "--duration=4")
    eventually(lambda: len(command.log) > 10, 300)
    operator = stack.enter_context(OperatorClient(address))
    operator.pause()
    eventually(lambda: "the arm stays during the pause" in command.output, 60)
    paused = command.log
    assert paused[-1] == paused[-5]
    assert paused[-1][0] > 7
    if ended_by == "Ctrl-C":
        command.process.send_signal(signal.SIGINT)
        assert command.finish() == paused
        assert "the motors hold" in command.output
        return
    operator.resume()
    eventually(lambda: len(command.log) > len(paused))
    operator.pause()  # On its way home.
    eventually(lambda: command.output.count("the arm stays during the pause") == 2)
    assert command.log[-1][0] > 5.5
    operator.resume()
    assert command.finish()[-1] == pytest.approx([5] * 6)
    assert "the motors go limp" in command.output
