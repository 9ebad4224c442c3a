"""What outlasts a reset, so that a replay can begin at one."""

from typing import NamedTuple

from freespeed.engine.messages import Driver


class Conversation(NamedTuple):
    """What is known of the policy, and of the observations that it is asked from."""

    connected: bool
    needs_observation: bool
    latencies: tuple[float, ...]
    """The seconds that the last replies took, oldest first."""
    interval: float | None
    """Seconds between the driver's last two observations: 0 after one, and None before that."""


class Checkpoint(NamedTuple):
    """An engine just after a reset, which empties the queue and forgets where the robot is."""

    rate: float
    resume_rate: float
    episode: int
    epoch: int
    driver: Driver | None
    sequence: int
    unacknowledged: int
    sent_at: float | None
    """The time of the driver's last command, as in `Outbox`."""
    conversation: Conversation
