"""An engine with a robot and a policy around it, on a fake clock."""

import numpy as np

from freespeed.engine import events
from freespeed.engine.driver import Driver
from freespeed.engine.engine import Engine
from freespeed.motion.profile_files import load_profile, validate_profile
from freespeed.motion.refusal import RefusalError


def profile_of(*groups, hz=30, horizon=10):
    """A profile from groups that give a `width` in place of a name and columns."""
    named, column = [], 0
    for group in map(dict, groups):
        columns = list(range(column, column := column + group.pop("width")))
        named.append({"name": f"g{len(named)}", "columns": columns, **group})
    fields = {"version": 1, "name": "test", "hz": hz, "horizon": horizon, "groups": named}
    return validate_profile(fields, "test")


def joint(mode="absolute", top=0.1, **more):
    jump = {"max_jump": {"length": 5 * top}} if mode in ("absolute", "offset") else {}
    return {"kind": "joints", "width": 1, "mode": mode, "top_step": {"length": top}, **jump, **more}


GRIPPER = {"kind": "gripper", "width": 1, "gripper": "binary", "thresholds": [0.5]}
QUICK_GRIPPER = GRIPPER | {"travel_time": 0.25}


def column(*columns):
    return np.column_stack(columns).astype(float)


class Bench:
    """The robot is at `state` and follows exactly, unless it is an `Arm`."""

    def __init__(self, profile, rate=1, rule="guarded", hz=None, state=None, arm=None, **terms):
        profile = load_profile(profile)
        self.engine, self.now = Engine(profile, rule, rate), 0.0
        self.arm, self.state = arm, arm.measure() if arm else state
        self.driver = Driver(hz or profile.hz, **terms)
        self.handle(events.ConnectDriver(self.driver))
        self.requests, self.mail, self.policy, self.refusals = [], [], None, []
        self.skipped = []
        """How many rows of each reply were skipped, beyond those covered while it was awaited."""

    def handle(self, event):
        return self.engine.handle(self.now, event)

    def serve(self, policy=None, latency=0.0, jitter=0.0):
        """Answer each request with `policy(request)` after `latency`, or leave it to `reply`."""
        self.policy, self.latency, self.jitter = policy, latency, jitter
        self._dice = np.random.default_rng(0)
        self.handle(events.ConnectPolicy())

    def submit(self, rows, **about):
        return self.handle(events.Submit(rows, **about))

    def reply(self, rows, request=None):
        return self.submit(rows, request=(request or self.requests[-1]).id)

    def set_rate(self, rate):
        self.handle(events.SetRate(rate))

    def resume(self):
        self.handle(events.Resume())

    def limit(self, *terms, **more):
        self.handle(events.SetLimit(*terms, **more))

    @property
    def status(self):
        return self.engine.status(self.now)

    def tick(self):
        self.now += 1 / self.driver.hz
        self._deliver()
        if self.arm:
            self.arm.run(1 / self.driver.hz)
            self.state = self.arm.measure()
        self.handle(events.Report(None, self.state, True))
        if request := self.handle(events.Ask()):
            self.requests.append(request)
            if self.policy:
                delay = self.latency * (1 - self.jitter * self._dice.random())
                self.mail.append((self.now + delay, request, self.policy(request)))
                self._deliver()
        command = self.handle(events.Tick())
        if command and command.action and self.arm:
            self.arm.take(command.action)
        elif command and command.action and self.state is not None:
            self.state = command.action
        return command

    def ticks(self, count):
        return [self.tick() for _ in range(count)]

    def actions(self, seconds):
        """Those of the next seconds, holds included."""
        commands = self.ticks(round(seconds * self.driver.hz))
        return np.array([command.action for command in commands if command and command.action])

    def drain(self):
        """The actions up to the next hold."""
        actions = []
        while (command := self.tick()) and not command.hold:
            actions.append(command.action)
        return np.array(actions)

    def _deliver(self):
        while self.mail and self.mail[0][0] <= self.now:
            due, request, rows = self.mail.pop(0)
            try:
                chunk = self.engine.handle(due, events.Submit(rows, request.id)).chunk
                self.skipped.append(chunk.skip - self.engine.position + request.source_position)
            except RefusalError as refusal:
                self.refusals.append(refusal.reason)
