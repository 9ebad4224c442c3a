"""The driver's last observations, for a policy server that sees several frames."""

from freespeed.engine.engine import Engine
from freespeed.service.policy_line import Frames, Seen
from freespeed_client.history import Recent


class Past:
    """Keeps them as they came, and so costs a tick next to nothing."""

    def __init__(self, engine: Engine, span: int) -> None:
        self._engine, self._span = engine, span
        self._recent, self._epoch = Recent(span), engine.epoch
        self._number = 0

    def up_to(self, observation: Seen | None, number: int) -> Frames | None:
        """Those up to the driver's latest, which has that `number`. An interruption ends them."""
        engine = self._engine
        if engine.epoch != self._epoch:
            self._recent, self._epoch = Recent(self._span), engine.epoch
        if number != self._number and observation is not None:
            self._recent.add(engine.executed_steps, observation)
        self._number, recent = number, self._recent
        return Frames(recent.times, recent.observations) if recent.times else None
