"""What an episode's result depends on, so that a stale one is never reused."""

import hashlib
import inspect
import logging
import uuid
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from freespeed.evaluation.cells import Cell
from freespeed.evaluation.episode import Policy
from freespeed.evaluation.learning import warm_up_seeds
from freespeed.evaluation.task import Job, Rig
from freespeed.motion.profile import Profile

_PACKAGE = Path(__file__).parent.parent

logger = logging.getLogger(__name__)


class Identity:
    """Keys for the cells of one task.

    Weights and scenes can come from anywhere, so they are recognised by what they do in a probe
    episode. A `tag` is the user's word for them instead.
    """

    def __init__(self, rig: Rig, tag: str | None) -> None:
        self._max_steps = rig.max_steps
        if tag is None and (tag := _probe(rig)) != _probe(rig):
            logger.warning(
                "one seed gave two different episodes, so episodes are not fully paired and saved "
                "ones are not reused: give the policy a reset(seed), or resume with --tag NAME"
            )
            tag = uuid.uuid4().hex
        theirs = map(inspect.getmodule, (*rig.factories, rig.env.unwrapped, rig.policy))
        files = [file for module in theirs if (file := getattr(module, "__file__", None))]
        self._task = _digest(
            [
                rig.task.env,
                rig.task.policy,
                rig.settle_steps,
                tag,
                _package_digest(),
                *(Path(file).read_bytes() for file in files),
            ]
        )

    def key(self, profile: Profile, cell: Cell) -> str:
        """The same for two cells exactly when they can share their episodes."""
        budget = cell.budget(self._max_steps)
        terms = [cell.rates, float(cell.latency), budget, warm_up_seeds(profile, cell)]
        return _digest([self._task, profile.json(), cell.rule, *terms])


class _Watched:
    """A policy whose chunks are kept."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self.chunks: list[bytes] = []

    def __getattr__(self, name: str) -> Any:
        return getattr(self._policy, name)

    def __call__(self, observation: Any) -> ArrayLike:
        chunk = self._policy(observation)
        self.chunks.append(np.asarray(chunk, dtype=np.float32).tobytes())
        return chunk


def _package_digest() -> str:
    """All of FreeSpeed: a choice of the files that matter would go stale when code moves."""
    files = (file for file in sorted(_PACKAGE.rglob("*")) if file.is_file())
    return _digest(
        (file.relative_to(_PACKAGE).as_posix(), hashlib.sha256(file.read_bytes()).digest())
        for file in files
        if file.parent.name != "__pycache__"
    )


def _probe(rig: Rig) -> str:
    watched = _Watched(rig.policy)
    episode = rig.run(Job(rig.profile, Cell("vanilla", 1.0), 0), watched)
    return _digest([episode.success, episode.ticks, *watched.chunks])


def _digest(parts: Iterable[object]) -> str:
    return hashlib.sha256(repr(list(parts)).encode()).hexdigest()[:24]
