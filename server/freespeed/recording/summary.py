"""Where the time of each episode went."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby

from freespeed.recording.timeline import Moment

_SHOWN_SECONDS = 0.005


@dataclass
class Account:
    """The seconds that were asked for and those that were lost add up to those taken."""

    episode: int
    source_steps: float = 0.0
    asked: float = 0.0
    """What its source steps would have taken at the operator's rates."""
    lost: defaultdict[tuple[str, str], float] = field(default_factory=lambda: defaultdict(float))
    """By kind and cause. A ramp down from a higher rate loses less than nothing."""

    @property
    def taken(self) -> float:
        """From the start of its first command to the end of its last."""
        return self.asked + sum(self.lost.values())

    def lines(self) -> Iterator[str]:
        """For a person: the largest loss comes first."""
        yield (
            f"episode {self.episode}: {self.source_steps:.0f} source steps, "
            f"asked for in {self.asked:.2f} s, took {self.taken:.2f} s"
        )
        for (kind, cause), seconds in sorted(self.lost.items(), key=lambda item: -item[1]):
            if abs(seconds) >= _SHOWN_SECONDS:
                yield f"  {seconds:8.2f} s {seconds / self.taken:4.0%}  {kind:<7}{cause}"


def accounts(moments: Iterable[Moment], hz: float) -> Iterator[Account]:
    """One for each episode, of a policy with `hz` rows a second."""
    for episode, own in groupby(moments, lambda moment: moment.episode):
        account = Account(episode)
        for index, moment in enumerate(own):
            asked = moment.tick * moment.stride / moment.rate
            account.source_steps += moment.tick * moment.stride * hz
            account.asked += asked
            kind = "hold" if moment.hold else "slowed"
            account.lost[kind, moment.cause or "rule"] += moment.tick - asked
            if index:
                account.lost["wait", moment.waited_for] += moment.waited
        yield account
