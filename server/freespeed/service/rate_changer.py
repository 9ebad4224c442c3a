"""SetRate: a pause or a slow-down is never refused for its pace, and outlasts a crash."""

import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from freespeed.motion.refusal import Reason, RefusalError
from freespeed.service import quotas
from freespeed.service.hub import Hub
from freespeed_client.v1 import speed_control_pb2 as pb

_LONGEST_WAIT = 1.0
_TOO_MANY = f"too many speed-ups; the limit is {quotas.SPEED_UPS_PER_SECOND} a second"


class RateChanger:
    """Changes the rate at once. Only the answer ever waits."""

    def __init__(self, hub: Hub) -> None:
        self._hub = hub
        self._speed_ups = quotas.Allowance(quotas.SPEED_UPS_PER_SECOND)
        self._seats = threading.Semaphore(quotas.WAITING_RATE_CHANGES)

    def change(self, request: pb.SetRateRequest, who: Mapping[str, str]) -> pb.SetRateResponse:
        """Carry out `request`, or raise a RefusalError."""
        hub, engine = self._hub, self._hub.engine
        try:
            with hub.lock:
                rate = request.rate if request.HasField("rate") else None
                rate = engine.rates.resume_rate if request.resume else rate
                if request.unless_paused and not engine.rate:
                    raise hub.count(RefusalError(Reason.PAUSED, "the robot was paused first"))
                faster = rate is not None and rate > engine.rate
                if faster and hub.timed and not self._speed_ups.take():
                    raise hub.count(RefusalError(Reason.BUSY, _TOO_MANY))
                before = hub.set_rate(rate, who)
                response = pb.SetRateResponse(rate=engine.rate, previous_rate=before)
                line, driver = hub.driver, engine.driver
        except RefusalError:
            with self._seat() as seated:
                time.sleep(quotas.REFUSAL_SECONDS if seated else 0)
            raise
        if line and line.identity and driver and not driver.lockstep:
            if not (faster or request.answer_at_once):
                with self._seat() as seated:
                    timeout = min(driver.expiry, _LONGEST_WAIT) if seated else 0
                    hub.wait_until(lambda: line.remembers or not line.open, timeout=timeout)
            response.remembered = line.remembers
        return response

    @contextmanager
    def _seat(self) -> Iterator[bool]:
        """Whether this call may wait. Some threads always stay free for the next pause."""
        seated = self._seats.acquire(blocking=False)
        try:
            yield seated
        finally:
            if seated:
                self._seats.release()
