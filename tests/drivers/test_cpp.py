"""The C++ driver of examples/cpp, under the check and with a real sidecar."""

import contextlib
import os
import re
import shlex
import signal
import subprocess
import time
from typing import NamedTuple

import numpy as np
import pytest
import trustme

from freespeed.driver_check.stand_in import StandIn
from freespeed.service.config import ANY_PORT
from freespeed_client import ClientError, OperatorClient, PolicyClient
from freespeed_client.v1 import speed_control_pb2 as pb
from tests.arms import Onward
from tests.drivers.checking import not_kept, side_by_side, waiting_check
from tests.drivers.robots import BASE, CRUISE, INCREMENTS, MIXED, TARGETS, assert_brakes
from tests.faults.relay import Relay
from tests.service.common import reserved_port, straight
from tests.support import ROOT, error_of, eventually, in_background

PROGRAM = ROOT / "build/cpp/simulated_robot"
STILL = [0, 0, 0, 0, 0, 0, 1]

pytestmark = pytest.mark.skipif(not PROGRAM.exists(), reason="scripts/build-cpp has not been run")


class Tick(NamedTuple):
    sequence: int
    episode: int
    hold: str
    action: list[float]


class Example:
    """The program, and the ticks that it has printed."""

    def __init__(self, stack, address, *options, token=""):
        self.process = subprocess.Popen(
            [PROGRAM, "--address", address, *map(str, options)],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            env={**os.environ, "FREESPEED_TOKEN": token},
        )
        stack.callback(self.process.wait)
        stack.callback(self.process.kill)
        self.ticks = []
        self._reader = in_background(self._read)

    def next(self, wanted):
        """The first tick from now on that is `wanted`."""
        first = len(self.ticks)
        return eventually(lambda: next(filter(wanted, self.ticks[first:]), None))

    def end(self):
        """Its exit code and its errors."""
        code = self.process.wait(30)
        self._reader.join()
        return code, self.process.stderr.read()

    def _read(self):
        for line in self.process.stdout:
            sequence, episode, hold, *action = line.strip().split(",")
            self.ticks.append(Tick(int(sequence), int(episode), hold, [*map(float, action)]))


def moves(tick):
    return not tick.hold


def answer(stack, address, predict=lambda _: straight(50, gripper=1)):
    policy = stack.enter_context(PolicyClient(address, timeout=30))

    def serve():
        with contextlib.suppress(ClientError):
            policy.serve(predict)

    in_background(serve)


@pytest.fixture
def scripted(stack):
    """The program, and a stream on which the test itself sends each command."""

    def start(profile, *options):
        stand_in = StandIn(profile, None, 30)
        stand_in.braking = [pb.BrakingLimit(columns=[0], deceleration=0.1)] * (profile is MIXED)
        example = Example(stack, str(stack.enter_context(stand_in.serving(ANY_PORT))), *options)
        stand_in.await_driver()
        return example, stand_in.stream()

    return start


def test_it_passes_the_check(stack):
    def example(*options):
        return lambda address, stop: Example(stack, address, *options)

    page = (ROOT / "docs/drivers.md").read_text(encoding="utf-8")
    check = shlex.split(re.search("^freespeed check-driver (.*?)(#|$)", page, re.MULTILINE)[1])
    driver = shlex.split(re.search("^build/cpp/simulated_robot (.*50061.*?)#", page, re.M)[1])
    process, address = waiting_check(stack, *check, "--listen", "127.0.0.1:0", answer="y\n")
    Example(stack, address, *[word.replace("127.0.0.1:50061", address) for word in driver])
    mixed, own_clock = side_by_side(
        (MIXED, example()), (INCREMENTS, example("--clock", "driver", "--hz", 50))
    )
    assert not_kept(mixed) == {}
    assert not_kept(own_clock) == {"acknowledgements": "not visible"}
    printed = process.stdout.read()
    assert (process.stderr.read(), process.wait()) == ("10 kept, 0 broken, 0 not visible\n", 0)
    assert printed.strip() in page


