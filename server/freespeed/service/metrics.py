"""Prometheus metrics. The counters are the engine's own, read at each scrape, not each tick."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from typing import TypeVar

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from freespeed.engine.learnt import ResponseUse
from freespeed.engine.state import Hold, LimitStatus, State, Status
from freespeed.engine.stats import Totals
from freespeed.motion.refusal import Reason
from freespeed.motion.rules.envelope import LimitedBy
from freespeed.outcomes.entries import OUTCOMES
from freespeed.outcomes.log import EpisodeLog
from freespeed.outcomes.table import loss_interval
from freespeed.service.tick_schedule import BRIEF, TickSchedule

POLICY_FAULTS = ("unreachable", "timeout", "server_error", "malformed")
_MENDS = ("glitch", "range")
_STATUS_FIELDS = {
    "commanded_rate": "The rate that the operator asked for; 0 is paused.",
    "allowed_rate": "The lowest of the commanded rate and all limits.",
    "realized_rate": "Source steps of motion commanded in the last second, over the policy's Hz.",
    "driver_connected": "1 while a driver's stream is open.",
    "policy_connected": "1 while a policy listens or submits.",
}

_Label = TypeVar("_Label", bound=str)


class _Registry(CollectorRegistry):
    """A scrape takes milliseconds, so it is written between the ticks, a metric at a time."""

    def __init__(self, schedule: TickSchedule) -> None:
        super().__init__()
        self._schedule = schedule

    def collect(self) -> Iterator[Metric]:
        for metric in super().collect():
            self._schedule.give_way(BRIEF)
            yield metric


class Metrics(Collector):
    """One sidecar's registry. `docs/metrics.md` lists what it holds."""

    def __init__(
        self,
        status: Callable[[], Status],
        totals: Totals,
        episodes: EpisodeLog,
        lock: AbstractContextManager[object],
        schedule: TickSchedule,
    ) -> None:
        self._status, self._totals, self._lock = status, totals, lock
        self._episodes = episodes
        self.registry = registry = _Registry(schedule)
        registry.register(self)
        ProcessCollector(registry=registry)
        self.inconsistency = Histogram(
            "freespeed_inconsistency",
            "The paper's score of each chunk taken, from 0 (straight) to 2 (a reversal).",
            buckets=(0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2),
            registry=registry,
        )
        self.tick_lateness = Histogram(
            "freespeed_tick_lateness_seconds",
            "How long after its deadline each command left, on the sidecar's clock.",
            buckets=(0.0001, 0.00025, 0.0005, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1),
            registry=registry,
        )
        self.policy_latency = Histogram(
            "freespeed_policy_latency_seconds",
            "The time from an observation to the chunk that answers it.",
            buckets=(0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.5, 1, 2, 5),
            registry=registry,
        )
        self.episode_seconds = Histogram(
            "freespeed_episode_seconds",
            "The time of each episode in which the robot moved, without pauses.",
            buckets=(1, 2, 3, 5, 7.5, 10, 15, 20, 30, 45, 60, 90, 120, 180, 300, 600),
            registry=registry,
        )
        self.policy_faults = Counter(
            "freespeed_policy_faults",
            "Failures of the policy server that the sidecar is a client of.",
            ["reason"],
            registry=registry,
        )
        for reason in POLICY_FAULTS:
            self.policy_faults.labels(reason)

    def collect(self) -> Iterator[Metric]:
        with self._lock:
            status, totals = self._status(), self._totals.copy()
        for name, text in _STATUS_FIELDS.items():
            yield GaugeMetricFamily(f"freespeed_{name}", text, float(getattr(status, name)))
        yield GaugeMetricFamily(
            "freespeed_blocked",
            "1 while the arm is far behind its targets and makes no progress.",
            float(status.limited_by is LimitedBy.BLOCKED),
        )
        yield GaugeMetricFamily(
            "freespeed_response_disagrees",
            "1 while the measured state disagrees with the response, which is then not used.",
            float(status.response is ResponseUse.DISAGREES),
        )
        for name, text, value in (
            ("source_steps", "Source steps that commands have covered.", totals.source_steps),
            ("commands", "Commands sent, holds included.", totals.commands),
            ("chunks", "Chunks taken.", totals.chunks),
            ("drivers_lost", "Times that a driver left or fell silent.", totals.drivers_lost),
            ("response_fallbacks", "Times that it came to disagree.", totals.fallbacks),
        ):
            yield CounterMetricFamily(f"freespeed_{name}", text, value)
        state = GaugeMetricFamily("freespeed_state", "1 for the state now.", labels=["state"])
        for each in State:
            state.add_metric([each.value], float(each is status.state))
        yield state
        yield from _limits(status)
        yield from _figures(status)
        yield from _outcomes(self._episodes, status.resume_rate)
        yield _by("holds", "Commands that were holds.", "reason", Hold, totals.holds)
        yield _by("refusals", "Input that was refused.", "reason", Reason, totals.refusals)
        yield _by("mended_rows", "Rows that were mended.", "cause", _MENDS, totals.mended)
        causes = [cause for cause in LimitedBy if cause not in (LimitedBy.NONE, LimitedBy.DRIVER)]
        yield _by(
            "limited_steps", "Commands slower than the rate.", "limit", causes, totals.limited
        )


