"""Drives a LeRobot `Robot` or a Gymnasium environment from the sidecar. Imports neither library."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from freespeed_client.arrays import Observation
from freespeed_client.command import Command
from freespeed_client.connection import DEFAULT_ADDRESS
from freespeed_client.driver import DriverClient
from freespeed_client.errors import RefusedError


class Robot(Protocol):
    """The part of LeRobot's `Robot` that is used."""

    @property
    def action_features(self) -> Mapping[str, Any]: ...

    @property
    def observation_features(self) -> Mapping[str, Any]: ...

    def get_observation(self) -> Mapping[str, Any]: ...

    def send_action(self, action: dict[str, Any]) -> object: ...


class DrivenEpisode(NamedTuple):
    """How an episode went. `info` is that of its last step."""

    steps: int
    reward: float
    terminated: bool
    info: Mapping[str, Any]


def drive_robot(
    robot: Robot,
    address: str = DEFAULT_ADDRESS,
    *,
    prompt: str | None = None,
    observe: Callable[[Mapping[str, Any]], Observation] | None = None,
    until: Callable[[Command], object] = lambda command: False,
    **client: Any,
) -> None:
    """Send each command to a connected `robot`, on the sidecar's clock, until `until` is true.

    The profile's columns are the robot's `action_features`: by name if the profile has those names,
    and else in their order. The policy sees `observation.state` and `observation.images.NAME`, as
    in a LeRobot data set, or else what `observe` makes of the robot's reading. Other keywords go to
    `DriverClient`.
    """
    names = list(robot.action_features)
    with DriverClient(address, clock="sidecar", **client) as driver:
        _check_width(driver, len(names), f"the robot's action ({', '.join(names)})")
        names = _in_order(names, driver.status().profile_fields)
        # Under any other name, a reading beside increments may be a step, and not a place.
        places = "state" not in client and all(name.endswith((".pos", ".vel")) for name in names)
        sent: dict[str, float] = {}

        def send(action: NDArray[np.float64]) -> None:
            sent.update(zip(names, action.tolist(), strict=True))
            robot.send_action(dict(sent))

        try:
            while True:
                reading = robot.get_observation()
                seen = observe(reading) if observe else _as_data_set(robot, reading, names)
                measures = driver.needs_state or (places and reading.keys() >= set(names))
                state = _measured(reading, names) if measures else None
                command = driver.step(state, _with_prompt(seen, prompt))
                if command.action is not None:
                    send(command.action)
                if until(command):
                    return
        finally:
            while driver.braking and (hold := driver.hold()) is not None:
                send(hold)
                time.sleep(1 / driver.hz)
            # Wheels keep their last velocity until they are told otherwise.
            if stopped := {name: 0.0 for name in sent if name.endswith(".vel") and sent[name]}:
                robot.send_action(sent | stopped)


def drive_env(
    env: Any,
    address: str = DEFAULT_ADDRESS,
    *,
    seeds: Iterable[int | None] = (None,),
    max_steps: int | None = None,
    prompt: str | None = None,
    observe: Callable[[Any], Observation] | None = None,
    state: Callable[[Any], ArrayLike] | None = None,
    **client: Any,
) -> list[DrivenEpisode]:
    """Run one episode of a Gymnasium `env` for each seed, in lockstep.

    The policy sees the environment's dictionary, with nested keys spelt `outer.inner` (anything
    else is under `observation`), or else what `observe` makes of it. A profile with targets needs
    `state`, which picks the measured state out of it, and the sidecar learns nothing without it.
    A `Dict` of actions is filled from the profile's groups of the same names. The last step's
    `is_success` or `success` goes into the sidecar's episode log. Other keywords go to
    `DriverClient`.
    """
    space, episodes = env.action_space, []
    with DriverClient(address, clock="driver", lockstep=True, **client) as driver:
        as_action = _action_maker(driver, space)
        if driver.needs_state and state is None:
            raise RefusedError("bad_state", "the profile has targets, so drive_env needs `state`")
        for seed in seeds:
            reading, info = env.reset(seed=seed)
            driver.reset()
            steps, total, terminated, truncated = 0, 0.0, False, False
            while not (terminated or truncated or steps == max_steps):
                seen = observe(reading) if observe else dict(_flat(reading))
                command = driver.step(state(reading) if state else None, _with_prompt(seen, prompt))
                if command.hold:
                    time.sleep(1 / driver.hz)  # Holds come at once, and would use up the episode.
                if command.action is not None:
                    reading, reward, terminated, truncated, info = env.step(
                        as_action(command.action)
                    )
                    steps, total = steps + 1, total + float(reward)
                elif command.hold_reason == "chunk_refused":
                    problem = driver.status().problem
                    raise RefusedError("bad_request", f"the first chunk was refused: {problem}")
            episodes.append(DrivenEpisode(steps, total, bool(terminated), info))
            if (success := info.get("is_success", info.get("success"))) is not None:
                driver.reset("success" if success else "failure")
    return episodes


