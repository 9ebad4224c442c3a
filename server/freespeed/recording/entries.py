"""Events and their answers as entries, and events back again.

Entries are made in the writer's thread, on values that nothing changes any more.
"""

from typing import Any

from msgspec import Struct

from freespeed.engine import events
from freespeed.engine.driver import Driver
from freespeed.engine.state import Command, Receipt
from freespeed.motion.chunk import Chunk
from freespeed.motion.refusal import RefusalError
from freespeed.recording import fields
from freespeed.service.wire import write_command
from freespeed_client.v1 import recording_pb2 as pb

KINDS: dict[type[events.Event[Any]], str] = {
    events.Tick: "tick",
    events.Submit: "chunk",
    events.SetRate: "set_rate",
    events.Resume: "resume",
    events.SetLimit: "set_limit",
    events.ClearLimit: "clear_limit",
    events.Recall: "recall",
    events.Remember: "remember",
    events.Report: "observe",
    events.Ask: "request",
    events.Reset: "reset",
    events.ConnectDriver: "connect_driver",
    events.DisconnectDriver: "disconnect_driver",
    events.Stall: "stall",
    events.ConnectPolicy: "connect_policy",
    events.DisconnectPolicy: "disconnect_policy",
    events.Watch: "watch",
    events.ShutDown: "shut_down",
}
"""The field of an entry that holds each kind of event."""
_EVENTS = {kind: event for event, kind in KINDS.items()}


def entry_of(
    event: events.Event[Any], answer: object, refusal: tuple[str, str] | None, driver: Driver | None
) -> pb.Entry:
    """An event with the engine's answer, or with the reason and message of its refusal."""
    entry, kind = pb.Entry(), KINDS[type(event)]
    if refusal:
        entry.refusal.reason, entry.refusal.message = refusal
    if isinstance(message := getattr(entry, kind), bool):
        setattr(entry, kind, True)
        return entry
    fields.write(message, event)
    if driver and isinstance(event, events.Tick):
        message.hz = driver.hz
    if driver and isinstance(answer, Command):
        write_command(answer, driver.expiry, message.command)
        message.limited_by, message.binding_limit = answer.limited_by.value, answer.binding_limit
    elif isinstance(answer, Receipt):
        message.number, message.inconsistency = answer.number, answer.chunk.inconsistency
    elif isinstance(answer, Struct):
        fields.write(message, answer)
    return entry


def read_event(entry: pb.Entry) -> events.Event[Any] | None:
    """The event in `entry`; None for a note."""
    kind = entry.WhichOneof("kind") or ""
    return fields.read(_EVENTS[kind], getattr(entry, kind)) if kind in _EVENTS else None


def outcome_of(number: int, chunk: Chunk) -> pb.Entry:
    """What became of a chunk."""
    outcome = pb.RecordedOutcome(
        number=number,
        skip=chunk.skip,
        covered=chunk.covered,
        discarded=chunk.why,
        origin=chunk.origin,
    )
    return pb.Entry(outcome=outcome)


def refusal_of(error: Exception) -> tuple[str, str]:
    """The reason and message with which an event failed. A bug in the engine is recorded too."""
    if isinstance(error, RefusalError):
        return error.reason.value, error.message
    return "internal_error", repr(error)
