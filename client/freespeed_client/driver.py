"""The driver's side: one command a tick, or a hold."""

import logging
import math
import secrets
import threading
import time
from collections.abc import Callable, Iterator
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from freespeed_client.arrays import Observation, to_rows, write_observation
from freespeed_client.command import Command
from freespeed_client.connection import DEFAULT_ADDRESS, Client, Tls, this_thread
from freespeed_client.errors import ClientError, DeadlineError, RefusedError, is_lasting
from freespeed_client.link import Link, LinkEndedError, Terms
from freespeed_client.v1 import speed_control_pb2 as pb

_log = logging.getLogger("freespeed_client")
_CLOCKS = {"sidecar": pb.CLOCK_SIDECAR, "driver": pb.CLOCK_DRIVER}
_RETRY_SECONDS = 0.05
# Commands that piled up are handed over no closer together than this share of a tick.
_MIN_SPACING = 0.7


class DriverClient(Client):
    """Takes the sidecar's commands: iterate over it, or call `step` from a loop of your own.

    If a command expires or the sidecar is lost, the client gives holds, in which velocities brake
    at the profile's limits, and then reconnects by itself. In lockstep it raises instead, since a
    simulation could not go on exactly. `Client` has the other arguments and errors.

    Args:
        clock: With "sidecar", each command comes when its tick is due. With "driver", it comes at
            once.
        lockstep: On the driver's clock, wait for the policy instead of holding.
        hz: Ticks a second; by default the sidecar's. On the driver's clock, how often you will ask.
        state: The measured state, of shape (columns,), or a function that returns it each tick.
        observation: A function that returns, each tick, what the policy should see.

    Raises:
        BusyError: Another driver is connected.
    """

    def __init__(
        self,
        address: str = DEFAULT_ADDRESS,
        *,
        clock: Literal["sidecar", "driver"] = "sidecar",
        lockstep: bool = False,
        hz: float | None = None,
        state: ArrayLike | Callable[[], ArrayLike | None] | None = None,
        observation: Callable[[], Observation | None] | None = None,
        token: str | None = None,
        tls: Tls | None = None,
        timeout: float = 5.0,
    ) -> None:
        if clock not in _CLOCKS:
            raise RefusedError("bad_request", f"clock must be 'sidecar' or 'driver', not {clock!r}")
        if hz is not None and not hz > 0:
            raise RefusedError("bad_request", f"hz must be above 0, not {hz!r}")
        super().__init__(address, token=token, tls=tls, timeout=timeout)
        self._hello = pb.Hello(
            clock=_CLOCKS[clock], lockstep=lockstep, hz=hz or 0, driver_id=secrets.token_hex(16)
        )
        self._paced, self._lockstep = clock == "sidecar", lockstep
        self._measure = state if callable(state) else None
        self._observe = observation
        self._update = pb.StreamCommandsRequest()
        self._link: Link | None = None
        self._left = False
        self._failure: ClientError | None = None
        self._action: list[float] | None = None
        self._returned_at = -math.inf
        self._episode = self._oldest_episode = 0
        self._problem = self._instance = ""
        self._rates = (0.0, 0.0)
        try:
            self._link = self._open()
            self._begin(self._link.terms)
            self.report(state=None if callable(state) else state)
        except BaseException:
            self.close()
            raise
        self._last = Command(None, True, "", 0, 0, 0.0, 0.0, self._rates[0], 0.0)

    @property
    def hz(self) -> float:
        """Ticks a second."""
        return self._terms.hz

    @property
    def width(self) -> int:
        """The columns in an action."""
        return self._terms.width

    @property
    def needs_state(self) -> bool:
        """Whether the profile has targets, which move only from a measured state."""
        return bool(self._terms.targets)

    @property
    def braking(self) -> bool:
        """Whether the last action had a velocity, so that another hold has to follow it."""
        return self._terms.brake.seconds(self._action) > 0

    def report(
        self, state: ArrayLike | None = None, observation: Observation | None = None
    ) -> None:
        """Hand over a measured state, an observation or both with the next step."""
        if state is not None:
            row = to_rows(state, "the measured state").ravel()
            if self._terms.targets and len(row) != self.width:
                raise RefusedError(
                    "bad_state", f"the measured state has {len(row)} values, not {self.width}"
                )
            self._update.state[:] = row.tolist()
        if observation is not None:
            self._update.ClearField("observation")
            try:
                write_observation(observation, self._update.observation)
            except RefusedError:
                self._update.ClearField("observation")
                raise

    def step(
        self, state: ArrayLike | None = None, observation: Observation | None = None
    ) -> Command:
        """Acknowledge the last command as executed, and return the next.

        Args:
            state: The measured state, of shape (columns,). Absolute targets move only after one.
            observation: What the policy should see, as arrays and strings by name; None if there is
                no new one.

        Raises:
            RefusedError: The state or the observation is malformed.
            ClientError: This client is closed, or it cannot connect again.
        """
        if self._closed.is_set():
            raise ClientError("this client is closed")
        if self._failure and (self._lockstep or not self.braking):
            raise self._failure
        if state is None and self._measure:
            state = self._measure()
        if observation is None and self._observe:
            observation = self._observe()
        if state is not None or observation is not None:
            self.report(state, observation)
        this_thread.driver_closed = self._closed
        update, self._update = self._update, pb.StreamCommandsRequest()
        if not self._lockstep:
            self._forget(update)
        if self._hello.targets_dropped and self._link and not self._link.hello.targets_dropped:
            self._hang_up()  # It was already on its way when `hold` was told.
        if link := self._link:
            self._last = self._receive(link, update)
        else:
            if self._paced:
                time.sleep(max(0.0, self._returned_at + 1 / self.hz - time.monotonic()))
            self._last = self._own_hold("disconnected")
        if self._left and not self.braking:  # The sidecar takes a new stream's robot to be at rest.
            self._left = False
            threading.Thread(target=self._reconnect, daemon=True).start()
        self._returned_at = time.monotonic()
        return self._last

    def __iter__(self) -> Iterator[Command]:
        """A command for each tick, until this client is closed."""
        while not self._closed.is_set():
            try:
                yield self.step()
            except ClientError:
                if not self._closed.is_set():
                    raise

    def leave(self) -> None:
        """Give up the stream, when the driver stops the robot by its own means.

        The sidecar discards its queue. The next step connects again, and holds until it has.
        """
        self._hang_up()
        self._returned_at = -math.inf

    def hold(
        self, state: ArrayLike | None = None, *, targets_dropped: bool = False
    ) -> NDArray[np.float64] | None:
        """Give up the stream, and return one tick's action of a hold; None means send nothing.

        To stop a robot that has velocities, call this once a tick until `braking` is false. It
        returns at once, and works on a closed client too.

        `targets_dropped` says that the controller has lost its targets, so that motion must go on
        from the measured state. A robot with both targets and velocities then needs `state` to be
        given a hold, as it does after a gap between calls.
        """
        self._hang_up()
        self._hello.targets_dropped |= targets_dropped
        self.report(state)
        update, self._update = self._update, pb.StreamCommandsRequest()
        self._forget(update, targets_dropped)
        self._returned_at = time.monotonic()
        return self._still()

    def close(self) -> None:
        self._closed.set()
        if link := self._link:
            link.close()
        super().close()

    def _receive(self, link: Link, update: pb.StreamCommandsRequest) -> Command:
        if link.terms is not self._terms:
            self._begin(link.terms)
        due = self._returned_at + _MIN_SPACING / self._terms.hz if self._paced else 0.0
        dropped = False
        try:
            while True:
                message = link.exchange(update, not self._lockstep, due)
                rate, episode = message.rate, message.episode
                self._rates = (rate, message.resume_rate)
                if episode >= self._oldest_episode and episode >= self._episode:
                    break
                update, dropped = pb.StreamCommandsRequest(), True
        except LinkEndedError as ended:
            self._link = None
            error = self._explain_end(ended)
            if self._lockstep or self._closed.is_set():
                self._failure = error
                raise error from None
            if is_lasting(error):
                self._failure = error  # Raised by a later step, once the robot is at rest.
            else:
                self._left = True
            return self._own_hold("expired" if ended.expired else "disconnected")
        if message.HasField("refusal") and message.refusal.message != self._problem:
            self._problem = message.refusal.message
            _log.warning("the sidecar refused a report: %s", self._problem)
        action, values, hold = None, message.action[:], message.hold
        if values and dropped and hold:
            action = self._still()  # The sidecar's hold repeats a command that never ran.
        elif values:
            self._action, action = values, np.array(values, np.float64)
        elif self.needs_state or (self._episode and episode != self._episode):
            self._action = None
        else:
            # After a reconnect the sidecar does not know the last gripper value, but we do.
            action = self._still()
        self._episode, self._hello.targets_dropped = episode, False
        return Command(
            action,
            hold,
            message.hold_reason if hold else "",
            message.sequence,
            episode,
            message.source_position,
            message.stride,
            rate,
            message.valid_for,
        )

    def _own_hold(self, reason: str) -> Command:
        return self._last._replace(action=self._still(), hold=True, hold_reason=reason, stride=0.0)

    def _still(self) -> NDArray[np.float64] | None:
        if self._action is None:
            return None
        self._action = self._terms.brake.hold(self._action, 1 / self.hz)
        return np.array(self._action)

    def _forget(self, update: pb.StreamCommandsRequest, targets_dropped: bool = False) -> None:
        """If the caller was away, a hold must not restart the robot, or pull it back."""
        if away := time.monotonic() - self._returned_at > self._terms.valid_for:
            self._action = self._action and self._terms.brake.hold(self._action)
        if (away or targets_dropped) and (targets := self._terms.targets) and self._action:
            measured = np.array(update.state)[targets] if update.state else np.array(np.nan)
            if self._terms.brake.still and np.isfinite(measured).all():
                for column in targets:
                    self._action[column] = update.state[column]
            else:
                self._action = None

    def _hang_up(self) -> None:
        if link := self._link:
            self._link, self._left = None, True
            link.close()

    def _open(self) -> Link:
        if self._instance:
            rate, resume_rate = self._rates
            memory = pb.Memory(instance=self._instance, rate=rate, resume_rate=resume_rate)
            self._hello.memory.CopyFrom(memory)
        try:
            return Link(
                lambda updates: self._call(self._stub.StreamCommands, updates, timeout=None),
                self._hello,
                self.timeout,
            )
        except LinkEndedError as ended:
            raise self._explain_end(ended) from None

    def _begin(self, terms: Terms) -> None:
        if terms.instance != self._instance:
            self._episode = self._oldest_episode = 0
        self._terms, self._instance, self._rates = terms, terms.instance, terms.rates
        self._hello.hz = terms.hz

    def _reconnect(self) -> None:
        while not self._closed.is_set():
            try:
                link = self._open()
            except ClientError as error:
                if is_lasting(error):
                    self._failure = error
                    return
                time.sleep(_RETRY_SECONDS)
                continue
            if link.terms.layout == self._terms.layout:
                self._link = link
            else:
                self._failure = ClientError(
                    f"the sidecar came back with another profile: {link.terms.profile}"
                )
            if self._failure or self._closed.is_set():
                link.close()
            return

    def _explain_end(self, ended: LinkEndedError) -> ClientError:
        if ended.expired:
            return DeadlineError(f"the sidecar at {self.address} did not answer in time")
        return self._explain(ended.cause)

    def _was_reset(self, response: pb.ResetResponse) -> None:
        self._oldest_episode, self._update = response.episode, pb.StreamCommandsRequest()
        self._returned_at = -math.inf  # As if the caller had been away: the arm may be elsewhere.
