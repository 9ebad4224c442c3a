"""Real-time chunking: a new chunk is made to agree with the rows that the robot is still on.

LeRobot's own client counts in ticks, which are rows only at 1×. Here all counts are source steps.
"""

from typing import Annotated, Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
from msgspec import Meta, Struct
from numpy.typing import NDArray

from freespeed.adapters.wire import malformed

_Count = Annotated[int, Meta(ge=0)]
_MODES = ("rtc_trained", "rtc_guided")


class Progress(NamedTuple):
    """Where the robot was in the chunk that it is on, when an observation was made."""

    newest: bool
    """Whether that is the last reply; else it is the same chunk as before."""
    covered: int
    delay: int
    """The source steps that it will cover before the next reply."""


@runtime_checkable
class Continuing(Protocol):
    """A `PolicyServer` that wants to know."""

    def continue_from(self, progress: Progress | None) -> None:
        """Called before each `infer`."""


class Offer(Struct, kw_only=True):
    """The part of a deployment's capabilities that concerns its modes."""

    modes: tuple[str, ...] = ("chunk",)
    prediction_steps: _Count = 0
    training_max_delay: _Count = 0
    rtc_horizon: _Count = 0
    model_action_dim: _Count | None = None


class Continuation:
    """The session's mode, and the replies that a request may have to continue."""

    def __init__(self, offer: Offer, width: int, wanted: bool) -> None:
        offered = (mode for mode in _MODES if wanted and mode in offer.modes)
        self.mode, self._offer, self._width = next(offered, "chunk"), offer, width
        self.progress: Progress | None = None
        """For the next request; None if the robot is on no chunk of ours."""
        self._newest = self._running = dict[str, NDArray[np.float32]]()

    @property
    def required_capabilities(self) -> list[str]:
        """The server wants to be told that we keep a model's padded rows apart from the robot's."""
        padded = self._offer.model_action_dim not in (None, self._width)
        return ["rtc_model_space_v1"] if self.mode != "chunk" and padded else []

    def fields(self) -> dict[str, object]:
        """Those of the next observation message."""
        progress, self.progress, offer = self.progress, None, self._offer
        if progress is None or progress.newest:
            self._running = self._newest if progress else {}
        rest = {key: rows[progress.covered :] for key, rows in self._running.items() if progress}
        left = len(rest.get("model_continuation", ()))
        if not (progress and left):
            return {"delay": 0}
        delay = min(progress.delay, left)
        if self.mode == "rtc_trained":
            delay = min(delay, offer.training_max_delay, offer.rtc_horizon)
        return {"delay": delay, **rest}

    def note(self, reply: dict[str, Any]) -> None:
        """Keep a reply's rows as the server sent them."""
        if self.mode == "chunk":
            return
        rows, model = reply["canonical_actions"], reply.get("model_actions")
        matrices = all(isinstance(x, np.ndarray) and x.ndim == 2 for x in (rows, model))
        if not (matrices and model is not None and len(model) == len(rows)):
            raise malformed("the reply has no 'model_actions' for each of its rows")
        self._newest = {"model_continuation": model, "canonical_continuation": rows}
