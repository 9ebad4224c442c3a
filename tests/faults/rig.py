"""A sidecar, a policy, a driver and an operator, each a process, and what must hold for them."""

import json
import os
import subprocess
import sys
import time
from contextlib import ExitStack

import grpc
import pytest

from freespeed_client.v1 import speed_control_pb2 as pb
from tests.faults import actors
from tests.faults.relay import Relay
from tests.service.common import stub_for
from tests.support import Served, eventually

PROFILES = {"increments": "libero", "targets": "ur5"}
SLOW = 0.5
OWN_HOLDS = ("expired", "disconnected")


def confirm(stub, rate):
    """Set the rate, and repeat it until it is remembered: a loaded machine may be slow."""
    request = pb.SetRateRequest(rate=rate)
    eventually(lambda: stub.SetRate(request, wait_for_ready=True, timeout=30).remembered, 60)


class Rig(ExitStack):
    """The sidecar starts at 1×, so a slow-down that was forgotten would show."""

    def __init__(self, folder, profile, relayed=False, env=None):
        super().__init__()
        self.folder, self.profile, self._env = folder, profile, env or {}
        self._trace = folder / "trace.jsonl"
        self._trace.touch()
        self.processes, self.address, self._relayed = {}, "127.0.0.1:0", relayed

    def __enter__(self):
        with ExitStack() as on_failure:
            on_failure.push(self)
            self.start("sidecar")
            self.relay = self.enter_context(Relay(self.address)) if self._relayed else None
            self.start("driver")
            self.start("policy")
            on_failure.pop_all()
        return self

    def start(self, role):
        if role == "sidecar":
            options = ("--profile", self.profile)
            self.served = Served(self.folder, *options, listen=self.address, env=self._env)
            self.address, process = self.served.address, self.served.process
            self.stub = stub_for(self, self.address)
        else:
            address = self.relay.address if self.relay else self.address
            command = [sys.executable, actors.__file__, role, address, self.profile, self._trace]
            process = subprocess.Popen(command, env={**os.environ, **self._env})
        self.processes[role] = process
        self.callback(process.wait)
        self.callback(process.kill)

    def kill(self, role):
        self.processes[role].kill()
        self.processes[role].wait()

    def status(self):
        try:
            return self.stub.GetStatus(pb.GetStatusRequest(), timeout=30).status
        except grpc.RpcError:  # Our own connection may not have survived a freeze.
            return self.stub.GetStatus(pb.GetStatusRequest(), wait_for_ready=True).status

    def watched(self):
        """Wait until the operator's process has shown a status."""
        shown = self._trace.with_suffix(".watched")
        shown.unlink(missing_ok=True)
        eventually(shown.exists, 60)

    def trace(self):
        return actors.read_trace(self._trace)

    def sees(self, wanted, count=1):
        """Wait for `count` commands in a row, from now on, that are all `wanted`."""
        now, recent = time.monotonic(), []
        with self._trace.open() as file:
            pending, give_up = "", now + 30
            while len(recent) < count:
                assert time.monotonic() < give_up, self.trace()[-3:]
                time.sleep(0.02)
                *lines, pending = (pending + file.read()).split("\n")
                for entry in map(json.loads, lines):
                    if entry["asked"] > now and len(recent) < count:
                        recent = [*recent, entry] if wanted(entry) else []
        return recent

    def moves(self):
        return self.sees(lambda command: not command["hold"], 4)

    def rests(self):
        return self.sees(lambda command: command["hold_reason"] == "paused", 4)

    def holds_by_itself(self):
        return self.sees(lambda command: command["hold_reason"] in OWN_HOLDS)

    def prepare(self, paused):
        """Be in slow motion, or paused after it."""
        confirm(self.stub, SLOW)
        self.stub.SetRate(pb.SetRateRequest(resume=True), timeout=30)
        self.sees(lambda command: 0 < command["stride"] <= SLOW + 1e-9, 4)
        if paused:
            confirm(self.stub, 0)
            self.rests()
        self._paused, self._since = paused, time.monotonic()

    def recovers(self):
        """Work goes on by itself, with the pause or slow-down in force, and no rule was broken."""
        (self.rests if self._paused else self.moves)()
        rate = 0 if self._paused else SLOW
        assert self.status().commanded_rate == rate
        for command in self.trace():
            if command["asked"] > self._since:
                assert command["rate"] == rate
                assert command["stride"] <= rate + 1e-9
        if self._paused:
            assert self.stub.SetRate(pb.SetRateRequest(resume=True), timeout=30).rate == SLOW
            self.moves()
        check(self.trace(), self.profile)


def check(trace, profile):
    """The promises that no fault may break."""
    hz = actors.DRIVER_HZ[profile]
    step = actors.STEP * 20 / hz
    pose, gripper, last_move, fresh_after, was_paused = 0.0, None, None, 0.0, False
    for command in trace:
        action, paused = command["action"], command["hold_reason"] in ("paused", "limit")
        if last_move and (command["first"] or command["hold_reason"] in OWN_HOLDS):
            fresh_after, last_move = max(fresh_after, last_move["asked"]), None
        if paused and not was_paused:
            fresh_after = command["asked"]
        was_paused = paused
        moved, pose = command["pose"] - pose, command["pose"]
        if command["hold"]:
            assert moved == 0, ("a hold moved", command)
            assert action is None or action[6] == gripper, ("a hold changed the gripper", command)
            continue
        gripper = action[6]
        assert gripper >= actors.CLOSED, ("the gripper opened", command)
        observed = (gripper - actors.CLOSED) / actors.GRIPPER_A_SECOND
        assert observed > fresh_after - 1e-4, ("stale", command)
        if profile == "libero":
            assert moved == pytest.approx(step * command["stride"]), ("a jump", command)
        assert -1e-9 <= moved <= 2 * step, ("a jump", command)
        if last_move:
            assert command["sequence"] > last_move["sequence"], ("repeated", command)
            assert command["source_position"] > last_move["source_position"], ("repeated", command)
        last_move = command
    moves = [command for command in trace if not command["hold"]]
    for early, late in zip(moves, moves[4:], strict=False):
        assert late["got"] - early["asked"] >= 4 * 0.7 / hz, ("a burst", late)
