"""Why a chunk, rate, state or stream was not taken."""

from enum import Enum

from freespeed.errors import FreeSpeedError

_OVERTAKEN = "the chunk was planned before a pause, a reset or the loss of a driver"


class Reason(str, Enum):
    """The cause of a refusal. The values are metric labels and travel on the wire."""

    EMPTY = "empty"
    WRONG_SHAPE = "wrong_shape"
    NOT_FINITE = "not_finite"
    TOO_LARGE = "too_large"
    JUMP = "jump"
    OUT_OF_BOUNDS = "out_of_bounds"
    STALE = "stale"
    OLD_EPISODE = "old_episode"
    PAUSED = "paused"
    BAD_RATE = "bad_rate"
    BAD_STATE = "bad_state"
    BAD_REQUEST = "bad_request"
    BUSY = "busy"


class RefusalError(FreeSpeedError, ValueError):
    """Input that was refused whole, and changed nothing.

    Attributes:
        reason: One word for the kind of fault, such as `jump`.
        message: The cause, for a person.
    """

    def __init__(self, reason: Reason, message: str) -> None:
        super().__init__(reason, message)
        self.reason = reason
        self.message = message

    def __str__(self) -> str:
        return self.message


class OvertakenError(RefusalError):
    """A chunk that was being planned when a reset, a pause or a lost driver came.

    That is nobody's fault, so it is no problem in the status, and is not counted.
    """

    def __init__(self, reason: Reason = Reason.STALE, message: str = _OVERTAKEN) -> None:
        super().__init__(reason, message)
