"""The episodes of a source, as rows of a profile."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import islice, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from freespeed.data import mismatch, timing
from freespeed.data.columns import Column, ColumnsError, Selection, select
from freespeed.data.formats import files_of, open_store
from freespeed.data.roles import Role, role_of
from freespeed.data.states import find_state
from freespeed.data.store import DataError, Part, Store, last_number
from freespeed.engine.offline import MAX_RECORDING_ROWS, check_recording
from freespeed.motion.checks import check_rows
from freespeed.motion.names import listed, plain
from freespeed.motion.profile import Profile
from freespeed.motion.refusal import Reason, RefusalError
from freespeed.motion.space import Array, Space

SAME_RATE = 0.01
"""How far a source's rate may be from the profile's."""
_SAME_MEASURED_RATE = 0.1  # A loop that measures its own time runs a little late.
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
class Episode:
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
    """The time of each row, if `hz` is measured and the rows do not keep to it."""
    contradiction: tuple[float, float] | None = None
    """The rate that the source declares, and that of its column of time, if they differ."""


def read_episodes(path: Path, profile: Profile | None, choice: Choice) -> Iterator[Episode]:
    """The chosen episode, or else all. Without a profile, the columns keep their order."""
    if choice.hz is not None and not 0 < choice.hz < math.inf:
        raise DataError("--hz must be a number above 0")
    with _naming(path):
        files = files_of(path)
        if files and choice.episode is not None:
            numbers = [last_number(file) for file in files]
            if numbers.count(choice.episode) != 1:
                raise DataError(f"give one of its files: {listed([f.name for f in files])}")
            files, choice = [files[numbers.index(choice.episode)]], choice._replace(episode=None)
    for file in files or [path]:
        with _naming(file):
            yield from _Reader(file, profile, choice).episodes()


def read_recording(path: Path, space: Space, choice: Choice) -> Array:
    """The rows of one episode, checked, and at the profile's rate."""
    choice = choice._replace(state_columns="")
    first, *more = islice(read_episodes(path, space.profile, choice), 2)
    if more:
        with _naming(path):
            numbers = [last_number(file) for file in files_of(path)]
            numbers = numbers or [*_Reader(path, space.profile, choice).numbers()]
        if None in numbers:
            raise DataError(f"{path}: give one of its files")
        raise DataError(f"{path}: choose one with --episode; {_spelt(numbers)}")
    episode = conformed(first, space, choice)
    try:
        return check_recording(space, episode.rows)
    except RefusalError as error:
        units = error.reason in (Reason.JUMP, Reason.OUT_OF_BOUNDS)
        hint = f". {mismatch.advice(space.profile, episode.rows, episode.names)}" if units else ""
        raise DataError(f"{episode.name}: {error}{hint}") from None


def conformed(episode: Episode, space: Space, choice: Choice) -> Episode:
    """`episode` at the profile's rate; refused if it is plainly for another profile."""
    profile, hz = space.profile, episode.hz
    if episode.commands and space.has_offsets:
        raise DataError(f"{episode.name}: commands are targets, and cannot be read as offsets")
    tolerance = SAME_RATE if episode.declared or episode.commands else _SAME_MEASURED_RATE
    uneven = episode.seconds is not None and choice.resample
    if hz and (uneven or not math.isclose(hz, profile.hz, rel_tol=tolerance)):
        if not (episode.commands or choice.resample):
            raise DataError(
                f"{episode.name}: it has {hz:.3g} rows a second, but profile {profile.name} has "
                f"hz = {profile.hz:g}. If the policy runs at {hz:.3g}, `freespeed calibrate --hz "
                f"{hz:.3g}` writes a profile for that. {_ways_out(profile)}"
            )
        episode = _resampled(episode, space, hz)
    if episode.seconds is not None and (other := timing.other_rate(episode.seconds, profile.hz)):
        raise DataError(
            f"{episode.name}: part of it has {other:.3g} rows a second, but profile {profile.name} "
            f"has hz = {profile.hz:g}. {_ways_out(profile)}"
        )
    why = mismatch.contradiction(space, episode.rows, episode.names)
    if why := why or (None if choice.columns else mismatch.other_unit(space, episode.rows)):
        hint = mismatch.advice(profile, episode.rows, episode.names)
        raise DataError(f"{episode.name}: it is not for profile {profile.name}: {why}. {hint}")
    return episode


def _ways_out(profile: Profile) -> str:
    return (
        "If the rows are a log of the motion, add --resample. "
        f"If each is one step whatever its time, add --hz {profile.hz:g}"
    )


