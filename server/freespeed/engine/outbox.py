"""The commands that have gone out: their numbers, their acknowledgements and their totals."""

import math
from collections import deque

from freespeed.engine.driver import Driver
from freespeed.engine.marks import Mark
from freespeed.engine.state import Command, Hold
from freespeed.engine.stats import WINDOW_SECONDS, Measured, Meter, Totals
from freespeed.motion.rules.envelope import LimitedBy
from freespeed.motion.space import Row


class Outbox:
    """Keeps account of what the driver has been sent, and what it has executed."""

    def __init__(self, hz: float, totals: Totals, mark: Mark) -> None:
        self._hz, self._totals = hz, totals
        self._meter = Meter(hz)
        self._in_flight: deque[Mark] = deque()
        self.sequence = 0
        """The number of the last command."""
        self.last_move = 0
        """The number of the last command that was no hold."""
        self.executed = mark
        """How far the acknowledged commands had come."""
        self.motion: Command | None = None
        """The last command, if it moved the robot."""
        self.sent_at: float | None = None
        """The time of the last command; None before a driver's first, and in lockstep."""
        self.held_up_at = -math.inf
        """When a tick last had to wait for an acknowledgement."""
        self.policy_wait = 0.0
        """For how many seconds the robot held for want of a chunk, when it last stopped."""
        self._starved = 0

    @property
    def unacknowledged(self) -> int:
        """How many commands are in flight."""
        return len(self._in_flight)

    @property
    def acknowledged(self) -> int:
        """The number of the last command that was executed."""
        return self.sequence - len(self._in_flight)

    @property
    def maybe_executed(self) -> list[Row]:
        """The actions of which any may be the last that the robot got."""
        return [mark.action for mark in (self.executed, *self._in_flight) if mark.action]

    def silence(self, now: float) -> float:
        """Seconds since the last command; 0 before a driver's first, and in lockstep."""
        return 0.0 if self.sent_at is None else now - self.sent_at

    def measure(self, now: float, driver: Driver) -> Measured:
        """The commands of the last second."""
        measured = self._meter.measure(driver.time(now, self.sequence), 1 / driver.hz)
        led = not driver.paced or now - self.held_up_at <= WINDOW_SECONDS
        return measured._replace(driver_led=led)

    def add(self, now: float, driver: Driver, command: Command, worth: float, mark: Mark) -> None:
        """`command` goes out, with that many source steps' worth of motion."""
        totals = self._totals
        totals.commands += 1
        totals.source_steps += command.stride * self._hz / driver.hz
        totals.motion += worth
        if command.limited_by is not LimitedBy.NONE:
            totals.limited[command.limited_by] += 1
        self.sequence = command.sequence
        if command.hold:
            totals.holds[command.hold] += 1
            if command.hold is Hold.STARVED:
                self._starved += 1
                self.policy_wait = (0.0 if self.motion else self.policy_wait) + 1 / driver.hz
            else:
                self.policy_wait = 0.0
            self.motion = None
        else:
            self.motion, self.last_move = command, command.sequence
        self.sent_at = None if driver.lockstep else now
        self._in_flight.append(mark)
        self._meter.note(driver.time(now, self.sequence), totals.motion, self._starved)

    def acknowledge(self, ack: int | None) -> None:
        """The commands up to `ack` (None: all) were executed."""
        left = 0 if ack is None else max(0, self.sequence - ack)
        while len(self._in_flight) > left:
            self.executed = self._in_flight.popleft()

    def new_driver(self, mark: Mark) -> None:
        """Nothing is in flight to it, and its clock may be another."""
        self._in_flight.clear()
        self._meter.clear()
        self.executed = mark

    def new_episode(self, mark: Mark) -> None:
        """What is in flight still awaits its acknowledgement, but counts for no progress."""
        self.executed, self.motion = mark, None
        self.await_acknowledgements(len(self._in_flight))

    def await_acknowledgements(self, count: int) -> None:
        """That many commands are in flight, and none of them moves the robot on."""
        self._in_flight = deque([self.executed] * count)

    def lose_driver(self) -> None:
        """The driver is gone or silent."""
        self.motion = self.sent_at = None
        self._totals.drivers_lost += 1
