"""The engine's calls as entries, and their arguments back again.

Each `write_` function runs in the writer's thread, on values that nothing changes any more.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from freespeed.engine.checkpoint import Checkpoint, Conversation
from freespeed.engine.chunk import Chunk
from freespeed.engine.messages import Command, Driver, Request, Submission
from freespeed.motion.refusal import RefusalError
from freespeed.motion.space import Array
from freespeed.service.wire import write_command
from freespeed_client.v1 import recording_pb2 as pb

OMITTED: Array = np.empty(0)
"""Stands for input that cannot be kept. The engine refuses it, as it did the input."""

_PIECE = 4096


def copy_of(numbers: ArrayLike, most: int) -> Array:
    """A copy of up to `most` real numbers, or else OMITTED."""
    try:
        array = np.asarray(numbers)
        return array.astype(np.float64, casting="same_kind") if array.size <= most else OMITTED
    except (TypeError, ValueError):
        return OMITTED


def refusal_of(error: Exception) -> tuple[str, str]:
    """The reason and message with which a call failed. A bug in the engine is recorded too."""
    if isinstance(error, RefusalError):
        return error.reason.value, error.message
    return "internal_error", repr(error)


def write_flag(entry: pb.Entry, kind: str) -> None:
    """A call that has no arguments."""
    setattr(entry, kind, True)


def write_gap(entry: pb.Entry, missing: int) -> None:
    """That many entries were dropped."""
    entry.gap = missing


def write_tick(entry: pb.Entry, driver: Driver | None, command: Command | None = None) -> None:
    """A tick, with its command if it had one."""
    entry.tick.hz = driver.hz if driver else 0.0
    if driver and command:
        write_command(command, driver.expiry, entry.tick.command)
        entry.tick.limited_by = command.limiter.value


def write_rate(entry: pb.Entry, rate: float | None) -> None:
    """A rate that was asked for."""
    entry.set_rate.CopyFrom(pb.RecordedRate(rate=rate))


def write_report(entry: pb.Entry, ack: int | None, state: Array | None, observed: bool) -> None:
    """What a driver reported."""
    entry.observe.CopyFrom(pb.RecordedReport(ack=ack, has_observation=observed))
    if state is not None:
        _write_numbers(entry.observe.state, state)


def write_request(entry: pb.Entry, request: Request) -> None:
    """A request that went to the policy."""
    message = entry.request
    message.id, message.episode = request.id, request.episode
    message.source_position = request.position


def write_chunk(
    entry: pb.Entry,
    actions: Array,
    origin: Array | None,
    about: Submission,
    number: int = 0,
    inconsistency: float = 0.0,
) -> None:
    """A chunk, with its origin taken out of `about`. One that was refused has no number."""
    fields = about._asdict()
    entry.chunk.CopyFrom(pb.RecordedChunk(number=number, inconsistency=inconsistency, **fields))
    _write_numbers(entry.chunk.actions, actions)
    if origin is not None:
        _write_numbers(entry.chunk.origin, origin)


def write_outcome(entry: pb.Entry, number: int, chunk: Chunk) -> None:
    """What became of a chunk."""
    entry.outcome.CopyFrom(
        pb.RecordedOutcome(
            number=number,
            skip=chunk.skip,
            covered=chunk.covered,
            discarded=chunk.why,
            origin=chunk.origin,
        )
    )


def write_reset(entry: pb.Entry, episode: int, point: Checkpoint | None) -> None:
    """A new episode."""
    entry.reset.CopyFrom(pb.RecordedReset(episode=episode))
    if point:
        conversation = point.conversation
        message = pb.Checkpoint(
            rate=point.rate,
            resume_rate=point.resume_rate,
            epoch=point.epoch,
            sequence=point.sequence,
            driver=_driver_message(point.driver) if point.driver else None,
            policy=pb.RecordedPolicy(needs_observation=conversation.needs_observation),
            policy_connected=conversation.connected,
            latencies=conversation.latencies,
            ticked_at=point.sent_at,
            unacknowledged=point.unacknowledged,
            observation_interval=conversation.interval,
        )
        entry.reset.checkpoint.CopyFrom(message)


def write_driver(entry: pb.Entry, driver: Driver, remembered: tuple[float, float] | None) -> None:
    """A driver that came."""
    entry.connect_driver.CopyFrom(_driver_message(driver))
    entry.connect_driver.remembered.extend(remembered or ())


def write_policy(entry: pb.Entry, needs_observation: bool) -> None:
    """A policy that came."""
    entry.connect_policy.needs_observation = needs_observation


def _driver_message(driver: Driver) -> pb.RecordedDriver:
    return pb.RecordedDriver(
        hz=driver.hz, paced=driver.paced, lockstep=driver.lockstep, batch=driver.batch
    )


def read_driver(message: pb.RecordedDriver) -> Driver:
    """The driver that was recorded."""
    return Driver(message.hz, message.paced, message.lockstep, message.batch)


def read_checkpoint(reset: pb.RecordedReset) -> Checkpoint:
    """Where the engine stood after `reset`."""
    point = reset.checkpoint
    return Checkpoint(
        point.rate,
        point.resume_rate,
        reset.episode,
        point.epoch,
        read_driver(point.driver) if point.HasField("driver") else None,
        point.sequence,
        point.unacknowledged,
        point.ticked_at if point.HasField("ticked_at") else None,
        Conversation(
            point.policy_connected,
            point.policy.needs_observation,
            tuple(point.latencies),
            point.observation_interval if point.HasField("observation_interval") else None,
        ),
    )


def read_submission(chunk: pb.RecordedChunk) -> Submission:
    """What came with a chunk's rows."""
    return Submission(
        request=chunk.request if chunk.HasField("request") else None,
        width=chunk.width if chunk.HasField("width") else None,
        episode=chunk.episode if chunk.HasField("episode") else None,
        epoch=chunk.epoch if chunk.HasField("epoch") else None,
        age=chunk.age,
        skip=chunk.skip,
        continues=chunk.continues,
        origin=read_numbers(chunk.origin).tolist() if chunk.HasField("origin") else None,
    )


def read_numbers(message: pb.RecordedNumbers) -> Array:
    """The array that was recorded."""
    if message.omitted or math.prod(message.shape) != len(message.values):
        return OMITTED
    return np.array(message.values[:], np.float64).reshape(message.shape[:])


def _write_numbers(message: pb.RecordedNumbers, array: Array) -> None:
    message.omitted = array is OMITTED
    message.shape.extend(array.shape)
    flat = array.ravel()
    # In pieces, between which another thread can take the interpreter.
    for start in range(0, flat.size, _PIECE):
        message.values.extend(flat[start : start + _PIECE].tolist())
