"""Named ceilings on the rate, which scanners, PLCs and the like set from outside."""

import math
from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

from freespeed.motion.rates import MAX_RATE
from freespeed.motion.refusal import Reason, RefusalError

MAX_LIMITS = 32
MAX_NAME_LENGTH = 64
MAX_LEASE = 86_400.0
SLOWEST_CRAWL = 0.001
"""A limit below this is a stop."""


class Limit(Struct, frozen=True):
    """One ceiling, as its source set it and as it stands now."""

    name: str
    rate: float | None = None
    """None for a required limit that is not set."""
    lease: float | None = None
    fallback: float = 0.0
    renewed_at: float = 0.0
    lapsed: bool = False
    required: bool = False
    awaited: bool = False
    """Whether it is required, and its source has not spoken since the start or has cleared it."""

    def __post_init__(self) -> None:
        name = self.name
        if not (0 < len(name) <= MAX_NAME_LENGTH and name.isprintable() and name == name.strip()):
            raise RefusalError(
                Reason.BAD_REQUEST,
                f"{name[:MAX_NAME_LENGTH]!r} cannot name a limit: use 1 to {MAX_NAME_LENGTH} "
                "printable characters, with no space at either end",
            )
        for what, value in (("rate", self.rate or 0.0), ("fallback", self.fallback)):
            if not 0 <= value <= MAX_RATE:
                why = f"a limit's {what} of {value:.10g} is out of range: use 0 to {MAX_RATE:g}"
                raise RefusalError(Reason.BAD_RATE, why)
        if self.lease is not None and not 0 < self.lease <= MAX_LEASE:
            why = f"a lease must be above 0 and at most {MAX_LEASE:g} seconds, not {self.lease:g}"
            raise RefusalError(Reason.BAD_REQUEST, why)
        if self.fallback and self.lease is None:
            raise RefusalError(Reason.BAD_REQUEST, "a fallback needs a lease")

    @property
    def ceiling(self) -> float:
        """What it allows now."""
        rate = 0.0 if self.awaited else self.fallback if self.lapsed else self.rate or 0.0
        return rate if rate >= SLOWEST_CRAWL else 0.0

    @property
    def lapses_at(self) -> float:
        """When it goes to its fallback; infinite if it has no lease that is running."""
        return math.inf if self.lease is None or self.lapsed else self.renewed_at + self.lease


class Limits:
    """All of them, by name. It never changes, and so knows its answers before a tick asks."""

    def __init__(self, limits: Iterable[Limit] = ()) -> None:
        self._by_name = {limit.name: limit for limit in limits}
        if len(self._by_name) > MAX_LIMITS:
            raise RefusalError(Reason.BAD_REQUEST, f"there may be at most {MAX_LIMITS} limits")
        self.each = tuple(self._by_name[name] for name in sorted(self._by_name))
        self.ceiling, self.lowest = min(
            ((limit.ceiling, limit.name) for limit in self.each), default=(math.inf, "")
        )
        self.lapses_at = min((limit.lapses_at for limit in self.each), default=math.inf)

    def get(self, name: str) -> Limit | None:
        """The one of that name."""
        return self._by_name.get(name)

    def set(self, limit: Limit) -> "Limits":
        """After its source sets or renews `limit`."""
        if limit.rate is None:
            raise RefusalError(
                Reason.BAD_RATE, f"the limit's rate is missing: use 0 to {MAX_RATE:g}"
            )
        old = self.get(limit.name)
        return Limits((*self.each, replace(limit, required=bool(old and old.required))))

    def cleared(self, name: str) -> "Limits":
        """After that one is cleared. A required one stays, and allows no motion."""
        old = self.get(name) or Limit(name)
        others = Limits(limit for limit in self.each if limit is not old)
        return others.requiring([name]) if old.required else others

    def requiring(self, names: Iterable[str]) -> "Limits":
        """With no motion until the source of each of those has spoken."""
        known = (self.get(name) or Limit(name) for name in names)
        return Limits((*self.each, *(replace(k, required=True, awaited=True) for k in known)))

    def at(self, now: float) -> "Limits":
        """After the leases that have run out by `now` have lapsed."""
        return Limits(replace(x, lapsed=True) if now >= x.lapses_at else x for x in self.each)
