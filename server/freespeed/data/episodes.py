"""The episodes of a source, as rows of a profile."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from itertools import islice, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from freespeed.data import mismatch, timing
from freespeed.data.columns import Column, arranged, candidates, check_commanded, chosen, keys_in
from freespeed.data.formats import files_of, open_store
from freespeed.data.roles import Role, role_of
from freespeed.data.states import find_state
from freespeed.data.store import DataError, Part, last_number
from freespeed.engine.offline import MAX_RECORDING_ROWS, check_recording
from freespeed.motion.checks import check_rows
from freespeed.motion.names import NamesError, listed, plain
from freespeed.motion.profile import Profile
from freespeed.motion.refusal import Reason, RefusalError
from freespeed.motion.space import Array, Space

SAME_RATE = 0.01
"""How far a source's rate may be from the profile's."""
SAME_MEASURED_RATE = 0.1  # A loop that measures its own time runs a little late.
_NO_EPISODE = -(10**20)
_STATE = "\0state"  # Among the fields, where no source has such a key.


class Choice(NamedTuple):
    """What the user says about a source. `cli/options.py` explains each field."""

    episode: int | None = None
    key: str | None = None
    columns: str | None = None
    hz: float | None = None
    resample: bool = False
    state_columns: str | None = None


@dataclass(frozen=True)
class RecordedEpisode:
    """Rows that follow one another."""

    name: str
    """Where it is from, for a message."""
    number: int
    rows: Array
    """One a step; or, with three axes, logged chunks."""
    states: Array | None
    """The measured state at each step, in the same columns. NaN where nothing was measured."""
    about_states: str
    """For a report: where they are from, or why there are none."""
    names: list[str]
    """Those of its columns; empty if it has none, or the user chose them."""
    hz: float | None
    declared: bool
    """Whether the source or the user states `hz`. Else it is measured, from a column of time."""
    commands: bool
    """Whether the rows are a sidecar's commands, which come at the driver's rate."""
    seconds: Array | None = None
    """The time of each row, if the source tells it and `--hz` does not overrule it."""


def read_episodes(path: Path, profile: Profile | None, choice: Choice) -> Iterator[RecordedEpisode]:
    """The chosen episode, or else all. Without a profile, the columns keep their order."""
    if choice.hz is not None and not 0 < choice.hz < math.inf:
        raise DataError("--hz must be a number above 0")
    with _naming(path):
        files = files_of(path)
        if files and choice.episode is not None:
            numbers = [last_number(file) for file in files]
            if numbers.count(choice.episode) != 1:
                raise _unchosen(choice.episode, numbers)
            files, choice = [files[numbers.index(choice.episode)]], choice._replace(episode=None)
    for file in files or [path]:
        with _naming(file):
            yield from _Reader(file, profile, choice).episodes()


def read_recording(path: Path, space: Space, choice: Choice) -> Array:
    """The rows of one episode, checked, and at the profile's rate."""
    choice = choice._replace(state_columns="")
    first, *more = islice(read_episodes(path, space.profile, choice), 2)
    if more:  # To look for an episode that no source has is refused with those that it has.
        next(read_episodes(path, space.profile, choice._replace(episode=_NO_EPISODE)))
    episode = conformed(first, space, choice)
    try:
        return check_recording(space, episode.rows)
    except RefusalError as error:
        units = error.reason in (Reason.JUMP, Reason.OUT_OF_BOUNDS)
        hint = f". {mismatch.advice(space.profile, episode.rows, episode.names)}" if units else ""
        raise DataError(f"{episode.name}: {error}{hint}") from None


def conformed(episode: RecordedEpisode, space: Space, choice: Choice) -> RecordedEpisode:
    """`episode` at the profile's rate; refused if it is plainly for another profile."""
    profile, hz = space.profile, episode.hz
    if episode.commands and space.has_offsets:
        raise DataError(f"{episode.name}: commands are targets, and cannot be read as offsets")
    tolerance = SAME_RATE if episode.declared or episode.commands else SAME_MEASURED_RATE
    # The gaps between commands are holds, which are left out.
    seconds = None if episode.declared or episode.commands else episode.seconds
    if hz and seconds is not None and timing.is_even(seconds, hz):
        seconds = None
    ways_out = (
        "If the rows are a log of the motion, add --resample. "
        f"If each is one step whatever its time, add --hz {profile.hz:g}"
    )
    other = hz is not None and not math.isclose(hz, profile.hz, rel_tol=tolerance)
    if hz and (choice.resample or episode.commands) and (other or seconds is not None):
        episode = _resampled(episode, space, hz, seconds)
    elif other:
        raise DataError(
            f"{episode.name}: it has {hz:.3g} rows a second, but profile {profile.name} has "
            f"hz = {profile.hz:g}. If the policy runs at {hz:.3g}, `freespeed calibrate --hz "
            f"{hz:.3g}` writes a profile for that. {ways_out}"
        )
    elif seconds is not None and (hz := timing.other_rate(seconds, profile.hz)):
        raise DataError(
            f"{episode.name}: part of it has {hz:.3g} rows a second, but profile {profile.name} "
            f"has hz = {profile.hz:g}. {ways_out}"
        )
    why = mismatch.contradiction(space, episode.rows, episode.names)
    if why := why or (None if choice.columns else mismatch.other_unit(space, episode.rows)):
        hint = mismatch.advice(profile, episode.rows, episode.names)
        raise DataError(f"{episode.name}: it is not for profile {profile.name}: {why}. {hint}")
    return episode


