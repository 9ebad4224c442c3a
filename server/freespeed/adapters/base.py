"""What the sidecar asks of a policy server, and how one fails."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol, runtime_checkable

from numpy.typing import NDArray

from freespeed.errors import FreeSpeedError
from freespeed.motion.profile import Profile

Observation = Mapping[str, NDArray[Any] | str]
Reason = Literal["unreachable", "timeout", "server_error", "malformed"]

MAX_MESSAGE_CHARS = 400
MAX_TIMEOUT = 3600.0


@dataclass(frozen=True)
class ActionLayout:
    """What an adapter needs to know of the profile."""

    width: int
    hz: float
    groups: Mapping[str, tuple[int, ...]]
    """The columns of each named group."""
    names: Sequence[str] = ()
    """That of each column."""
    grippers: Sequence[int] = ()
    """The columns that are grippers."""

    @classmethod
    def of(cls, profile: Profile) -> "ActionLayout":
        names, grippers = profile.column_names, profile.gripper_columns
        return cls(profile.width, profile.hz, profile.named_columns, names, grippers)


class PolicyServer(Protocol):
    """A synchronous client of one policy. Only `close` may overlap another call."""

    def connect(self) -> Mapping[str, object]:
        """Open the link and return the server's metadata. Called again after `close`."""

    def infer(self, observation: Observation) -> NDArray[Any]:
        """Return the chunk for `observation`, of shape (rows, width)."""

    def reset(self) -> None:
        """Start a new episode."""

    def close(self) -> None:
        """Drop the link, if there is one, and end a call that blocks in another thread."""


@runtime_checkable
class Recalling(Protocol):
    """A `PolicyServer` that stacks the frames itself, a source step apart."""

    span: int
    """Once connected: how many source steps they reach back."""

    def recall(self, times: Sequence[float], earlier: Sequence[Observation]) -> None:
        """What came before the next observation. `times` are in source steps, its own the last."""


class PolicyServerError(FreeSpeedError):
    """A failed call. Its text is one printable line of bounded length, whatever a peer sent."""

    def __init__(self, reason: Reason, detail: str) -> None:
        line = " ".join(detail[:MAX_MESSAGE_CHARS].split())
        super().__init__("".join(char if char.isprintable() else "?" for char in line))
        self.reason: Reason = reason
        self.detail = detail  # Uncut, so that a secret can be found whole and removed.


def reported(text: object, reason: Reason = "server_error") -> PolicyServerError:
    """The error for a failure that the server reported: the last line of its traceback."""
    last_line = str(text).strip().rpartition("\n")[2]
    return PolicyServerError(reason, f"the server reported: {last_line}")


class failing_as:
    """Turns a library's `errors` into ours. A generator would cost each message thrice as much."""

    def __init__(self, reason: Reason, what: str, *errors: type[Exception]) -> None:
        self.reason, self.what, self.errors = reason, what, errors

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, self.errors) and not isinstance(error, PolicyServerError):
            cause = str(error) or type(error).__name__
            raise PolicyServerError(self.reason, f"{self.what}: {cause}") from error
