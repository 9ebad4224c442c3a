"""Whether a chunk was planned for the world as it is now, and where it goes in the queue."""

import math

from freespeed.engine.driver import Driver
from freespeed.engine.events import Submit
from freespeed.engine.player import Player
from freespeed.engine.queue import REPLACED
from freespeed.engine.requests import Requests
from freespeed.engine.supervisor import leads
from freespeed.motion import splice
from freespeed.motion.checks import GiveWay, check_chunk, check_state
from freespeed.motion.chunk import Chunk
from freespeed.motion.refusal import OvertakenError, Reason, RefusalError

RETRY_SECONDS = 0.5
"""Between chunks that do not help: while the arm is blocked, or one after another is refused."""

Taken = tuple[Chunk, bool, float | None]
"""The fields of a receipt after its number."""


class Intake:
    """Counts episodes and interruptions, and lets no chunk run that is older than either."""

    def __init__(self, player: Player, requests: Requests, max_age: float) -> None:
        self._player, self._requests, self._max_age = player, requests, max_age
        self.episode = self.epoch = 1
        self.refused = False
        """Whether the last chunk that should have run was refused."""
        self.stuck = False
        """Whether the arm is blocked, and it is time to hear what the policy makes of that."""
        self._blocked = False
        self._interrupted_at = self._tried_at = -math.inf
        self._bad_replies = 0

    @property
    def lacks_state(self) -> bool:
        """Whether targets have nowhere to set out from."""
        player = self._player
        return bool(player.space.targets) and not (player.tracker.last or player.supervisor.state)

    def interrupt(self, now: float) -> None:
        """A pause, a resume, a reset or a lost driver."""
        self.epoch += 1
        self._interrupted_at, self._tried_at, self._bad_replies = now, -math.inf, 0
        self.stuck = self._blocked = False
        self._requests.cancel()

    def new_episode(self, now: float) -> None:
        """A reset."""
        self.interrupt(now)
        self.episode, self.refused = self.episode + 1, False

    def note_arm(self, time: float, blocked: bool) -> None:
        """A tick has passed, at that time on the driver's clock."""
        self._blocked, self.stuck = blocked, blocked and time - self._tried_at >= RETRY_SECONDS

    def may_ask(self, time: float, driver: Driver) -> bool:
        """Whether a request could lead to motion."""
        if self.lacks_state or self._player.awaits_arm or (driver.lockstep and self.refused):
            return False
        if driver.lockstep and not self._player.started:
            return True  # Time would stand still for ever.
        futile = self._blocked or self._bad_replies > 1
        return not futile or time - self._tried_at >= RETRY_SECONDS

    def check(self, event: Submit, give_way: GiveWay | None = None) -> Chunk | RefusalError:
        """The first stage. It reads nothing that changes."""
        space = self._player.space
        try:
            return check_chunk(space, event.actions, space.profile.horizon, event.width, give_way)
        except RefusalError as refusal:
            return refusal

    def check_episode(self, event: Submit) -> None:
        """Refuse a chunk of another episode."""
        if event.episode not in (None, self.episode):
            raise RefusalError(
                Reason.OLD_EPISODE,
                f"the chunk is for episode {event.episode}, and this is episode {self.episode}",
            )

    def take(
        self, now: float, time: float, event: Submit, driver: Driver | None, rate: float
    ) -> Taken:
        """Queue a chunk, or switch to a reply. `time` is `now` on the driver's clock."""
        self._tried_at, self.stuck = time, False
        if event.request is None:
            taken = self._queue(now, event, driver)
        else:
            taken = self._switch(time, event, event.request, driver, rate)
        self.refused, self._bad_replies = False, 0
        return taken

    def start(self) -> RefusalError | None:
        """With none under way, set out on the first chunk if there is one. Returns why not."""
        player = self._player
        if not player.queue or self.lacks_state or player.awaits_arm:
            return None
        try:
            player.start()
            player.join_waiting()
        except RefusalError as refusal:
            self.refused = True
            (player.drop_waiting if player.started else player.discard)(refusal.message)
            return refusal
        return None

    def drop_old(self, now: float) -> RefusalError | None:
        """Drop a chunk that has grown too old before it could move the robot, and say so."""
        player = self._player
        for chunk in (player.queue.running, player.queue.waiting):
            if chunk and chunk.observed_at is not None and now - chunk.observed_at > self._max_age:
                why = f"the chunk could not start within {self._max_age:g} s (max-age)"
                (player.discard if chunk is player.queue.running else player.drop_waiting)(why)
                return RefusalError(Reason.STALE, why)
        return None

    def _checked(self, event: Submit) -> Chunk:
        checked = event.checked or self.check(event)
        if isinstance(checked, RefusalError):
            raise checked
        horizon = self._player.dial.plan.horizon
        if horizon and not event.continues and event.skip < horizon:
            checked.horizon = min(checked.horizon, horizon)
        return checked

    def _queue(self, now: float, event: Submit, driver: Driver | None) -> Taken:
        player, chunk = self._player, self._checked(event)
        space, queue = player.space, player.queue
        if not (0 <= event.skip < chunk.horizon and event.age >= 0):
            raise RefusalError(
                Reason.BAD_REQUEST,
                f"skip must be 0 or more and below {chunk.horizon}; age, 0 or more",
            )
        age = 0.0 if driver and driver.lockstep else event.age
        self._check_fresh(now, event.epoch, age)
        chunk.skip, chunk.continues = event.skip, event.continues
        if event.origin is not None:
            chunk.origin = check_state(space, event.origin)
        elif not event.continues:
            chunk.origin = player.supervisor.state
        if age or not (event.continues and queue):  # The rest of a recording has no observation.
            chunk.observed_at = now - age
        if space.targets and not (queue or self.lacks_state):
            splice.check_follows(space, chunk, player.start_for(chunk))
        # While nothing can move, each chunk is planned from the same pose: keep the newest.
        idle = not player.started and (driver is None or self.lacks_state)
        if replaced := bool(queue) and not chunk.continues and (idle or self._retreats(chunk)):
            player.discard(REPLACED)
        replaced |= player.put(chunk)
        if self._requests.live:
            self._requests.cancel()
        return chunk, replaced, None

    def _retreats(self, chunk: Chunk) -> bool:
        """Whether it starts from an arm that is held up, and not from the running chunk's end."""
        player = self._player
        space, state = player.space, player.supervisor.state
        if not (player.started and state and player.supervisor.is_behind(player.last)):
            return False
        rows, first = splice.own_rows(space, chunk, state), int(chunk.skip)
        opening = rows.take(first, first + 1, state)[0].tolist()
        to_arm, to_horizon = (leads(space, x, opening).max() for x in (state, player.horizon_row()))
        return bool(to_arm <= 1 and to_arm < to_horizon)

    def _check_fresh(self, now: float, epoch: int | None, age: float) -> None:
        if epoch not in (None, self.epoch) or (age and now - age < self._interrupted_at):
            raise OvertakenError
        if age > self._max_age:
            raise RefusalError(
                Reason.STALE,
                f"the chunk is {age:.1f} s old; the limit (max-age) is {self._max_age:g} s",
            )

    def _switch(
        self, time: float, event: Submit, request: int, driver: Driver | None, rate: float
    ) -> Taken:
        observed = self._requests.close(request, time)
        assert driver is not None
        self.refused, self._bad_replies = True, self._bad_replies + 1
        chunk = self._checked(event)
        chunk.origin, chunk.observed_at = observed.state, observed.time
        if self.lacks_state:
            raise RefusalError(Reason.BAD_STATE, "there is no measured state to set out from")
        latency = time - observed.time
        self._player.switch(
            chunk, observed.mark, self._requests.schedule(chunk, driver, latency, rate)
        )
        return chunk, False, None if driver.lockstep else latency
