"""What the page's banner says of the last few statuses."""

import math
from collections import Counter, deque
from typing import NamedTuple

from freespeed import words
from freespeed_client import Status

_READING_SECONDS = 4.0
"""Ticks differ faster than anyone reads, so the words sum up so long a time, and stay as long."""
_HOLD_SECONDS = 0.5
_METER_SECONDS = 1.0
"""The realized rate looks back so far."""
_NAME_LENGTH = 16
"""The banner has one height. The list of limits has each name in full."""
_PASSING_HOLDS = ("", "starved", "following")


class Words(NamedTuple):
    """`state` chooses the colour."""

    state: str
    title: str
    explanation: str


class Banner:
    """A new state or rate shows at once. Otherwise the words stay for long enough to read."""

    def __init__(self) -> None:
        self._samples: deque[tuple[float, Status]] = deque()
        """Those since the rate changed whose realized rate has nothing but motion behind it."""
        self._terms: object = None
        self._measuring = False
        self._moved_at = self._disturbed_at = self._paced_at = -math.inf
        self._pace = ""

    def describe(self, time: float, now: Status) -> Words:
        """The words for the status at `time`, in seconds."""
        terms = (now.commanded_rate, _binding(now), now.driver_connected, now.policy_connected)
        # A driver that connects again, however briefly it was gone, is measured anew.
        measuring = bool(now.driver_measured_hz)
        if terms != self._terms:
            self._samples.clear()
            self._terms, self._disturbed_at, self._pace = terms, time, ""
        if now.hold_reason not in _PASSING_HOLDS or measuring != self._measuring:
            self._disturbed_at, self._measuring = time, measuring
        if now.state == "moving":
            self._moved_at = time
        if time > self._disturbed_at + _METER_SECONDS:
            self._samples.append((time, now))
        while self._samples and self._samples[0][0] < time - _READING_SECONDS:
            self._samples.popleft()
        if standstill := _standstill(now, time - self._moved_at):
            self._pace = ""
            return standstill
        if not self._pace or time - self._paced_at >= _READING_SECONDS:
            pace = _pace(now, [status for _, status in self._samples])
            if pace != self._pace:
                self._pace, self._paced_at = pace, time
        return Words("moving", "Moving", self._pace or f"Asked for {now.commanded_rate:g}×.")


def sentence(text: str) -> str:
    """`text` with a capital."""
    return text[:1].upper() + text[1:]


def _standstill(now: Status, seconds: float) -> Words | None:
    """Why the robot does not move, if it does not. It last moved so many `seconds` ago."""
    hold = sentence(words.HOLDS.get(now.hold_reason, "waiting"))
    if not now.commanded_rate:
        if now.state == "moving":
            return Words("paused", "Stopping", "The robot is coming to rest.")
        if now.hold_reason == "shutdown":
            return Words("paused", "Stopped", f"{hold}.")
        why = " The cause is under Problem." if now.pause_cause else ""
        return Words("paused", "Paused", f"{sentence(words.HOLDS['paused'])}.{why}")
    if not now.allowed_rate:
        title = "Stopping" if now.state == "moving" else "Held by a limit"
        why = f"{sentence(_binding(now))}. The robot moves again once that changes."
        return Words("holding", title, why)
    if not now.driver_connected:
        why = f"{sentence(words.HOLDS['no_driver'])}. One that connects may move at once."
        return Words("holding", "No driver", why)
    if now.limited_by == "blocked":
        return Words("blocked", "Blocked", f"{sentence(words.cause(now))}. It moves on once free.")
    # A stop for each chunk is a way of moving, and must not make the banner blink.
    if seconds <= (_READING_SECONDS if now.limited_by == "policy_latency" else _HOLD_SECONDS):
        return None
    if now.hold_reason in ("awaiting_first_chunk", "starved") and not now.policy_connected:
        hold = "No policy is connected"
    return Words("holding", "Holding", f"{hold}. The robot may move again at any moment.")


def _pace(now: Status, recent: list[Status]) -> str:
    """How the speed compares with the rate; empty while that is unknown."""
    why = _binding(now)
    share = sum(x.realized_rate / x.allowed_rate for x in recent if x.allowed_rate)
    if recent and share <= 0.9 * len(recent):
        causes = Counter(x.limited_by for x in recent if x.limited_by != "none")
        main = max(causes, key=causes.__getitem__, default="")
        if main not in ("", "limit"):
            having = (x for x in reversed(recent) if x.limited_by == main)
            why = words.cause(max(having, key=lambda x: x.policy_wait))
        elif not why:
            stops = any(x.state != "moving" for x in recent)
            why = "stopping between chunks" if stops else words.CAUSES["rule"].phrase
    if why or not recent:
        return why and f"Slower than asked: {why}."
    return "Faster than asked." if share > 1.1 * len(recent) else "At the commanded rate."


def _binding(now: Status) -> str:
    """What the limit that binds does, if one does. Its figure may change too fast for words."""
    for limit in (limit for limit in now.limits if limit.name == now.binding_limit):
        name = limit.name[: _NAME_LENGTH - 1] + "…" if limit.name[_NAME_LENGTH:] else limit.name
        states = {"awaited": "is required, and not set", "lapsed": "has lapsed"}
        does = states.get(limit.state, "holds it back" if limit.rate else "is 0")
        return f"the limit {name!r} {does}"
    return ""
