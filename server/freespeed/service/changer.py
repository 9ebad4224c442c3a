"""SetRate and SetLimit. Whatever slows the robot is never refused for its pace, and is stored."""

import math
import time
from collections.abc import Mapping

from msgspec.structs import replace

from freespeed.engine import events
from freespeed.engine.limits import MAX_NAME_LENGTH, Limit
from freespeed.motion.refusal import Reason, RefusalError
from freespeed.service import quotas
from freespeed.service.hub import Hub
from freespeed.service.logs import log
from freespeed.service.state_file import WAIT_SECONDS, StateFile
from freespeed_client.v1 import speed_control_pb2 as pb

_LONGEST_WAIT = 1.0


class Changer:
    """Carries out a request at once, or raises a RefusalError. Only the answer ever waits."""

    def __init__(self, hub: Hub, state: StateFile) -> None:
        self._hub, self._state = hub, state
        self._rate_quota, self._limit_quota = quotas.Changes(), quotas.Changes()

    def set_rate(self, request: pb.SetRateRequest, who: Mapping[str, str]) -> pb.SetRateResponse:
        """The answer to a pause or a slow-down waits for the driver and the state file."""
        hub, engine, state, quota = self._hub, self._hub.engine, self._state, self._rate_quota
        with quota.slow_to_refuse(), hub.lock:
            rates = engine.rates
            rate = request.rate if request.HasField("rate") else None
            if rate and request.only_lower:
                rate = min(rate, rates.resume_rate)
            if request.unless_paused and not rates.commanded:
                raise hub.count(RefusalError(Reason.PAUSED, "the robot was paused first"))
            faster = rates.paused if request.resume else (rate or 0) > rates.resume_rate
            if faster:
                self._allow_speed_up(quota)
            before = hub.resume(who) if request.resume else hub.set_rate(rate, who)
            if rate:
                state.keep(replace(state.stored, rate=rate))
            else:
                state.keep(replace(state.stored, paused=not request.resume))
            response = pb.SetRateResponse(
                rate=engine.rates.commanded,
                previous_rate=before,
                paused=engine.rates.paused,
                resume_rate=engine.rates.resume_rate,
                allowed_rate=engine.rate,
                binding_limit=engine.binding_limit,
            )
            line, driver = hub.driver, engine.driver
        # Only a driver on a real clock, with a client of ours, brings the rate to the next sidecar.
        line = line if line and line.identity and driver and not driver.lockstep else None
        if not request.answer_at_once:
            with quota.seat() as seated:
                began = time.monotonic()
                if seated and line and driver and not faster:
                    timeout = min(driver.expiry, _LONGEST_WAIT)
                    hub.wait_until(lambda: line.remembers or not line.open, timeout=timeout)
                state.wait(began + WAIT_SECONDS - time.monotonic() if seated else 0)
        response.remembered = state.remembers if state.path else bool(line and line.remembers)
        response.storage_problem = state.problem
        return response

    def set_limit(self, request: pb.SetLimitRequest, who: Mapping[str, str]) -> pb.SetLimitResponse:
        """The answer waits only for a lower limit that the state file lacks."""
        hub, engine, state, quota = self._hub, self._hub.engine, self._state, self._limit_quota
        event = _limit_event(request)
        with quota.slow_to_refuse(), hub.lock:
            old = engine.rates.limits.get(event.name)
            # Against what its source last set, so that a lapse never makes a renewal a speed-up.
            old_rate = old.rate if old else None
            if old_rate is not None and (request.clear or request.rate > old_rate):
                self._allow_speed_up(quota)
            hub.handle_or_log(event)
            hub.settle()
            slows = state.keep(state.stored.with_limits(engine.rates.limits))
            if (terms := _terms(engine.rates.limits.get(event.name))) != _terms(old):
                what = "limit cleared" if request.clear else "limit set"
                log.info(what, name=event.name, **terms, allowed_rate=engine.rate, **who)
            response = pb.SetLimitResponse(
                allowed_rate=engine.rate,
                binding_limit=engine.binding_limit,
                paused=engine.rates.paused,
                existed=old_rate is not None,
            )
        if slows:
            # A source that waited for long would miss its next renewal.
            with quota.seat() as seated:
                state.wait(min(WAIT_SECONDS, request.lease / 4 or math.inf) if seated else 0)
        response.remembered, response.storage_problem = state.remembers, state.problem
        return response

    def _allow_speed_up(self, quota: quotas.Changes) -> None:
        if self._hub.timed and not quota.speed_ups.take():
            why = f"too many speed-ups; the limit is {quotas.SPEED_UPS_PER_SECOND} a second"
            raise self._hub.count(RefusalError(Reason.BUSY, why))


def _limit_event(request: pb.SetLimitRequest) -> events.SetLimit | events.ClearLimit:
    name = request.name[: MAX_NAME_LENGTH + 1]  # Of a huge one, just enough to be refused.
    if request.clear:
        return events.ClearLimit(name)
    rate = request.rate if request.HasField("rate") else None
    lease = request.lease if request.HasField("lease") else None
    return events.SetLimit(name, rate, lease, request.fallback)


def _terms(limit: Limit | None) -> dict[str, float | None]:
    if limit is None:
        return {}
    return {"rate": limit.ceiling, "lease": limit.lease, "fallback": limit.fallback}
