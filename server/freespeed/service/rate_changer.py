"""SetRate: a pause or a slow-down is never refused for its pace, and outlasts a crash."""

import time
from collections.abc import Mapping

from msgspec.structs import replace

from freespeed.motion.refusal import Reason, RefusalError
from freespeed.service.hub import Hub
from freespeed.service.quotas import Changes
from freespeed.service.state_file import WAIT_SECONDS, StateFile
from freespeed_client.v1 import speed_control_pb2 as pb

_LONGEST_WAIT = 1.0


class RateChanger:
    """Changes the rate at once. Only the answer ever waits."""

    def __init__(self, hub: Hub, state: StateFile) -> None:
        self._hub, self._state, self._changes = hub, state, Changes()

    def change(self, request: pb.SetRateRequest, who: Mapping[str, str]) -> pb.SetRateResponse:
        """Carry out `request`, or raise a RefusalError."""
        hub, state = self._hub, self._state
        with self._changes.slow_to_refuse(), hub.lock:
            rates = hub.engine.rates
            rate = request.rate if request.HasField("rate") else None
            if rate and request.only_lower:
                rate = min(rate, rates.resume_rate)
            if request.unless_paused and not rates.commanded:
                raise hub.count(RefusalError(Reason.PAUSED, "the robot was paused first"))
            faster = rates.paused if request.resume else (rate or 0) > rates.resume_rate
            if faster and hub.timed and (refusal := self._changes.refuse_speed_up()):
                raise hub.count(refusal)
            response = self._apply(rate, request.resume, who)
            line, driver = hub.driver, hub.engine.driver
        # Only a driver on a real clock, with a client of ours, brings the rate to the next sidecar.
        line = line if line and line.identity and driver and not driver.lockstep else None
        if not request.answer_at_once:
            with self._changes.seat() as seated:
                began = time.monotonic()
                if seated and line and driver and not faster:
                    timeout = min(driver.expiry, _LONGEST_WAIT)
                    hub.wait_until(lambda: line.remembers or not line.open, timeout=timeout)
                state.wait(began + WAIT_SECONDS - time.monotonic() if seated else 0)
        response.remembered = state.remembers if state.path else bool(line and line.remembers)
        response.storage_problem = state.problem
        return response

    def _apply(
        self, rate: float | None, resume: bool, who: Mapping[str, str]
    ) -> pb.SetRateResponse:
        hub, engine, state = self._hub, self._hub.engine, self._state
        before = hub.resume(who) if resume else hub.set_rate(rate, who)
        if rate:
            state.keep(replace(state.stored, rate=rate))
        else:
            state.keep(replace(state.stored, paused=not resume))
        return pb.SetRateResponse(
            rate=engine.rates.commanded,
            previous_rate=before,
            paused=engine.rates.paused,
            resume_rate=engine.rates.resume_rate,
            allowed_rate=engine.rate,
            binding_limit=engine.binding_limit,
        )
