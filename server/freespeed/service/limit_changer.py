"""SetLimit: lowering or renewing a limit is never refused for its pace."""

import math
from collections.abc import Mapping

from freespeed.engine import events
from freespeed.engine.limits import MAX_NAME_LENGTH, Limit
from freespeed.service.hub import Hub
from freespeed.service.logs import log
from freespeed.service.quotas import Changes
from freespeed.service.state_file import WAIT_SECONDS, StateFile
from freespeed_client.v1 import speed_control_pb2 as pb


class LimitChanger:
    """Changes a limit at once. Only the answer to one that the state file lacks ever waits."""

    def __init__(self, hub: Hub, state: StateFile) -> None:
        self._hub, self._state, self._changes = hub, state, Changes()

    def change(self, request: pb.SetLimitRequest, who: Mapping[str, str]) -> pb.SetLimitResponse:
        """Carry out `request`, or raise a RefusalError."""
        hub, engine, state, event = self._hub, self._hub.engine, self._state, _event(request)
        with self._changes.slow_to_refuse(), hub.lock:
            old = engine.rates.limits.get(event.name)
            # Against what its source last set, so that a lapse never makes a renewal a speed-up.
            existed = old is not None and old.rate is not None
            faster = old and old.rate is not None and (request.clear or request.rate > old.rate)
            if faster and hub.timed and (refusal := self._changes.refuse_speed_up()):
                raise hub.count(refusal)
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
                existed=existed,
            )
        if slows:
            # A source that waited for long would miss its next renewal.
            with self._changes.seat() as seated:
                state.wait(min(WAIT_SECONDS, request.lease / 4 or math.inf) if seated else 0)
        response.remembered, response.storage_problem = state.remembers, state.problem
        return response


def _event(request: pb.SetLimitRequest) -> events.SetLimit | events.ClearLimit:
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
