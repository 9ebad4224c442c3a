"""Scripted sessions on a fake clock, for the recorder's tests.

`python -m tests.recording.sessions FILE.mcap` records the one that is kept as a fixture.
"""

import contextlib
import random
import sys
from pathlib import Path

import numpy as np

from freespeed.engine import events
from freespeed.engine.driver import Driver
from freespeed.engine.limits import Limit
from freespeed.motion.profile_files import load_profile
from freespeed.motion.refusal import RefusalError
from freespeed.recording.reader import read_runs
from freespeed.recording.recorder import recorded_engine
from freespeed.service.config import Config
from freespeed.service.tick_schedule import TickSchedule


def recorded(path, profile="libero", **options):
    config = Config(load_profile(profile), **options)
    given = (config.profile, config.rule, config.rate, config.settings)
    return recorded_engine(*given, TickSchedule(), path, config.record_max_mb, config.record_keep)


def files_of(folder):
    return sorted(folder.glob("*.mcap"), key=lambda path: (len(path.name), path.name))


def entries_of(*paths):
    return [entry for run in read_runs(paths) for _, entry in run.entries()]


def commands_of(*paths):
    return [e.tick.command for e in entries_of(*paths) if e.tick.HasField("command")]


def arc(first, count=10):
    """Rows of the libero profile along a gentle curve."""
    angles = 0.02 * np.arange(first, first + count)
    rows = np.zeros((count, 7))
    rows[:, 0], rows[:, 1], rows[:, 6] = 0.2 * np.cos(angles), 0.2 * np.sin(angles), -1
    return rows


def play_arc(engine, chunks, start=100.0):
    """One episode of chunks submitted in step. Returns the commands."""
    now, commands = start, []
    engine.handle(now, events.ConnectDriver(Driver(20)))
    for index in range(chunks):
        engine.handle(now, events.Submit(arc(10 * index)))
        while not engine.wants_chunk:
            now += 0.05
            engine.handle(now, events.Report(None, None, False))
            commands.append(engine.handle(now, events.Tick()))
    engine.handle(now, events.DisconnectDriver())
    return commands


def answer_requests(engine, plan, ticks, latency=0.12):
    """A robot that follows its commands, and a slow policy `plan(position)`. Returns them."""
    hz = engine.space.profile.hz
    engine.handle(0.0, events.ConnectDriver(Driver(hz)))
    engine.handle(0.0, events.ConnectPolicy())
    state, reply, commands = plan(-1)[0], None, []
    for now in np.arange(ticks) / hz:
        engine.handle(now, events.Report(None, state, True))
        if request := engine.handle(now, events.Ask()):
            reply = (now + latency, request)
        if reply and now >= reply[0]:
            engine.handle(now, events.Submit(plan(reply[1].source_position), reply[1].id))
            reply = None
        commands.append(engine.handle(now, events.Tick()))
        state = commands[-1].action or state
    engine.handle(ticks / hz, events.DisconnectDriver())
    return commands


