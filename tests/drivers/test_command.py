"""`freespeed check-driver`, as a user runs it."""

import json
import signal
import threading

import pytest

from tests.drivers.checking import waiting_check
from tests.drivers.planted import Planted
from tests.drivers.robots import TARGETS, Robot
from tests.service.common import reserved_port
from tests.support import error_of, in_background, run

ANYWHERE = ("--profile", "ur5", "--listen", "127.0.0.1:0")


def drive(stack, address, fault=""):
    robot, stop = Robot(TARGETS), threading.Event()
    stack.callback(stop.set)
    in_background(Planted(robot, fault), address, stop)
    return robot


@pytest.mark.parametrize("answer", ["", "\n", "n\n"])
def test_without_a_yes_it_does_not_even_listen(answer):
    result = run("check-driver", *ANYWHERE, input=answer, timeout=30)
    assert result.returncode == 1
    assert "Is its robot simulated? [y/N]" in result.stderr
    assert "error: nothing was sent" in result.stderr
    assert "waiting for a driver" not in result.stderr


def test_after_a_yes_it_moves_the_robot_and_leaves_it_holding(stack):
    process, address = waiting_check(stack, *ANYWHERE, "--only", "restart", answer="y\n")
    robot = drive(stack, address)
    assert process.stdout.read().split()[:2] == ["restart", "kept"]
    assert (process.stderr.read(), process.wait()) == ("1 kept, 0 broken, 0 not visible\n", 0)
    assert max(action[0] for action in robot.actions) == pytest.approx(0.1)
    assert robot.actions[-1] == robot.actions[-2]


def test_a_broken_rule_is_exit_code_1(stack):
    options = ("--yes", "--json", "--only", "memory", "--only", "hello")
    process, address = waiting_check(stack, *ANYWHERE, *options)
    drive(stack, address, "has no memory")
    found = [json.loads(line) for line in process.stdout]
    assert [(x["rule"], x["verdict"]) for x in found] == [("hello", "kept"), ("memory", "broken")]
    assert process.wait() == 1


def test_ctrl_c_ends_the_wait(stack):
    process, _ = waiting_check(stack, *ANYWHERE, "--yes")
    process.send_signal(signal.SIGINT)
    assert "Traceback" not in process.stderr.read()
    assert process.wait() != 0


@pytest.mark.parametrize(
    ("option", "value", "words"),
    [
        ("--only", "speed", "there is no rule 'speed'; use: hello, "),
        ("--hz", "-3", "outside 0.5 to 5000"),
        ("--timeout", "nan", "--timeout must be above 0"),
        ("--listen", "50061", "is not HOST:PORT"),
        ("--listen", "0.0.0.0:0", "is not loopback"),
    ],
)
def test_bad_options(option, value, words):
    assert words in error_of(run("check-driver", *ANYWHERE, "--yes", option, value, timeout=30))


def test_a_port_in_use():
    with reserved_port(listening=True) as address:
        result = run("check-driver", "--profile", "ur5", "--listen", address, "--yes", timeout=30)
    assert "the port is in use" in error_of(result)
