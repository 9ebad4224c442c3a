"""An engine with a perfect robot and a policy around it, on a fake clock."""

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


def column(*columns):
    return np.column_stack(columns).astype(float)


class Bench:
    def __init__(self, profile, rate=1, rule="guarded", hz=None, state=None, **terms):
        profile = load_profile(profile)
        self.engine, self.now, self.state = Engine(profile, rule, rate), 0.0, state
        self.driver = Driver(hz or profile.hz, **terms)
        self.engine.handle(0, events.ConnectDriver(self.driver))
        self.requests, self.mail, self.policy, self.refusals = [], [], None, []

    def serve(self, policy=None, latency=0.0):
        """Answer each request with `policy(request)` after `latency`, or leave it to `reply`."""
        self.policy, self.latency = policy, latency
        self.engine.handle(self.now, events.ConnectPolicy())

    def submit(self, rows, **about):
        return self.engine.handle(self.now, events.Submit(rows, **about))

    def reply(self, rows, request=None):
        return self.submit(rows, request=(request or self.requests[-1]).id)

    def set_rate(self, rate):
        self.engine.handle(self.now, events.SetRate(rate))

    @property
    def status(self):
        return self.engine.status(self.now)

    def tick(self):
        self.now += 1 / self.driver.hz
        self._deliver()
        self.engine.handle(self.now, events.Report(None, self.state, True))
        if request := self.engine.handle(self.now, events.Ask()):
            self.requests.append(request)
            if self.policy:
                self.mail.append((self.now + self.latency, request, self.policy(request)))
                self._deliver()
        command = self.engine.handle(self.now, events.Tick())
        if command and command.action and self.state is not None:
            self.state = command.action
        return command

    def ticks(self, count):
        return [self.tick() for _ in range(count)]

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
                self.engine.handle(due, events.Submit(rows, request=request.id))
            except RefusalError as refusal:
                self.refusals.append(refusal.reason)