@pytest.mark.parametrize("clock", ["sidecar", "driver"])
def test_a_policy_steers_it_from_its_observation(stack, sidecar, clock):
    address = sidecar("ur5").address
    answer(stack, address, Onward(0.02))
    example = Example(stack, address, "--clock", clock, "--hz", 50)
    example.next(lambda tick: tick.action and tick.action[0] > 0.6)  # Past one chunk's reach.
    example.process.terminate()
    assert example.end() == (0, "")
    assert example.ticks[-1].hold == "shutdown"


def test_it_holds_through_a_stalled_link_and_a_cut_one(stack, sidecar):
    address = sidecar().address
    relay = stack.enter_context(Relay(address))
    answer(stack, address)
    example = Example(stack, relay.address, "--hz", 100)
    for fault in (relay.down.clear, relay.cut):
        example.next(moves)
        fault()
        for _ in range(10):
            assert example.next(lambda tick: tick.hold == "disconnected").action == STILL
        relay.mend()
    example.next(moves)
    assert "expired" in {tick.hold for tick in example.ticks}
    first = next(i for i, tick in enumerate(example.ticks) if moves(tick))
    assert all(tick.action == STILL for tick in example.ticks[first:] if tick.hold)


def test_a_pause_outlasts_the_sidecar_and_another_profile_ends_it(stack, serve):
    first = serve("--profile", "libero", "--state-dir", "off")
    example = Example(stack, first.address)
    example.next(bool)
    with OperatorClient(first.address, timeout=30) as operator:
        operator.pause()
    example.next(lambda tick: tick.hold == "paused")
    first.__exit__()
    example.next(lambda tick: tick.hold == "disconnected")
    with serve("--profile", "libero", "--state-dir", "off", listen=first.address):
        before = len(example.ticks)
        assert (
            example.next(lambda tick: tick.hold not in ("disconnected", "expired")).hold == "paused"
        )
        assert len(example.ticks) - before < 60  # Left to itself, gRPC reconnects after 140.
    serve("--profile", "ur5", listen=first.address)
    assert example.end() == (1, "error: the sidecar came back with another profile: ur5\n")


def test_after_its_own_reset_it_drops_what_was_on_the_way(scripted):
    example, stream = scripted(INCREMENTS, "--hz", 1, "--episode-ticks", 1)
    stream.await_acknowledgements()
    stream.send(pb.Command(episode=1, action=[0.1, 0, 0, 0, 0, 0, 1]))
    stream.send(pb.Command(episode=1, action=[0.2, 0, 0, 0, 0, 0, -1]))
    stream.send(pb.Command(episode=2, action=[0, 0, 0, 0, 0, 0, -1], hold=True, hold_reason="x"))
    eventually(lambda: len(example.ticks) > 2)
    # Nor does the gripper value of the dropped command come back in the sidecar's hold.
    assert [tick.action for tick in example.ticks[:3]] == [[0.1, *STILL[1:]], STILL, STILL]


@pytest.mark.parametrize("profile", [TARGETS, MIXED])
def test_after_a_freeze_its_hold_does_not_pull_the_arm_to_an_old_target(scripted, profile):
    example, stream = scripted(profile, "--hz", 2, "--clock", "driver")
    stream.await_acknowledgements()
    stream.send(pb.Command(episode=1, action=[1.0] * profile.width))
    eventually(lambda: example.ticks)
    example.process.send_signal(signal.SIGSTOP)
    time.sleep(stream.terms.expiry + 0.1)
    stream.end(cut=True)
    example.process.send_signal(signal.SIGCONT)
    hold = eventually(lambda: example.ticks[1:])[0]
    measured = pytest.approx(1 / 1.2, abs=1e-4)
    assert hold.action == ([0, measured, 1] if profile is MIXED else [])


