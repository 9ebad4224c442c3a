"""What outlasts a sidecar: what operators and the sources of limits have set, and its format."""

import math
from collections.abc import Iterable
from typing import Annotated, TypeVar

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from freespeed.engine.events import Recall
from freespeed.engine.limits import Limit, Limits
from freespeed.motion.rates import MAX_RATE, MIN_RATE

VERSION = 1
MAX_BYTES = 65_536

_Content = TypeVar("_Content")


class StoredLimit(Struct, frozen=True, forbid_unknown_fields=True):
    """A limit as it comes back. No lease outlasts a restart, so one with a lease has lapsed."""

    rate: float
    lease: float | None = None


class Stored(Struct, frozen=True, forbid_unknown_fields=True):
    """The content of a state file."""

    version: int
    paused: bool
    rate: Annotated[float, Meta(ge=MIN_RATE, le=MAX_RATE)] | None
    """None until an operator sets one."""
    limits: dict[str, StoredLimit]

    @classmethod
    def decode(cls, content: bytes) -> "Stored":
        """Read a file's bytes. A ValueError says why they cannot be trusted."""
        stored = decode_versioned(content, cls, VERSION)
        stored.recall(())  # It checks each limit.
        return stored

    def encode(self) -> bytes:
        """A file's bytes."""
        return msgspec.json.format(msgspec.json.encode(self)) + b"\n"

    def recall(self, required: Iterable[str]) -> Recall:
        """What a new sidecar, which requires those limits, is to begin with."""
        rate = self.rate or MAX_RATE
        limits = Limits(
            Limit(name, x.rate, x.lease, x.rate, lapsed=True)
            if x.lease is not None
            else Limit(name, x.rate)
            for name, x in self.limits.items()
        )
        return Recall(0.0 if self.paused else rate, rate, limits.requiring(required).each)

    def with_limits(self, limits: Limits) -> "Stored":
        """With each limit that is set, at the lowest that it may come to without its source."""
        kept = {
            x.name: StoredLimit(min(x.rate, x.fallback) if x.lease else x.rate, x.lease)
            for x in limits.each
            if x.rate is not None
        }
        return replace(self, limits=kept)

    def slows(self, before: "Stored") -> bool:
        """Whether a sidecar that came back with `before` could be faster than with this."""
        unset = StoredLimit(math.inf)
        return (
            self.paused > before.paused
            or (self.rate or math.inf) < (before.rate or math.inf)
            or any(x.rate < before.limits.get(name, unset).rate for name, x in self.limits.items())
        )


class _Versioned(Struct):
    version: int


def decode_versioned(content: bytes, kind: type[_Content], version: int) -> _Content:
    """JSON of that `version`. A ValueError says why it is not."""
    check_version(content, version)
    return _decode(content, kind)


def check_version(content: bytes, version: int) -> None:
    """Raise a ValueError unless `content` is a JSON object of that `version`."""
    if (found := _decode(content, _Versioned).version) != version:
        raise ValueError(f"it has version {found}, and this release reads {version}")


def _decode(content: bytes, kind: type[_Content]) -> _Content:
    try:
        return msgspec.json.decode(content.decode("utf-8-sig"), type=kind)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(str(error)) from None


NOTHING = Stored(VERSION, paused=False, rate=None, limits={})
