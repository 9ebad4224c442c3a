"""The episode log: the last episodes of one robot, and the trial."""

import dataclasses
import hashlib
import threading
import time
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import replace

from freespeed.engine.rates import Rates
from freespeed.motion.profile import Profile
from freespeed.motion.rates import MIN_RATE
from freespeed.motion.refusal import Reason, RefusalError
from freespeed.outcomes.entries import LoggedEpisode, Outcome, Trial
from freespeed.outcomes.stopwatch import Stopwatch
from freespeed.outcomes.table import Table, tabulate
from freespeed.outcomes.trial import next_step
from freespeed_client import TrialStep

MAX_EPISODES = 5000

Entry = LoggedEpisode | Trial


class Comparison(NamedTuple):
    """The episodes that can be compared with the next one, oldest first, and their table."""

    episodes: list[LoggedEpisode]
    table: Table


class EpisodeLog:
    """The episodes that run under `profile` and `rule`. Any thread may call it.

    Without a profile, it is only for reading what it restores.
    """

    def __init__(self, profile: Profile | None = None, rule: str = "guarded") -> None:
        self._profile, self._rule = _name(profile) if profile else "", rule
        self.policy = ""
        """The name of the policy that runs, or ran last."""
        self.trial: Trial | None = None
        self.reported = Counter[Outcome]()
        """The outcomes since the start, without corrections."""
        self._lock = threading.RLock()
        self._episodes: dict[int, LoggedEpisode] = {}
        self._last = self._changes = 0
        self._compared = (-1, ""), Comparison([], {})

    def add(self, watch: Stopwatch, outcome: Outcome | None) -> LoggedEpisode | None:
        """Log the episode that `watch` has timed, unless the robot never moved in it."""
        if not watch.rate:
            return None
        ran = (watch.rate, watch.mark, watch.caps, self._profile, self._rule, self.policy)
        ended, seconds = round(time.time(), 3), round(watch.seconds, 4)
        with self._lock:
            episode = LoggedEpisode(self._last + 1, ended, outcome or "unknown", seconds, *ran)
            self.reported.update([outcome] if outcome else [])
            self._change(episode)
        return episode

    def lacks_outcome(self, number: int) -> bool:
        """Whether it holds an episode with that number, and with no outcome."""
        return (episode := self._episodes.get(number)) is not None and episode.outcome == "unknown"

    def set_outcome(self, outcome: Outcome, number: int | None) -> LoggedEpisode:
        """Give or correct the outcome of the episode with that number, or else of the last."""
        with self._lock:
            if not (episode := self._episodes.get(self._last if number is None else number)):
                why = "the log has no episode " + ("yet" if number is None else f"#{number}")
                raise RefusalError(Reason.BAD_REQUEST, why)
            self.reported[outcome] += self.lacks_outcome(episode.number)
            self._change(episode := replace(episode, outcome=outcome))
        return episode

    def start_trial(self, target: float | None, afresh: bool, rates: Rates) -> None:
        """Begin a trial, or go on with it. With `afresh`, the episodes so far count no more."""
        highest, ceiling = rates.max_rate, rates.limits.ceiling
        if highest < 1:
            why = f"a trial begins at 1x, and this sidecar's --max-rate is {highest:g}"
            raise RefusalError(Reason.BAD_RATE, why)
        with self._lock:
            if target is None and self.trial and not afresh:
                return
            if target is None:  # A limit below 1× is taken to be a passing one.
                target = min(highest, ceiling) if ceiling >= 1 else highest
            if not MIN_RATE <= target <= highest:
                why = f"the target {target:.10g} is out of range: use {MIN_RATE} to {highest:g}"
                raise RefusalError(Reason.BAD_RATE, why)
            after = self._last if afresh else self.trial.after if self.trial else 0
            self._change(Trial(target, after))

    def trial_step(self, rates: Rates) -> TrialStep | None:
        """The trial's next step within `rates`; None if no trial was started."""
        if not (trial := self.trial):
            return None
        step = next_step(self.compare().table, min(trial.target, rates.max_rate))
        if step.rate <= min(rates.max_rate, rates.limits.ceiling):
            return step
        by = "--max-rate" if step.rate > rates.max_rate else f"the limit {rates.limits.lowest!r}"
        text = f"{step.text} For now, {by} forbids that rate."
        return dataclasses.replace(step, text=text, blocked=True)

    def episodes(self) -> list[LoggedEpisode]:
        """All that it holds, oldest first."""
        with self._lock:
            return list(self._episodes.values())

    def compare(self) -> Comparison:
        """The episodes of this profile, rule and policy, since a trial last began afresh."""
        key, comparison = self._compared
        if key != (key := (self._changes, self.policy)):
            setup, after = (self._profile, self._rule, key[1]), self.trial and self.trial.after
            alike = [x for x in self.episodes() if (x.profile, x.rule, x.policy) == setup]
            alike = [x for x in alike if x.number > (after or 0)]
            self._compared = key, (comparison := Comparison(alike, tabulate(alike)))
        return comparison

    def restore(self, entries: Iterable[Entry]) -> None:
        """Take up the entries of an earlier log, before any of its own."""
        with self._lock:
            for entry in entries:
                self._take(entry)
            if last := self._episodes.get(self._last):
                self.policy = self.policy or last.policy
                if not self._profile:
                    self._profile, self._rule = last.profile, last.rule

    def _change(self, entry: Entry) -> None:
        """Every change comes through here, under the lock. A later entry replaces an earlier."""
        self._take(entry)

    def _take(self, entry: Entry) -> None:
        if isinstance(entry, Trial):
            self.trial, self._last = entry, max(self._last, entry.after)
        else:
            self._episodes[entry.number], self._last = entry, max(self._last, entry.number)
            if len(self._episodes) > MAX_EPISODES:
                del self._episodes[next(iter(self._episodes))]
        self._changes += 1


def _name(profile: Profile) -> str:
    content = replace(profile, description="").json().encode()
    return f"{profile.name}@{hashlib.sha256(content).hexdigest()[:8]}"
