"""Where the time of each episode went."""

from collections.abc import Iterable, Iterator
from itertools import groupby

from freespeed.explain.account import Account
from freespeed.recording.timeline import Moment
from freespeed.words import CAUSES, HOLDS, Cause

_SHOWN_SECONDS = 0.005


def accounts(moments: Iterable[Moment]) -> Iterator[tuple[int, Account]]:
    """Each episode's number and account."""
    for episode, own in groupby(moments, lambda moment: moment.episode):
        account = Account()
        for index, moment in enumerate(own):
            kind = "hold" if moment.hold else "slowed"
            account.add(moment.tick, moment.stride, moment.rate, kind, moment.cause or "rule")
            if index:
                account.lost["wait", moment.waited_for] += moment.waited
        yield episode, account


def summarize(moments: Iterable[Moment], hz: float) -> Iterator[str]:
    """Lines for a person, of a policy with `hz` rows a second. The largest loss comes first."""
    for episode, account in accounts(moments):
        yield (
            f"episode {episode}: {account.source_seconds * hz:.0f} source steps, "
            f"asked for in {account.asked:.2f} s, took {account.taken:.2f} s"
        )
        for (kind, cause), seconds in account.losses(_SHOWN_SECONDS):
            phrase = CAUSES.get(cause, Cause("")).phrase if kind == "slowed" else HOLDS.get(cause)
            yield f"  {seconds:8.2f} s {seconds / account.taken:4.0%}  {kind:<7}{cause}: {phrase}"
