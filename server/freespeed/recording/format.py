"""What the files hold, beyond the messages of `recording.proto`."""

import dataclasses
import json
from importlib.metadata import version

from freespeed.engine.state import Settings
from freespeed.errors import FreeSpeedError
from freespeed.motion.profile import Profile
from freespeed.motion.profile_files import validate_profile
from freespeed.motion.rules import RULES, Rule, make_rule, rule_with
from freespeed_client.v1 import recording_pb2 as pb

FORMAT_VERSION = 2
RELEASE = version("freespeed")

HEADER = "/freespeed/header"
_REFUSALS = "/freespeed/refusals"
_COMMANDS = "/freespeed/commands"
_EVENTS = "/freespeed/events"
_TOPIC_OF_KIND = {
    "chunk": "/freespeed/chunks",
    "outcome": "/freespeed/outcomes",
    "set_rate": "/freespeed/rates",
    "resume": "/freespeed/rates",
    "set_limit": "/freespeed/limits",
    "clear_limit": "/freespeed/limits",
    "recall": "/freespeed/limits",
    "observe": "/freespeed/reports",
    "gap": "/freespeed/gaps",
}
ENTRY_TOPICS = (_COMMANDS, _REFUSALS, _EVENTS, *dict.fromkeys(_TOPIC_OF_KIND.values()))


class RecordingError(FreeSpeedError):
    """A flight recording that cannot be written or read."""


def topic_of(entry: pb.Entry) -> str:
    """The topic on which a person looks for `entry`."""
    if entry.HasField("refusal"):
        return _REFUSALS
    if entry.tick.HasField("command"):
        return _COMMANDS
    return _TOPIC_OF_KIND.get(entry.WhichOneof("kind") or "", _EVENTS)


def make_header(
    profile: Profile, rule: str, rate: float, settings: Settings, started: int
) -> pb.RecordingHeader:
    """The header of a run's first file."""
    made = make_rule(rule, profile)
    return pb.RecordingHeader(
        format_version=FORMAT_VERSION,
        release=RELEASE,
        started=started,
        profile_json=profile.json(),
        rule=made.name,
        rule_constants=made.constants(profile),
        rate=rate,
        settings=dataclasses.asdict(settings),
    )


def engine_parts(header: pb.RecordingHeader) -> tuple[Profile, Rule, Settings]:
    """What the engine was made from. Constants that this release does not have are left out."""
    if header.rule not in RULES:
        raise RecordingError(f"its rule {header.rule!r:.40} is unknown to this release")
    limits = {field.name for field in dataclasses.fields(Settings)} & set(header.settings)
    return (
        validate_profile(dict(json.loads(header.profile_json)), "in its header"),
        rule_with(RULES[header.rule], header.rule_constants),
        Settings(**{name: header.settings[name] for name in limits}),
    )