def _resampled(
    episode: RecordedEpisode, space: Space, hz: float, seconds: Array | None
) -> RecordedEpisode:
    try:
        if space.has_offsets:
            raise DataError("offsets cannot be resampled")
        rows = check_rows(space, episode.rows, MAX_RECORDING_ROWS)
        ends = timing.row_ends(space, len(rows), hz, seconds)
        rows = timing.resampled(space, rows, hz, ends, episode.commands)
    except ValueError as error:
        raise DataError(f"{episode.name}: {str(error).replace('the chunk', 'it')}") from None
    states = None if episode.states is None else timing.states_at(episode.states, ends)
    return replace(episode, rows=rows, states=states, hz=space.profile.hz, seconds=None)


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DataError(f"cannot read {error.filename or path}: {error.strerror}") from None
    except DataError as error:
        raise DataError(f"{path}: {error}") from None


def _unchosen(wanted: int, numbers: Sequence[int | None]) -> DataError:
    """For a source whose episodes have those `numbers`, of which none is the `wanted` one."""
    if None in numbers or len(set(numbers)) < len(numbers):
        return DataError("its files' names do not number its episodes: give one of its files")
    first, count = numbers[0] or 0, len(numbers)
    in_turn = count > 2 and list(numbers) == list(range(first, first + count))
    what = "choose one with --episode" if wanted == _NO_EPISODE else f"it has no episode {wanted}"
    spelt = f"{first} to {numbers[-1]}" if in_turn else listed(numbers)
    return DataError(f"{what}; its episodes are {spelt}")