def test_a_command_that_expires_while_it_is_frozen_is_not_executed(scripted):
    example, stream = scripted(INCREMENTS, "--hz", 1.5)
    stream.await_acknowledgements()
    for _ in range(2):
        stream.send(pb.Command(episode=1, action=[0.1, *STILL[1:]]))
    eventually(lambda: example.ticks)
    time.sleep(0.05)  # It has read the second, and waits for its tick.
    example.process.send_signal(signal.SIGSTOP)
    time.sleep(stream.terms.expiry + 0.1)
    example.process.send_signal(signal.SIGCONT)
    assert eventually(lambda: example.ticks[1:])[0][2:] == ("expired", STILL)


def test_commands_that_piled_up_do_not_come_in_a_burst(scripted):
    example, stream = scripted(INCREMENTS, "--hz", 2)
    stream.await_acknowledgements()
    began = time.monotonic()
    for _ in range(3):
        stream.send(pb.Command(episode=1, action=np.zeros(7)))
    eventually(lambda: len(example.ticks) > 2)
    assert time.monotonic() - began > 2 * 0.7 / 2


@pytest.mark.parametrize("fault", ["cut", "shutdown"])
def test_its_own_hold_brakes_a_base_at_its_limit(stack, sidecar, fault):
    address = sidecar(BASE).address
    relay = stack.enter_context(Relay(address))
    answer(stack, address, lambda _: CRUISE)
    example = Example(stack, relay.address, "--hz", 10)
    example.next(lambda tick: tick.action[:1] == [0.42])
    if fault == "cut":
        relay.cut()
        relay.mend()
    else:
        example.process.terminate()
    last = eventually(lambda: [t for t in example.ticks if t.hold and t.action[:1] == [0]])[0]
    ticks = example.ticks[: example.ticks.index(last) + 1]
    assert_brakes([tick.action for tick in ticks if tick.action], hz=10, printed=1e-4)


def test_the_loop_in_the_docs_compiles():
    page = (ROOT / "docs/drivers.md").read_text(encoding="utf-8")
    robot = """#include <vector>
    struct Robot {
      bool running(); void wait_for_tick(); std::vector<double> state();
      template <class Row> void send(const Row&);
    };
    """
    source = robot + re.search("```cpp\n(.*?)```", page, re.DOTALL)[1]
    folders = ("-I", ROOT / "examples/cpp", "-I", PROGRAM.parent)
    compiler = ["c++", "-std=c++17", "-fsyntax-only", *folders, "-x", "c++", "-"]
    assert subprocess.run(compiler, input=source, text=True).returncode == 0


def test_tls_and_tokens(stack, serve, tmp_path):
    authority, token = trustme.CA(), "0123456789abcdef"
    authority.cert_pem.write_to_path(ca := tmp_path / "ca.pem")
    pair = authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem
    pair.write_to_path(pem := tmp_path / "server.pem")
    tls = ("--tls-cert", pem, "--tls-key", pem)
    address = serve("--profile", "libero", *tls, env={"FREESPEED_DRIVER_TOKEN": token}).address
    code, said = Example(stack, address, "--ca", ca, token=token[::-1]).end()
    assert code == 1
    assert re.match("error: the sidecar refused: .*token", said)
    example = Example(stack, address, "--ca", ca, "--episode-ticks", 2, token=token)
    example.next(lambda tick: tick.episode > 1)


def test_errors_name_their_cause(stack, sidecar, tmp_path):
    def failure(address, *options):
        command = [PROGRAM, "--address", address, *options]
        return error_of(subprocess.run(command, capture_output=True, text=True, timeout=30))

    address = sidecar().address
    assert "outside 0.5 to 5000" in failure(address, "--hz", "9000")
    assert "--hz must be a number above 0, not '3x'" in failure(address, "--hz", "3x")
    assert "cannot read" in failure(address, "--ca", tmp_path / "none.pem")
    with reserved_port() as nobody:
        assert f"no session with a sidecar at {nobody}: " in failure(nobody)
