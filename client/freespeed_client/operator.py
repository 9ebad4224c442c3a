"""The operator's side: the rate, the limits, the status and the episode log."""

import logging
from collections.abc import Callable, Iterator
from typing import Any

import grpc

from freespeed_client.answers import LimitAnswer, RateAnswer
from freespeed_client.connection import Client, this_thread
from freespeed_client.episodes import Episodes, LoggedEpisode, TrialStep
from freespeed_client.errors import RefusedError
from freespeed_client.fields import read_fields
from freespeed_client.status import Status
from freespeed_client.v1 import speed_control_pb2 as pb

_log = logging.getLogger("freespeed_client")


class OperatorClient(Client):
    """Sets the rate or a limit, and watches the result. `Client` has its arguments and errors."""

    def set_rate(
        self, rate: float, *, unless_paused: bool = False, only_lower: bool = False
    ) -> RateAnswer:
        """Change the rate at once, and return the rate that the sidecar confirms.

        A pause or a slow-down returns a tick or two later, when the driver has heard of it, unless
        this thread is the one that steps the driver.

        Args:
            rate: 0.2 to 4 times the policy's pace, or 0 to pause. During a pause it becomes the
                rate to resume at, and the answer is 0.
            unless_paused: Have a paused sidecar refuse it instead.
            only_lower: Keep a rate that is lower already.
        """
        driver_closed = getattr(this_thread, "driver_closed", None)
        drives = driver_closed is not None and not driver_closed.is_set()
        try:
            request = pb.SetRateRequest(
                rate=float(rate),
                answer_at_once=drives,
                unless_paused=unless_paused,
                only_lower=only_lower,
            )
        except (TypeError, ValueError, OverflowError):
            raise RefusedError("bad_rate", f"the rate must be a number, not {rate!r}") from None
        answer = RateAnswer.from_message(self._call(self._stub.SetRate, request))
        if request.rate and answer.paused:
            _log.warning("the robot is still paused; resume() will go on at %gx", request.rate)
        if answer.storage_problem and not drives:
            _log.warning("a restart may forget this: %s", answer.storage_problem)
        return answer

    def pause(self) -> RateAnswer:
        """Stop on the path within 0.2 s, until a resume. This is not an emergency stop."""
        return self.set_rate(0)

    def resume(self) -> RateAnswer:
        """End a pause, and go on at the last rate from a fresh chunk. Returns that rate."""
        request = pb.SetRateRequest(resume=True)
        return RateAnswer.from_message(self._call(self._stub.SetRate, request))

    def limit(
        self, name: str, rate: float, lease: float | None = None, fallback: float = 0.0
    ) -> LimitAnswer:
        """Set or renew a ceiling on the rate. The lowest wins. This is not a safety-rated function.

        Args:
            name: Whose limit it is, in 1 to 64 printable characters.
            rate: The highest rate that it allows, from 0 to 4.
            lease: The seconds within which it must be set again; None if it never lapses.
            fallback: The rate that it allows once it has lapsed.
        """
        return self._set_limit(name=name, rate=rate, lease=lease, fallback=fallback)

    def clear_limit(self, name: str) -> LimitAnswer:
        """Take a limit away, if it is there. A required one then allows no motion."""
        return self._set_limit(name=name, clear=True)

    def watch(self, interval: float = 0.1) -> Iterator[Status]:
        """Yield the status every `interval` seconds, from 0.02 to 60, until `close`."""
        request = pb.WatchStatusRequest(interval=interval)
        call = self._call(self._stub.WatchStatus, request, timeout=None)
        try:
            for response in call:
                yield Status.from_message(response.status)
            raise self._explain(None)
        except grpc.RpcError as error:
            if not self._closed.is_set():
                raise self._explain(error) from None
        finally:
            call.cancel()

    def episodes(self, latest: int = 0) -> Episodes:
        """What each rate has given, the trial's next step, and the `latest` so many episodes."""
        request = _request(pb.GetEpisodesRequest, "latest is a count", latest=latest)
        return Episodes.from_message(self._call(self._stub.GetEpisodes, request))

    def set_outcome(self, outcome: str, number: int | None = None) -> LoggedEpisode:
        """Give or correct the outcome of a logged episode, by default the last. Returns it.

        Raises RefusedError for another outcome than "success", "failure" or "discard", or for a
        `number` that the log does not hold.
        """
        form = "an outcome is text and a number counts from 1"
        request = _request(pb.SetOutcomeRequest, form, outcome=outcome, number=number)
        return read_fields(LoggedEpisode, self._call(self._stub.SetOutcome, request).logged)

    def start_trial(self, target: float | None = None, afresh: bool = False) -> TrialStep:
        """Start a trial towards the rate `target`, or go on with one. Returns its next step.

        This changes no rate. With `afresh`, only the episodes from now on count. Raises
        RefusedError for a target that the sidecar would refuse as a rate.
        """
        request = _request(pb.StartTrialRequest, "a target is a rate", target=target, afresh=afresh)
        return read_fields(TrialStep, self._call(self._stub.StartTrial, request).trial)

    def track(self) -> str:
        """The last minute of motion, as JSON for `freespeed explain` of the sidecar's release."""
        return str(self._call(self._stub.GetTrack, pb.GetTrackRequest()).track_json)

    def _set_limit(self, **fields: Any) -> LimitAnswer:
        form = "a limit takes text for its name and numbers for the rest"
        request = _request(pb.SetLimitRequest, form, **fields)
        return LimitAnswer.from_message(self._call(self._stub.SetLimit, request))


def _request(kind: Callable[..., object], form: str, **fields: Any) -> object:
    try:
        return kind(**fields)
    except (TypeError, ValueError, OverflowError):
        raise RefusedError("bad_request", f"{form}, not {fields!r:.200}") from None