def _resampled(episode: Episode, space: Space, hz: float) -> Episode:
    try:
        if space.has_offsets:
            raise DataError("offsets cannot be resampled")
        rows = check_rows(space, episode.rows, MAX_RECORDING_ROWS)
        ends = timing.row_ends(space, len(rows), hz, episode.seconds)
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


def _spelt(numbers: Sequence[int | None]) -> str:
    first = numbers[0] or 0
    if len(numbers) > 2 and list(numbers) == list(range(first, first + len(numbers))):
        return f"its episodes are {first} to {numbers[-1]}"
    return f"its episodes are {listed(numbers)}"


class _Reader:
    """Reads the columns that are needed from one store, and cuts them into episodes."""

    def __init__(self, path: Path, profile: Profile | None, choice: Choice) -> None:
        self._path, self._profile, self._choice = path, profile, choice
        self._store: Store = open_store(path)
        self._selection = self._select()
        self._state = find_state(self._store.fields, self._selection, profile, choice.state_columns)
        taken = {column.key for column in self._selection.actions}
        self._singles = [
            k for k, f in self._store.fields.items() if f.width == 1 and k not in taken
        ]
        self._hz = choice.hz or self._store.hz
        self._time = self._keys("time")[:1] or self._clock()
        self._period = [] if self._time or self._hz else self._keys("period")[:1]
        self._hold = self._keys("hold") if "stride" in map(plain, self._singles) else []

    def episodes(self) -> Iterator[Episode]:
        """The chosen one, or else all."""
        wanted, found = self._choice.episode, False
        for number, fields, about in self._cut(self._selection.actions, wanted):
            found = True
            yield self._episode(number, fields, about)
            if wanted is not None:
                return
        if not found:
            numbers = [*self.numbers()]
            raise DataError(
                f"it has no episode {wanted}; {_spelt(numbers)}" if numbers else "it is empty"
            )

    def numbers(self) -> Iterator[int]:
        """Those of all its episodes."""
        if all(part.episode is not None for part in self._store.parts):
            return (part.episode or 0 for part in self._store.parts)
        return (number for number, *_ in self._cut(self._selection.actions[:1], None))

    def _keys(self, role: Role) -> list[str]:
        return [key for key in self._singles if role_of(key) == role]

    def _clock(self) -> list[str]:
        """The first column whose name has to do with time, and which rises."""
        for key in self._keys("clock"):
            if timing.is_clock(self._first_rows([Column(key, 0, key)]).ravel()):
                return [key]
        return []

    def _select(self) -> Selection:
        profile, choice = self._profile, self._choice
        try:
            selection = select(self._store, profile, choice.key, choice.columns)
        except ColumnsError as error:
            assert profile is not None
            first, *rest = error.among
            rows = self._first_rows(error.among)
            one_more = not first.name and len(rest) == profile.width
            if one_more and timing.begins_with_time(rows, profile.hz):
                return Selection(rest, rest)
            hint = mismatch.advice(profile, rows, [column.name for column in error.among])
            raise DataError(f"{error}. {hint}; or choose its actions with --columns") from None
        among = selection.among
        if profile and not choice.columns and len(among) > profile.width:
            names = [column.name for column in among]
            for other in mismatch.fitting(self._first_rows(among), names):
                if mismatch.has_names(other, names):
                    raise DataError(f"its columns are those of profile {other.name}")
        return selection

    def _first_rows(self, columns: list[Column]) -> Array:
        """For a guess at what the columns are; none if they cannot be read."""
        try:
            return _gather(self._store.parts[0].read(_keys_of(columns)), columns)[:100]
        except DataError:
            return np.empty((0, len(columns)))

    def _cut(
        self, actions: list[Column], wanted: int | None
    ) -> Iterator[tuple[int, dict[str, Array], str]]:
        """An episode ends where its number changes or time goes back; without either, an index."""
        labels = self._keys("episode")
        rising = self._time or ([] if labels else self._keys("index"))
        keys = _keys_of(actions) + labels + self._hold + self._period
        seen: set[int] = set()
        for part in self._store.parts:
            if wanted is not None and part.episode not in (None, wanted):
                continue
            fields, about = self._read(part, keys, rising)
            count = len(fields[keys[0]])
            # What was measured often has a row more, for after the last action.
            fields = {k: v[:count] for k, v in fields.items() if count <= len(v) <= count + 1}
            ends = np.zeros(max(0, count - 1), bool)
            for key in (key for key in labels + rising if key in fields):
                change = np.diff(fields[key][:, 0])
                ends |= change != 0 if key in labels else change < 0
            edges = [0, *(np.flatnonzero(ends) + 1).tolist(), count] if count else []
            for first, end in pairwise(edges):
                own = [fields[key][first, 0] for key in labels if key in fields]
                number = int(own[-1]) if own and np.isfinite(own[-1]) else len(seen)
                number = number if part.episode is None else part.episode
                seen.add(number := max(seen) + 1 if number in seen else number)
                if wanted is not None and own and part.episode is None:
                    _check_label(wanted, number, own[-1], fields[labels[-1]], labels[-1])
                if wanted in (None, number):
                    yield number, {key: values[first:end] for key, values in fields.items()}, about

    def _read(self, part: Part, keys: list[str], rising: list[str]) -> tuple[dict[str, Array], str]:
        """Its fields, with the state if that can be read, and a note on the state."""
        try:
            fields = dict(part.read(keys + rising))
        except DataError:
            if not self._hz:  # Times that the rate does not depend on do not spoil the actions.
                raise
            fields = dict(part.read(keys))
        if not (measured := _keys_of([column for column in self._state.columns if column])):
            return fields, self._state.note
        try:
            found = (
                part.measure(measured, fields) if part.measure else part.read(measured + self._hold)
            )
            states, count = _gather(found, self._state.columns), len(fields[keys[0]])
            if not count <= len(states) <= count + 1:
                raise DataError(f"the state has {len(states)} rows for {count} actions")
        except DataError as error:
            if self._choice.state_columns:
                raise
            return fields, f"it is not used, since {error}"
        return fields | {_STATE: states}, self._state.note

    def _episode(self, number: int, fields: Mapping[str, Array], about_states: str) -> Episode:
        actions, profile = self._selection.actions, self._profile
        among = [] if self._choice.columns else self._selection.among
        rows = _gather(fields, actions)
        names = [column.name for column in actions] if among and actions[0].name else []
        known = mismatch.has_names(profile, names) if profile else bool(names)
        by_place = bool(among) and not known and actions[0] == among[0]
        if by_place and timing.begins_with_time(rows, profile.hz if profile else None):
            raise DataError(
                "its first column rises as time or an index does, and is no action: call it "
                "`time` in a header, or choose the actions with --columns"
            )
        hz, seconds = self._hz, None
        if not hz and (seconds := self._seconds(fields)) is not None:
            hz = timing.rate_of(seconds)
            # The gaps between commands are holds, which are left out.
            seconds = None if self._hold or timing.is_even(seconds, hz) else seconds
        alone = len(self._store.parts) == 1 and not (number or self._keys("episode"))
        return Episode(
            name=str(self._path) if alone else f"{self._path}, episode {number}",
            number=number,
            rows=rows,
            states=fields.get(_STATE),
            about_states=about_states,
            names=names,
            hz=hz,
            declared=bool(self._hz),
            commands=bool(self._hold),
            seconds=seconds,
            contradiction=self._contradiction(fields),
        )

    def _contradiction(self, fields: Mapping[str, Array]) -> tuple[float, float] | None:
        if self._store.hz and not self._choice.hz:
            with suppress(DataError):
                if (seconds := self._seconds(fields)) is not None:
                    hz = timing.rate_of(seconds)
                    if not math.isclose(hz, self._store.hz, rel_tol=_SAME_MEASURED_RATE):
                        return self._store.hz, hz
        return None

    def _seconds(self, fields: Mapping[str, Array]) -> Array | None:
        for key in self._time + self._period:
            if key in fields:
                values = fields[key][:, 0]
                return timing.seconds_of(values.cumsum() if self._period else values, key)
        return None


def _check_label(wanted: int, number: int, label: float, labels: Array, key: str) -> None:
    """Refuse to give the episode with that `label` and `number` if another may be meant."""
    if number == wanted != label and (label % 1 > 0 or wanted in labels):
        raise DataError(
            f"it is not clear which is episode {wanted}: give each episode a whole number of its "
            f"own in {key}, or a file of its own"
        )


def _keys_of(columns: Sequence[Column]) -> list[str]:
    return [*dict.fromkeys(column.key for column in columns)]


def _gather(fields: Mapping[str, Array], columns: Sequence[Column | None]) -> Array:
    """Those columns side by side, with NaN for each None."""
    known = [column for column in columns if column]
    try:
        values = {column: fields[column.key][..., column.place] for column in known}
        unknown = np.full_like(values[known[0]], np.nan)
        return np.stack([values[column] if column else unknown for column in columns], -1)
    except (KeyError, IndexError, ValueError):
        keys = listed(_keys_of(known))
        raise DataError(f"{keys}: the number of rows or columns differs") from None
