"""With a response: when the commands make up for it, and when they go back to the path."""

import numpy as np

from freespeed.engine.agreement import Agreement, ResponseUse
from freespeed.engine.governor import Governor
from freespeed.engine.lead import Lead
from freespeed.engine.marks import Mark
from freespeed.engine.supervisor import Supervisor
from freespeed.engine.tracker import Tracker
from freespeed.motion.rules.envelope import TINY
from freespeed.motion.space import Row, Space

_OVERRUN = 0.5
"""In top steps."""
_SLOWEST = 0.1
"""The share of the rate's top step at which the end of a path is caught up with, at least."""


class Leader:
    """Stands between the path's command and the tracker's smoothing."""

    def __init__(
        self, space: Space, lead: Lead, governor: Governor, tracker: Tracker, supervisor: Supervisor
    ) -> None:
        self.lead, self.agreement = lead, Agreement(space, lead.model, lead.robot)
        self._governor, self._tracker, self._supervisor = governor, tracker, supervisor
        self._space, self._targets = space, bool(space.targets)
        self.measured: tuple[Mark, Row] | None = None
        """The last measured state of the targets, and how far the commands had come by then."""
        self._fast = False
        """Whether the offset was taken on to go faster than 1×."""
        self._ahead: bool | None = False
        """Whether it also lay ahead of the path when the tracking ended; None while it goes on."""
        self._giving_up, self._for_rate = 0, 0.0
        """For how many ticks it has been shrinking, and at what rate."""

    @property
    def use(self) -> ResponseUse:
        """What is made of the response."""
        return self.agreement.use if self.lead.tracking else ResponseUse.DISAGREES

    @property
    def overruns(self) -> bool:
        """Whether the robot would come to rest well past the cursor, if the commands ceased."""
        return self._leads() and self.lead.offset_size > _OVERRUN

    def correct(self) -> None:
        """Put the modelled robot where the real one was measured, from which a policy plans.

        Otherwise an arm that has fallen behind the model seems to be told to turn back.
        """
        mark, state = self.measured or (None, ())
        if mark and mark.action and mark.modelled:
            gap = np.take(self._space.gap(state, mark.action), self.lead.model.columns)
            self.lead.robot.correct(mark.modelled[1], gap)

    def returning(self, dry: bool, owed: bool) -> bool:
        """Whether the offset is to be given up while the cursor stands still.

        A stop, or a queue that has run `dry`, takes back what was added for speed. Neither catches
        up, unless the end of the path is `owed`: a policy plans on from where the robot is.
        """
        lead = self.lead
        if not (lead.off_path and lead.last) or lead.stuck:
            return False
        return dry and (owed or self._fast) if self._governor.rate else self._leads()

    def send(self, before: Row, action: Row, begin: float | None, stride: float, dry: bool) -> Row:
        """What goes out for the path's `action`, which follows `before`.

        It tracks the stretch from `begin` to the cursor. With None, it goes back to the path:
        within the time of a ramp, or at the robot's own slow speed if the queue is `dry`.
        """
        lead, governor = self.lead, self._governor
        last = lead.last or before
        if governor.rate and begin is not None:
            self._giving_up, self._fast, self._ahead = 0, governor.rate > 1, None
            change = lead.tracked(governor.timetable, begin, governor.position, governor.ramping)
        elif self._leads() or (governor.rate and (self._fast or not dry)):
            self._giving_up = self._giving_up + 1 if governor.rate == self._for_rate else 1
            self._for_rate, ticks_left = governor.rate, governor.ramp_ticks - self._giving_up
            change = lead.given_up(1 / max(1, ticks_left), 1.0)
        else:
            speed = max(lead.speed, _SLOWEST * governor.rate)
            change = lead.given_up(0.0, speed if governor.rate and not stride else 0.0)
        return self._tracker.send(last, lead.offset_by(change, last, action, stride, self._fits))

    def _leads(self) -> bool:
        """A speed-up brakes too, and limits hold it back: then the offset lies behind."""
        if self._ahead is None:
            self._ahead = self._fast and self.lead.ahead
        return self._ahead

    def _fits(self, before: Row, action: Row) -> bool:
        if self._tracker.size(before, action, self._governor.slow_rate) > 1 + TINY:
            return False
        return not self._targets or self._supervisor.share(before, action) >= 1
