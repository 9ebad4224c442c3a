"""Past observations one source step apart, for a policy that sees several frames."""

import math
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from freespeed_client.command import Command
from freespeed_client.errors import ClientError

MAX_SPAN = 100
"""The most source steps that the frames may reach back."""
_CLOSEST = 0.2
"""Of observations fewer source steps apart than this, as from a fast driver, only some are kept."""
_SEAM = 0.25
"""The most radians by which an angle is taken to turn between two observations."""
_IMAGE_SIDE = 16
"""An array with two axes this long or longer is an image, whatever its type."""


class HistoryError(ClientError, ValueError):
    """Frames that cannot be asked for, or observations that cannot be stacked."""


class History:
    """Stacks observations on a first axis, oldest first, as they would have been seen at 1×.

    A policy reads the arm's speed from its frames. Those of consecutive ticks would show it a speed
    that it never met. Floats are interpolated; images and whole numbers are those of the nearest
    observation; text is the newest, and is not stacked. An observation is an array, or mappings of
    them.
    """

    def __init__(self, frames: int | Sequence[int], tick: float = 1.0) -> None:
        """`frames` is how many, or the source steps at which they lie, such as (-4, 0).

        `tick` is the policy's Hz over the driver's. Frames may reach 100 source steps back, and a
        bad argument raises a ValueError.
        """
        if not 0 < tick < math.inf:
            raise HistoryError(f"tick must be a number above 0, not {tick}")
        self._offsets, self._tick = check_frames(frames), tick
        self.reset()

    def reset(self) -> None:
        """Forget everything. Until there is enough again, the oldest observation is repeated."""
        self._recent = Recent(-min(self._offsets))
        self._episode, self._held = 0, 0

    def add(self, observation: Any, after: Command | float | None) -> Any:
        """`note`, and then `stacked`."""
        self.note(observation, after)
        return self.stacked()

    def note(self, observation: Any, after: Command | float | None) -> None:
        """Keep a copy of what was observed `after` a command, or after that many source steps.

        None stands for the start of an episode. So does a command of another episode, and a
        position before the last. A hold counts as a tick at 1× in which the arm stood still.
        """
        if after is None:
            self.reset()
        elif isinstance(after, Command):
            if self._episode not in (0, after.episode):
                self.reset()
            self._episode, self._held = after.episode, self._held + after.hold
            after = after.source_position
        if not math.isfinite(time := float(after or 0.0) + self._held * self._tick):
            raise HistoryError(f"a source position must be finite, not {time}")
        self._recent.add(time, deepcopy(observation))

    def stacked(self) -> Any:
        """The frames up to the last observation: each array in it has the shape (frames, ...)."""
        return stack(self._recent.times, self._recent.observations, self._offsets)


class Recent:
    """The observations of the last `span` source steps, and one more. They may be of any kind."""

    def __init__(self, span: int) -> None:
        self._span = span
        self.times: list[float] = []
        self.observations: list[Any] = []

    def add(self, time: float, observation: Any) -> None:
        """One that was made after that many source steps. Fewer than before begin anew."""
        times, kept = self.times, len(self.times)
        crowded = kept > 1 and times[-1] - times[-2] < _CLOSEST - 1e-9
        if times and time < times[-1]:
            kept = 0
        elif times and (crowded or time == times[-1]):
            kept -= 1
        first = max(0, bisect_left(times, time - self._span, hi=kept) - 1)
        # New lists, so that whoever holds the old ones may read them on another thread.
        self.times = [*times[first:kept], time]
        self.observations = [*self.observations[first:kept], observation]


def check_frames(frames: int | Sequence[int]) -> tuple[int, ...]:
    """The source step of each frame, with the newest possible at 0."""
    offsets = range(1 - frames, 1) if isinstance(frames, int | np.integer) else frames
    if not (
        isinstance(offsets, Sequence)
        and 0 < len(offsets[: MAX_SPAN + 2]) <= MAX_SPAN + 1
        and all(isinstance(at, int | np.integer) and -MAX_SPAN <= at <= 0 for at in offsets)
    ):
        raise HistoryError(
            f"frames must be a count from 1 to {MAX_SPAN + 1}, or source steps from -{MAX_SPAN} "
            f"to 0, not {frames!r:.80}"
        )
    return tuple(offsets)


def stack(times: Sequence[float], observations: Sequence[Any], offsets: Sequence[int]) -> Any:
    """The frames at `offsets` from the last of `observations`, which were made at `times`."""
    if not times:
        raise HistoryError("nothing has been observed yet")
    earlier, later, shares = [], [], []
    for offset in offsets:
        time = times[-1] + offset
        index = bisect_left(times, time - 1e-9)
        before = max(0, index - 1)
        span = times[index] - times[before]
        earlier.append(observations[before])
        later.append(observations[index])
        shares.append(min(1.0, (time - times[before]) / span) if span else 1.0)
    return _stack(observations[-1], earlier, later, shares, "the observation")


def _stack(
    newest: Any, earlier: list[Any], later: list[Any], shares: list[float], name: str
) -> Any:
    """Each frame lies that share of the way from its `earlier` to its `later` value."""
    if isinstance(newest, Mapping):

        def part(frames: list[Any], key: str) -> list[Any]:
            return [frame.get(key, newest[key]) for frame in frames]

        return {
            key: _stack(value, part(earlier, key), part(later, key), shares, repr(key))
            for key, value in newest.items()
        }
    array = np.asarray(newest)
    if array.dtype.kind not in "biuf":
        return newest
    if any(np.shape(frame) != array.shape for frame in (*earlier, *later)):
        raise HistoryError(f"{name} has changed its shape to {array.shape} within an episode")
    smooth = array.dtype.kind == "f" and sum(side >= _IMAGE_SIDE for side in array.shape) < 2
    frames = np.empty((len(shares), *array.shape), array.dtype)
    for index, (a, b, share) in enumerate(zip(earlier, later, shares, strict=True)):
        frames[index] = b if share >= 0.5 else a
        if smooth and 1e-9 < share < 1 - 1e-9:
            a, b = np.atleast_1d(a, b)
            between = np.where(_respelt(a, b), frames[index], (1 - share) * a + share * b)
            frames[index] = between.reshape(array.shape)
    return frames


def _respelt(a: NDArray[Any], b: NDArray[Any]) -> NDArray[np.bool_]:
    """Which numbers are an angle that has crossed its seam, or a quaternion that changed its sign.

    Halfway between the two spellings lies a rotation that is nowhere near either.
    """
    found: NDArray[np.bool_] = np.abs(np.abs(a - b) - math.tau) < _SEAM
    found &= np.maximum(np.abs(a), np.abs(b)) < math.tau + 0.01
    if a.shape[-1] >= 4:
        aa, bb, ab = (sliding_window_view(x, 4, axis=-1).sum(-1) for x in (a * a, b * b, a * b))
        flipped = (np.abs(aa - 1) < 1e-3) & (np.abs(bb - 1) < 1e-3) & (ab < -0.9)
        for first in range(4):
            found[..., first : first + flipped.shape[-1]] |= flipped
    return found
