"""From episodes to what each rate gave."""

import math
from collections import defaultdict
from collections.abc import Iterable

from freespeed.outcomes.entries import LoggedEpisode
from freespeed_client import RateSummary

Z = 1.959964
"""95% of a normal distribution lies within this many deviations."""


Table = dict[float, RateSummary]


def counts(episode: LoggedEpisode) -> bool:
    """Whether an episode says anything of its rate."""
    return episode.outcome in ("success", "failure") and not episode.mark


def tabulate(episodes: Iterable[LoggedEpisode]) -> Table:
    """A summary for each rate at which any of `episodes` counts, from the lowest rate up."""
    by_rate = defaultdict(list)
    for episode in filter(counts, episodes):
        by_rate[episode.rate].append(episode)
    usual = _cycle_time(by_rate.get(1.0, []))
    return {rate: summarize(by_rate[rate], usual) for rate in sorted(by_rate)}


def summarize(episodes: list[LoggedEpisode], usual: float = 0.0) -> RateSummary:
    """One or more episodes as those of one rate. `usual` is the cycle time at 1×, in seconds."""
    successes = sum(x.outcome == "success" for x in episodes)
    cycle, spent = _cycle_time(episodes), sum(x.seconds for x in episodes)
    caps = defaultdict[str, float](float)
    for episode in episodes:
        for name, share in episode.caps.items():
            caps[name] += share * episode.seconds / spent
    return RateSummary(
        episodes[0].rate,
        len(episodes),
        successes,
        *wilson(successes, len(episodes)),
        seconds=cycle,
        speed_up=usual / cycle if cycle else 0.0,
        successes_per_hour=3600 * successes / spent,
        caps=dict(caps),
    )


def wilson(successes: int, trials: int) -> tuple[float, float]:
    """Wilson's 95% interval for a proportion."""

    def lowest(count: int) -> float:
        spread = Z * math.sqrt(count * (trials - count) / trials + Z**2 / 4)
        return (count + Z**2 / 2 - spread) / (trials + Z**2) if count else 0.0

    return lowest(successes), 1 - lowest(trials - successes)


def loss_interval(before: RateSummary, after: RateSummary) -> tuple[float, float]:
    """Newcombe's 95% interval for the share of successes that `after` has less than `before`."""
    loss = before.success - after.success
    below = math.hypot(before.success - before.success_low, after.success_high - after.success)
    above = math.hypot(before.success_high - before.success, after.success - after.success_low)
    return loss - below, loss + above


def _cycle_time(episodes: list[LoggedEpisode]) -> float:
    times = [x.seconds for x in episodes if x.outcome == "success"]
    return sum(times) / len(times) if times else 0.0