def _limits(status: Status) -> Iterator[Metric]:
    gauges: dict[str, tuple[str, Callable[[LimitStatus], float]]] = {
        "rate": ("What each limit allows now.", lambda x: x.rate),
        "binding": ("1 for the limit that binds.", lambda x: x.name == status.binding_limit),
        "lease_left_seconds": (
            "Until it lapses; 0 without a running lease.",
            lambda x: x.lease_left,
        ),
        "lapsed": ("1 while it is at its fallback.", lambda x: x.state == "lapsed"),
        "awaited": ("1 while it is required and not set.", lambda x: x.state == "awaited"),
    }
    for name, (text, value) in gauges.items():
        family = GaugeMetricFamily(f"freespeed_limit_{name}", text, labels=["name"])
        for limit in status.limits:
            family.add_metric([limit.name], float(value(limit)))
        yield family


def _figures(status: Status) -> Iterator[Metric]:
    for name, unit, text in (
        ("lag", "_seconds", "By how long each group trails its commands, once it follows."),
        ("delay", "_seconds", "How long each group takes to begin to follow."),
        ("top_speed", "", "The speed at which a group saturates, in its units a second."),
        ("travel_time", "_seconds", "How long each gripper's fingers take."),
    ):
        labels = ["group", "axis", "source"]
        family = GaugeMetricFamily(f"freespeed_{name}{unit}", text, labels=labels)
        for figure in (figure for figure in status.figures if figure.name == name):
            source = "learnt" if figure.learnt else "stated"
            for index, value in enumerate(figure.values):
                if value or name != "top_speed":
                    axis = str(index) if figure.values[1:] else "all"
                    family.add_metric([figure.group, axis, source], value)
        yield family


def _outcomes(episodes: EpisodeLog, rate: float) -> Iterator[Metric]:
    yield _by("episodes", "Episodes, by first outcome.", "outcome", OUTCOMES, episodes.reported)
    table = episodes.compare().table
    now = table.get(rate)
    losses = [loss_interval(x, now)[0] for x in table.values() if now and x.rate < rate]
    speed_up, success = (now.speed_up or None, now.success) if now else (None, None)
    for name, text, value in (
        ("task_rate", "The time to success at 1x over that at this rate.", speed_up),
        ("success_ratio", "The share of this rate's episodes that succeeded.", success),
        ("success_loss_ratio", "The share surely lost against a lower rate.", max([0.0, *losses])),
    ):
        yield GaugeMetricFamily(f"freespeed_{name}", text, value)


def _by(
    name: str, text: str, label: str, values: Iterable[_Label], counts: Mapping[_Label, int]
) -> Metric:
    family = CounterMetricFamily(f"freespeed_{name}", text, labels=[label])
    for value in values:
        family.add_metric([getattr(value, "value", value)], counts.get(value, 0))
    return family
