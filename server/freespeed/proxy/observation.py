"""Reads a stock client's request: the observation, and the measured state in it."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from freespeed.adapters.observation import NestedKey
from freespeed.errors import FreeSpeedError
from freespeed.motion.space import Row, Space
from freespeed.proxy.guess import Guess
from freespeed.service.logs import log
from freespeed_client.arrays import MAX_ENTRIES

Keys = tuple[str, ...]

_NO_STATE = "no state is known, so nothing is learnt or checked of the robot: --proxy-state"


class ProxyError(FreeSpeedError):
    """Settings that the proxy cannot start with, or a request that it cannot answer."""


def flatten(nested: Mapping[str, Any]) -> dict[str, Any]:
    """The observation, with a nested key spelt `outer.inner`. Its arrays are not copied."""
    entries = list(_entries(nested, ()))
    if len(entries) > MAX_ENTRIES:
        raise ProxyError(f"an observation may have {MAX_ENTRIES} entries")
    return dict(entries)


def _entries(nested: Mapping[Any, Any], outer: Keys) -> Iterator[tuple[str, Any]]:
    for key, value in nested.items():
        name = NestedKey(*outer, str(key)) if outer else key
        if isinstance(value, dict):
            yield from _entries(value, (*outer, str(key)))
        elif isinstance(value, (str, np.ndarray)) or _is_numbers(value):
            yield name, value
        else:
            raise ProxyError(f"the observation's {name!r:.80} is neither a string nor numbers")


def _is_numbers(value: object) -> bool:
    try:
        return np.asarray(value).dtype.kind in "biuf"
    except ValueError:
        return False


class State(NamedTuple):
    """What a request says of where the robot is."""

    found: Row | None = None
    """Cut or padded to the action's columns. That is enough to notice a jump."""
    measured: Row | None = None
    """For the engine, which learns from it: only what is known to measure the action's columns."""


class StateReader:
    """Finds the measured state under `keys`, or else under one of the `usual` ones."""

    def __init__(self, space: Space, keys: Keys, usual: tuple[Keys, ...]) -> None:
        self._space, self._keys, self._warned = space, keys, False
        self._guess = Guess(space, named=bool(keys))
        self._choices = [(choice, set(choice)) for choice in ([keys] if keys else usual)]
        # Stock clients report joints. A pose of the same width must not be mistaken for them.
        if not keys and any(g.targets and g.kind != "joints" for g in space.profile.groups):
            raise ProxyError(
                f"profile {space.profile.name} has pose targets, so --proxy-state must name the "
                "observation keys that hold the measured pose"
            )

    def read(self, observation: Mapping[str, Any]) -> State:
        """The state. It is empty only if the profile needs none and no keys were named."""
        space = self._space
        found = [keys for keys, wanted in self._choices if observation.keys() >= wanted]
        if len(found) != 1:
            if not (self._keys or space.targets):
                if not self._warned:
                    self._warned = True
                    log.warning(_NO_STATE)
                return State()
            raise ProxyError(
                "cannot tell the measured state: --proxy-state must name it among the "
                f"observation's keys, which are {list(observation)!r:.300}"
            )
        (keys,) = found
        state: Row = []
        size = 0
        for key in keys:
            if isinstance(observation[key], str):
                raise _bad_state(keys, "is text, not numbers")
            numbers = np.asarray(observation[key], np.float64).ravel()
            state += numbers[: space.width + 1].tolist()
            size += len(numbers)
        if not all(map(math.isfinite, state[: space.width])):
            raise _bad_state(keys, "holds NaN or infinity")
        if space.targets and size != space.width:
            raise _bad_state(
                keys,
                f"has {size} values, but profile {space.profile.name} has {space.width} columns: "
                "see --proxy-state",
            )
        row = state[: space.width] + space.neutral[len(state) :]
        return State(row, row if space.targets else self._guess.measured(row, keys, state, size))


def _bad_state(keys: Keys, flaw: str) -> ProxyError:
    return ProxyError(f"the measured state ({', '.join(keys)}) {flaw}")
