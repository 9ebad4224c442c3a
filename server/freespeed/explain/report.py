"""The highest rate within reach, where the rest of the time goes, and what would raise it."""

from bisect import bisect_left
from collections.abc import Iterator

from msgspec import Struct

from freespeed import words
from freespeed.engine.learnt import ResponseUse
from freespeed.explain.forecast import fed_stride, forecast
from freespeed.explain.remedies import remedies
from freespeed.explain.track import Track

_RATES = (1.5, 2.0, 3.0)
_NOTICEABLE = 0.03
"""A smaller share of the time, or a smaller gain, is left out."""


class Loss(Struct):
    """The `share` of the time that goes to one cause. The `setting` is empty if none governs it."""

    cause: str
    share: float
    setting: str


class Gain(Struct):
    """The highest realized rate after one change."""

    change: str
    ceiling: float


class Explanation(Struct):
    """`docs/explain.md` describes each field."""

    ceiling: float
    rate: float
    rates: dict[str, float]
    seconds: float
    losses: list[Loss]
    gains: list[Gain]
    notes: list[str]

    def lines(self) -> Iterator[str]:
        """For a person."""
        yield f"The highest rate within reach is {self.ceiling:.1f}x, by asking for {self.rate:g}x."
        each = ", ".join(f"{rate}x gives {got:.1f}x" for rate, got in self.rates.items())
        top, realized = list(self.rates.items())[-1]
        yield f"Forecast from {self.seconds:.0f} s of motion: {each}."
        yield "Only a trial can show whether the task still succeeds."
        yield f"\nAt {top}x, the time goes to:"
        yield f"  {realized / float(top):4.0%}  the motion itself"
        for loss in self.losses:
            yield f"  {loss.share:4.0%}  {loss.cause}: {words.CAUSES[loss.cause].phrase}"
            yield " " * 8 + (
                f"Set by {loss.setting}." if loss.setting else "No setting governs it."
            )
        if self.gains:
            yield "\nWhat would raise it, each on its own:"
            yield from (f"  {gain.ceiling:.1f}x  with {gain.change}" for gain in self.gains)
        yield from ["", *self.notes] if self.notes else ()


def explain(track: Track) -> Explanation:
    """Forecast `track` at a few rates, and with each change that may help. It takes seconds.

    Raises a FreeSpeedError if the robot has hardly moved.
    """
    rates = [*(rate for rate in _RATES if rate < track.max_rate), track.max_rate]
    accounts = {rate: forecast(track, rate) for rate in rates}
    top, best = accounts[track.max_rate], max(account.rate for account in accounts.values())
    losses = [
        Loss(cause, round(seconds / top.taken, 3), words.CAUSES[cause].setting)
        for (_, cause), seconds in top.losses(_NOTICEABLE * top.taken)
    ]
    gains = [
        Gain(change, round(ceiling, 2))
        for change, changed in remedies(track, {loss.cause for loss in losses})
        if (ceiling := forecast(changed, changed.max_rate).rate) >= (1 + _NOTICEABLE) * best
        and round(ceiling, 1) > round(best, 1)
    ]
    return Explanation(
        round(best, 2),
        next(rate for rate in rates if (1 + _NOTICEABLE) * accounts[rate].rate >= best),
        {f"{rate:g}": round(account.rate, 2) for rate, account in accounts.items()},
        round(top.source_seconds, 1),
        losses,
        sorted(gains, key=lambda gain: -gain.ceiling),
        list(_notes(track)),
    )


def _notes(track: Track) -> Iterator[str]:
    motion = track.motion
    if motion.driver.lockstep:
        yield "The driver waits for the policy, so the policy's own time is not counted."
    elif motion.asked and track.rule.live:
        yield _feeding(track)
    elif motion.latency:
        yield f"The robot stops for {words.milliseconds(motion.latency)} after each chunk."
    if track.rule.live and track.response in (ResponseUse.NONE, ResponseUse.DISAGREES):
        yield f"The arm's response: {words.RESPONSES[track.response.value]}."
    if track.limit:
        yield f"For now, {words.allowance(*track.limit)}."


def _feeding(track: Track) -> str:
    def feeds(rows: int, latency: float) -> float:
        return round(fed_stride(track, rows, latency), 2)

    rows, latency = track.motion.rows, track.motion.latency
    fed = feeds(rows, latency)
    said = f"Replies take {words.milliseconds(latency)} and have {rows} rows, which "
    if fed >= track.max_rate:
        return f"{said}is enough for {track.max_rate:g}x."
    said += f"feeds {fed:g}x." if fed else "is too few: the robot stops for each reply."
    aim = min(track.max_rate, int(fed) + 1)
    more = range(rows, track.profile.max_rows + 1)
    quicker = range(int(latency * 1000), 0, -1)
    first_rows = bisect_left(more, aim, key=lambda count: feeds(count, latency))
    first_time = bisect_left(quicker, aim, key=lambda ms: feeds(rows, ms / 1000))
    needs = [f"{count} rows" for count in more[first_rows:][:1]]
    needs += [f"{ms} ms" for ms in quicker[first_time:][:1]]
    return said + (f" For {aim:g}x you need {' or '.join(needs)}." if needs else "")