class _Reader:
    """Reads the columns that are needed from one store, and cuts them into episodes."""

    def __init__(self, path: Path, profile: Profile | None, choice: Choice) -> None:
        self._path, self._profile, self._choice = path, profile, choice
        self._store = store = open_store(path)
        self._among = candidates(store, profile, choice.key, choice.columns)
        if choice.columns:
            self._actions = chosen(self._among, profile, choice.columns)
        else:
            self._actions = self._arranged(profile) if profile else self._among
            if not (choice.key or store.actions):
                check_commanded(self._actions, self._among, profile)
        self._states, self._about_states = find_state(
            store.fields, self._actions, self._among, profile, choice.state_columns
        )
        taken = keys_in(self._actions)
        self._singles = [k for k, f in store.fields.items() if f.width == 1 and k not in taken]
        self._hz = choice.hz or store.hz
        clocks = (k for k in self._keys("clock") if timing.is_clock(self._head([Column(k, 0, k)])))
        self._time = self._keys("time")[:1] or [*islice(clocks, 1)]
        self._period = [] if self._time or self._hz else self._keys("period")[:1]
        self._hold = self._keys("hold") if "stride" in map(plain, self._singles) else []

    def episodes(self) -> Iterator[RecordedEpisode]:
        """The chosen one, or else all.

        An episode ends where its number changes or time goes back; without either, an index.
        """
        wanted, labels = self._choice.episode, self._keys("episode")
        rising = self._time or ([] if labels else self._keys("index"))
        keys = keys_in(self._actions) + labels + self._period
        seen: dict[int, None] = {}
        for part in self._store.parts:
            if wanted is not None and part.episode is not None and part.episode != wanted:
                seen[part.episode] = None
                continue
            fields, about = self._read(part, keys, rising)
            for rows in _cut(fields, keys[0], labels, rising):
                own = rows[labels[-1]][0, 0] if labels and labels[-1] in rows else math.nan
                number = int(own) if math.isfinite(own) else len(seen)
                number = number if part.episode is None else part.episode
                seen[number := max(seen) + 1 if number in seen else number] = None
                unclear = number == wanted != own and part.episode is None and not math.isnan(own)
                if unclear and (own % 1 or wanted in fields[labels[-1]]):
                    raise DataError(
                        f"it is not clear which is episode {wanted}: give each episode a whole "
                        f"number of its own in {labels[-1]}, or a file of its own"
                    )
                if wanted in (None, number):
                    yield self._episode(number, rows, about)
                if wanted == number:
                    return
        if not seen:
            raise DataError("it is empty")
        if wanted is not None:
            raise _unchosen(wanted, list(seen))

    def _keys(self, role: Role) -> list[str]:
        return [key for key in self._singles if role_of(key) == role]

    def _arranged(self, profile: Profile) -> list[Column]:
        """The actions in the profile's order. A first column of time without a name is left out."""
        among, names = self._among, [column.name for column in self._among]
        try:
            actions = arranged(among, profile)
        except NamesError as error:
            rows, one_more = self._head(among), not names[0] and len(among) == profile.width + 1
            if one_more and timing.begins_with_time(rows, profile.hz):
                self._among = among[1:]
                return self._among
            raise DataError(
                f"for profile {profile.name}, {error}. {mismatch.advice(profile, rows, names)}; "
                "or choose its actions with --columns"
            ) from None
        for other in (
            mismatch.fitting(self._head(among), names) if len(among) > len(actions) else ()
        ):
            if mismatch.has_names(other, names):
                raise DataError(f"its columns are those of profile {other.name}")
        return actions

    def _head(self, columns: list[Column]) -> Array:
        """The first rows, for a guess at what the columns are; none if they cannot be read."""
        with suppress(DataError):
            return _gather(self._store.parts[0].read(keys_in(columns)), columns)[:100]
        return np.empty((0, len(columns)))

    def _read(self, part: Part, keys: list[str], rising: list[str]) -> tuple[dict[str, Array], str]:
        """Its fields, with the state if that can be read, and a note on the state."""
        try:
            fields = dict(part.read(keys + self._hold + rising))
        except DataError:
            if not self._hz:  # Times that the rate does not depend on do not spoil the actions.
                raise
            fields = dict(part.read(keys + self._hold))
        try:
            if state := keys_in(self._states):
                found = (
                    part.measure(state, fields) if part.measure else part.read(state + self._hold)
                )
                states, count = _gather(found, self._states), len(fields[keys[0]])
                if not count <= len(states) <= count + 1:
                    raise DataError(f"the state has {len(states)} rows for {count} actions")
                fields[_STATE] = states
        except DataError as error:
            if self._choice.state_columns:
                raise
            return fields, f"it is not used, since {error}"
        return fields, self._about_states

    def _episode(
        self, number: int, fields: Mapping[str, Array], about_states: str
    ) -> RecordedEpisode:
        actions, profile, guessed = self._actions, self._profile, not self._choice.columns
        rows = _gather(fields, actions)
        names = [column.name for column in actions] if guessed and actions[0].name else []
        known = mismatch.has_names(profile, names) if profile else bool(names)
        by_place = guessed and not known and actions[0] == self._among[0]
        if by_place and timing.begins_with_time(rows, profile.hz if profile else None):
            raise DataError(
                "its first column rises as time or an index does, and is no action: call it "
                "`time` in a header, or choose the actions with --columns"
            )
        seconds = None
        for key in fields.keys() & (() if self._choice.hz else self._time + self._period):
            times = fields[key][:, 0]
            with suppress(DataError) if self._hz else nullcontext():
                seconds = timing.seconds_of(times.cumsum() if self._period else times, key)
        alone = len(self._store.parts) == 1 and not (number or self._keys("episode"))
        return RecordedEpisode(
            name=str(self._path) if alone else f"{self._path}, episode {number}",
            number=number,
            rows=rows,
            states=fields.get(_STATE),
            about_states=about_states,
            names=names,
            hz=self._hz or (None if seconds is None else timing.rate_of(seconds)),
            declared=bool(self._hz),
            commands=bool(self._hold),
            seconds=seconds,
        )


def _cut(
    fields: Mapping[str, Array], actions: str, labels: list[str], rising: list[str]
) -> Iterator[dict[str, Array]]:
    """The `fields`, parted wherever one of the `labels` changes or one of the `rising` falls."""
    count = len(fields[actions])
    # What was measured often has a row more, for after the last action.
    fields = {key: v[:count] for key, v in fields.items() if count <= len(v) <= count + 1}
    ends = np.zeros(max(0, count - 1), bool)
    for key in fields.keys() & (labels + rising):
        change = np.diff(fields[key][:, 0])
        ends |= change != 0 if key in labels else change < 0
    for first, end in pairwise([0, *(np.flatnonzero(ends) + 1), count] if count else []):
        yield {key: values[first:end] for key, values in fields.items()}


def _gather(fields: Mapping[str, Array], columns: Sequence[Column | None]) -> Array:
    """Those columns side by side, with NaN for each None."""
    try:
        values = {column: fields[column.key][..., column.place] for column in columns if column}
        unknown = np.full_like(next(iter(values.values())), np.nan)
        return np.stack([values[column] if column else unknown for column in columns], -1)
    except (KeyError, IndexError, ValueError):
        raise DataError(
            f"{listed(keys_in(columns))}: the number of rows or columns differs"
        ) from None
