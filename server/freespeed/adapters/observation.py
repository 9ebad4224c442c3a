"""Picks what a server wants out of the driver's observation, or says what is amiss."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from freespeed.adapters.base import Observation
from freespeed.adapters.wire import malformed

PROMPT = "prompt"
"""The key for the instruction that every adapter understands, beside its server's own."""


class NestedKey(str):
    """A key spelt `outer.inner` that was nested when it came, and can be nested again."""

    path: tuple[str, ...]
    """Its parts, which may hold dots of their own."""

    def __new__(cls, *path: str) -> "NestedKey":
        key = super().__new__(cls, ".".join(path))
        key.path = path
        return key


def nest(observation: Observation, outer: Collection[str]) -> dict[str, Any]:
    """With a map for the keys that came nested, and for those spelt with one of `outer`."""
    message: dict[str, Any] = {}
    for key, value in observation.items():
        path: Sequence[str] = (key,)
        if isinstance(key, NestedKey):
            path = key.path
        elif outer and key.partition(".")[0] in outer:
            path = key.split(".", 1)
        place = message
        for name in path[:-1]:
            place = place.setdefault(name, {})
        place[path[-1]] = value
    return message


def take_array(observation: Observation, key: str, dtype: str) -> NDArray[Any]:
    """The finite array at `key`, as `dtype`. Only floats are converted to: pixels must match."""
    if key not in observation:
        raise malformed(f"the observation lacks '{key}'; it has {_keys(observation)}")
    array = np.asarray(observation[key])
    if array.dtype != dtype and not (np.dtype(dtype).kind == "f" and array.dtype.kind in "biuf"):
        raise malformed(f"the observation's '{key}' must be {dtype}, not {array.dtype}")
    with np.errstate(over="ignore"):
        array = array.astype(dtype, copy=False)
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        raise malformed(f"the observation's '{key}' holds NaN or infinity")
    return array


def take_instruction(observation: Observation, key: str, default: str | None = None) -> str:
    """The text at `key`, or else at `prompt`."""
    text = observation.get(key, observation.get(PROMPT, default))
    if not isinstance(text, str):
        raise malformed(
            f"the observation needs a string at '{key}' or '{PROMPT}'; it has {_keys(observation)}"
        )
    return text


def _keys(observation: Observation) -> str:
    return ", ".join(observation) or "no keys"
