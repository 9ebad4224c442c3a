"""A driver written from docs/drivers.md alone, in which one fault can be planted by name."""

import contextlib
import math
import queue
import secrets
import time
from collections import deque

import grpc

from freespeed_client.v1 import speed_control_pb2 as pb
from freespeed_client.v1.speed_control_pb2_grpc import SpeedControlStub
from tests.support import in_background

_WAITS = {"waits for ever": None, "waits a second": 1, "runs a late command, then leaves": 1}


class Planted:
    def __init__(self, robot, fault="", clock=pb.CLOCK_SIDECAR, hz=60):
        self.robot, self.fault = robot, fault
        self.hello = pb.Hello(
            clock=pb.CLOCK_UNSPECIFIED if fault == "names no clock" else clock,
            hz=hz,
            driver_id="" if fault == "has no id" else secrets.token_hex(4),
        )
        self.action, self.episode, self.session = None, 0, pb.Session()

    def __call__(self, address, stop):
        with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
            while not stop.is_set():
                outbox, inbox = queue.SimpleQueue(), queue.SimpleQueue()
                call = SpeedControlStub(channel).StreamCommands(iter(outbox.get, None))
                in_background(_read, call, inbox)
                end = self._follow(outbox.put, inbox.get)
                self._hold(end)
                call.cancel()
                outbox.put(None)
                if self.fault == f"quits when {end}":
                    return
                if self.fault == "changes its id" and end == "cut":
                    self.hello.driver_id = secrets.token_hex(4)
                time.sleep(0.05)

    def _follow(self, say, hear):
        """One stream. Returns why it ended."""
        fault = self.fault
        if fault != "says no hello":
            say(pb.StreamCommandsRequest(hello=self.hello))
        if (response := hear()) is None:
            return "refused"
        if response.session.instance != self.session.instance and fault != "keeps its episode":
            self.episode = 0
        session = self.session = response.session
        self._remember(session)
        paced = self.hello.clock == pb.CLOCK_SIDECAR
        window = session.window if paced and fault != "times each read alone" else 1
        ack, acknowledged_at = session.sequence, deque(maxlen=window)
        while True:
            acknowledged_at.append(time.monotonic())
            say(self._report(ack))
            expires = acknowledged_at[0] + session.valid_for + (window - 1) / session.hz
            try:
                response = hear(timeout=_WAITS.get(fault, max(0, expires - time.monotonic())))
            except queue.Empty:
                return "expired"
            if response is None:
                return "cut"
            command = response.command
            if fault == "runs a late command, then leaves":
                self._execute(command)
            if time.monotonic() > expires and fault not in ("waits for ever", "waits a second"):
                return "expired"
            if not command.action and fault == "quits when empty":
                return "empty"
            if fault != "runs a late command, then leaves":
                self._execute(command)
            if fault != "remembers the session's rate":
                self._remember(command)
            if command.episode >= self.episode or fault != "acknowledges no dropped command":
                ack = command.sequence
            if not paced:
                time.sleep(1 / session.hz)

    def _execute(self, command):
        if command.episode < self.episode and self.fault != "runs an old episode":
            return
        self.episode = max(self.episode, command.episode)
        if command.action and not (command.hold and self.fault == "skips holds"):
            self.action = list(command.action)
            self.robot.send(self.action)
        elif not command.action and self.fault == "sends zeros for no action":
            self.robot.send([0.0] * self.session.width)
        elif not command.action and self.action and self.fault == "repeats for no action":
            self.robot.send(self.action)

    def _hold(self, end):
        if self.action and self.fault == "holds with zeros":
            self.robot.send([0.0] * self.session.width)
        elif self.action and end != "refused" and self.fault != f"runs on when {end}":
            while (ticks := self._ticks_to_rest()) > 1 and self.fault != "stops at once":
                braked = {c for limit in self.session.braking for c in limit.columns}
                self.action = [
                    v * (1 - 1 / ticks) if c in braked else self.session.still.get(c, v)
                    for c, v in enumerate(self.action)
                ]
                self.robot.send(self.action)
                time.sleep((3 if self.fault == "brakes too gently" else 1) / self.session.hz)
                if self.fault == "comes back while it brakes":
                    return
            self.action = [self.session.still.get(c, v) for c, v in enumerate(self.action)]
            self.robot.send(self.action)

    def _ticks_to_rest(self):
        seconds = (
            math.hypot(*(self.action[c] for c in limit.columns)) / limit.deceleration
            for limit in self.session.braking
        )
        return max(seconds, default=0) * self.session.hz

    def _remember(self, heard):
        if self.fault != "has no memory" and (heard.rate or self.fault != "forgets a pause"):
            memory = self.hello.memory
            memory.instance = self.session.instance
            memory.rate, memory.resume_rate = heard.rate, heard.resume_rate

    def _report(self, ack):
        acks = {
            "counts by itself": ack - self.session.sequence,
            "acknowledges ahead": ack + 1,
            "acknowledges one behind": ack - 1,
        }
        state = self.robot.state()
        states = {"sends no state": [], "sends a short state": state[1:]}
        report = pb.StreamCommandsRequest(
            ack=acks.get(self.fault, ack), state=states.get(self.fault, state)
        )
        if self.fault == "sends a torn image":
            image = pb.Tensor(dtype="|u1", shape=[2, 2], data=b"abc")
            report.observation.values["image"].tensor.CopyFrom(image)
        return report


def _read(call, inbox):
    with contextlib.suppress(grpc.RpcError):
        for response in call:
            inbox.put(response)
    inbox.put(None)