def _in_order(names: list[str], profile: Mapping[str, Any]) -> list[str]:
    """The robot's `names`, as the profile has them. Refuses some that it has elsewhere."""
    named = [group for group in profile["groups"] if "names" in group]
    places = {n: c for g in named for n, c in zip(g["names"], g["columns"], strict=True)}
    if set(places) == set(names):
        return sorted(names, key=places.__getitem__)
    if moved := [name for column, name in enumerate(names) if places.get(name, column) != column]:
        raise RefusedError(
            "wrong_shape",
            f"the robot has {', '.join(moved)} in other columns than the profile does: give the "
            f"profile the robot's names, which are {', '.join(names)}",
        )
    return names


def _action_maker(driver: DriverClient, space: Any) -> Callable[[NDArray[np.float64]], Any]:
    """A function from a command's row to a member of `space`."""
    if not isinstance(space, Mapping):
        _check_width(driver, _size(space), "the environment's action")
        return lambda row: _member(row, space)
    profile = driver.status().profile_fields
    own = {group["name"]: group["columns"] for group in profile["groups"]}
    wanted = {key.removeprefix("action."): _size(part) for key, part in space.items()}
    groups = profile["policy_groups"] if set(profile["policy_groups"]) == set(wanted) else own
    if (offered := {name: len(columns) for name, columns in groups.items()}) == wanted:
        parts = [(key, groups[key.removeprefix("action.")]) for key in space]
        return lambda row: {key: _member(row[columns], space[key]) for key, columns in parts}
    raise RefusedError(
        "wrong_shape",
        f"the environment's actions have the widths {wanted}, but the profile's groups {offered}: "
        "name the environment's in the profile's [policy_groups]",
    )


def _size(space: Any) -> int:
    if space.shape is None:
        raise RefusedError("wrong_shape", f"drive_env cannot make an action of the space {space}")
    return int(np.prod(space.shape))


def _member(values: NDArray[np.float64], space: Any) -> Any:
    whole = np.issubdtype(space.dtype, np.integer)
    return (np.rint(values) if whole else values).astype(space.dtype).reshape(space.shape)[()]


def _check_width(driver: DriverClient, width: int, what: str) -> None:
    if width != driver.width:
        raise RefusedError(
            "wrong_shape", f"{what} has {width} values, but the profile has {driver.width} columns"
        )


def _with_prompt(observation: Observation, prompt: str | None) -> Observation:
    return observation if prompt is None else {**observation, "prompt": prompt}


def _as_data_set(robot: Robot, reading: Mapping[str, Any], names: list[str]) -> Observation:
    features = robot.observation_features.items()
    numbers = [name for name, kind in features if kind is float]
    state = [reading[name] for name in (names if set(names) == set(numbers) else numbers)]
    images = {name: reading[name] for name, kind in features if isinstance(kind, tuple)}
    return {
        "observation.state": np.array(state, np.float32),
        **dict(_flat(images, "observation.images")),
    }


def _measured(reading: Mapping[str, Any], names: list[str]) -> list[float]:
    if missing := [name for name in names if name not in reading]:
        raise RefusedError(
            "bad_state", f"the profile has targets, but the robot does not measure {missing}"
        )
    return [reading[name] for name in names]


def _flat(value: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(value, Mapping):
        for key, inner in value.items():
            yield from _flat(inner, f"{name}.{key}" if name else str(key))
    else:
        yield name or "observation", value
