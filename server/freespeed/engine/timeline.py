"""Whether a chunk was planned for the world as it is now."""

import math

from freespeed.engine.messages import Submission
from freespeed.motion.refusal import Reason, RefusalError


class Timeline:
    """Counts episodes, and the interruptions after which no earlier plan may run."""

    def __init__(self, max_age: float) -> None:
        self.episode = 1
        self.epoch = 1
        self._max_age, self._interrupted_at = max_age, -math.inf

    def interrupt(self, now: float) -> None:
        """A pause, a resume, a reset or a lost driver."""
        self.epoch += 1
        self._interrupted_at = now

    def check_episode(self, about: Submission) -> None:
        """Refuse a chunk of another episode."""
        if about.episode not in (None, self.episode):
            raise RefusalError(
                Reason.OLD_EPISODE,
                f"the chunk is for episode {about.episode}, and this is episode {self.episode}",
            )

    def check_fresh(self, now: float, epoch: int | None, age: float) -> None:
        """Refuse a chunk whose observation is too old, or came before an interruption."""
        if epoch not in (None, self.epoch) or (age and now - age < self._interrupted_at):
            raise RefusalError(
                Reason.STALE,
                "the chunk was planned before a pause, a reset or the loss of a driver",
            )
        if age > self._max_age:
            raise RefusalError(
                Reason.STALE,
                f"the chunk is {age:.1f} s old; the limit (max-age) is {self._max_age:g} s",
            )