def mayhem(engine, seed, ticks):
    """Everything that can happen to an engine, at random. Returns the commands."""
    dice, space = random.Random(seed), engine.space
    hz, horizon = space.profile.hz, space.profile.horizon
    state = np.clip(space.neutral, space.low + 200, space.high)
    now, reply, commands = 1000.0, None, []
    moving = space.scalable + space.absolute_mask
    unit = moving / space.top_step.sizes(moving[None])[0]

    def chunk():
        steps = np.outer(np.ones(2 * horizon), unit * dice.uniform(-0.3, 0.3))
        rows = space.neutral + steps
        if space.targets:
            rows = steps.cumsum(0) + (0 if space.has_offsets else state)
        rows[:, list(space.grippers)] = dice.choice((0.0, 0.0, 1.0))
        mistakes = [rows[:, 1:], rows * np.nan, rows + 500 * unit, [[1], [2, 3]], "text"]
        return dice.choice(mistakes) if dice.random() < 0.04 else rows

    def driver():
        paced = dice.random() < 0.5
        terms = Driver(dice.choice((hz, 100)), paced, not paced and dice.random() < 0.3)
        engine.handle(now, events.ConnectDriver(terms, dice.choice(((), (), (0.5, 0.5)))))

    def answer():
        nonlocal reply
        if reply and now >= reply[0]:
            request, reply = reply[1], None
            engine.handle(now, events.Submit(chunk(), request.id))

    def report():
        nonlocal reply
        ack = max(0, engine.sequence - dice.choice((0, 0, 1, 4)))
        seen = state if dice.random() < 0.995 else [np.nan]
        try:
            engine.handle(
                now, events.Report(ack if engine.driver.paced else None, seen, dice.random() < 0.6)
            )
        finally:
            if request := engine.handle(now, events.Ask()):
                reply = (now + dice.uniform(0.01, 0.15), request)

    def submit():
        about = {"episode": engine.episode, "epoch": engine.epoch - (dice.random() < 0.1)}
        engine.handle(now, events.Submit(chunk(), age=dice.choice((0.0, 0.05)), **about))

    def limit():
        rate, lease = dice.choice((0, 0.05, 0.5, 1.5, 4, 9)), dice.choice((None, 0.1, 2))
        fallback = dice.choice((0, 0.3)) if lease else 0
        engine.handle(now, events.SetLimit(dice.choice("ab"), rate, lease, fallback))

    engine.handle(now, events.Recall(4, 4, (Limit("b", 0.7, 1.0, 0.7, lapsed=True),)))
    happenings = [
        (
            0.02,
            lambda: engine.handle(now, events.SetRate(dice.choice((0, 0.3, 1, 2, 2, 4, 9, None)))),
        ),
        (0.03, lambda: engine.handle(now, events.Resume())),
        (0.02, limit),
        (0.03, lambda: engine.handle(now, events.ClearLimit(dice.choice("ab")))),
        (0.02, lambda: engine.handle(now, events.Reset())),
        (0.003, lambda: engine.handle(now, events.DisconnectDriver())),
        (0.1, driver),
        (0.003, lambda: engine.handle(now, events.DisconnectPolicy())),
        (0.03, lambda: engine.handle(now, events.ConnectPolicy(dice.random() < 0.5))),
        (0.01, submit),
        (0.2, lambda: engine.handle(now, events.Watch())),
        (0.95, lambda: engine.driver and report()),
        (1.0, answer),
    ]
    for _ in range(ticks):
        now += dice.choice((0.3, 3, 6)) if dice.random() < 0.004 else 0.0
        now += dice.uniform(0.9, 1.1) / (engine.driver.hz if engine.driver else hz)
        for chance, event in happenings:
            if dice.random() < chance:
                with contextlib.suppress(RefusalError):
                    event()
        if command := engine.handle(now, events.Tick()):
            commands.append(command)
            state = np.array(command.action) if space.targets and command.action else state
    engine.handle(now, events.ShutDown())
    return commands


def every_kind_of_entry(engine):
    """The fixture's session: short, and so plain that its commands can be worked out by hand."""
    rows = np.tile([0.25, 0, 0, 0, 0, 0, -1], (10, 1))
    engine.handle(1.0, events.ConnectDriver(Driver(20), (2.0, 2.0)))
    engine.handle(1.0, events.Reset())
    engine.handle(0.0, events.ConnectPolicy())
    engine.handle(1.0, events.Report(None, None, True))
    engine.handle(1.0, events.Submit(rows, engine.handle(1.0, events.Ask()).id))
    engine.handle(0.0, events.DisconnectPolicy())
    for tick in range(10):
        engine.handle(1.0 + tick / 20, events.Tick())
    engine.handle(1.5, events.SetRate(2.0))
    with contextlib.suppress(RefusalError):
        engine.handle(1.5, events.Submit(rows[:, :6]))
    engine.handle(1.5, events.Submit(rows.ravel(), width=7))
    for tick in range(6):
        engine.handle(1.5 + tick / 20, events.Tick())
    engine.handle(9.0, events.Watch())
    engine.handle(9.0, events.DisconnectDriver())
    engine.handle(9.0, events.ShutDown())


if __name__ == "__main__":
    with recorded(Path(sys.argv[1]), rule="vanilla") as fixture:
        every_kind_of_entry(fixture)
