"""Finding the measured state of each column of actions."""

from collections.abc import Iterator, Sequence

from freespeed.data.columns import Column, asked, columns_of, keys_of, picked, under
from freespeed.data.roles import STATES, is_commanded, is_measured, role_of, subject
from freespeed.data.store import DataError, Field
from freespeed.motion.names import listed
from freespeed.motion.profile import Profile

_UNMEASURED = "-"
_POSE = "robot_eef_pose"
"""Where Diffusion Policy keeps the state of a real arm."""

_Match = Sequence[Column | None]


def find_state(
    fields: dict[str, Field],
    actions: list[Column],
    among: list[Column],
    profile: Profile | None,
    named: str | None,
) -> tuple[_Match, str]:
    """The state of each of the `actions`, which were chosen `among` some, and a note for a report.

    It is in the columns `named` by `--state-columns`, or else those that go with the most actions.
    """
    if named is None:
        columns = _likely(fields, actions, among, profile)
    else:
        columns = list(_named(fields, named)) if named else []
        if columns and len(columns) != len(actions):
            raise DataError(
                f"--state-columns gives {len(columns)} columns for {len(actions)} actions; "
                f"write {_UNMEASURED} for one that is not measured"
            )
    if not any(columns):
        taken = {column.key for column in actions}
        others = {k: f for k, f in fields.items() if k not in taken and not role_of(k)}
        looked = f" among {keys_of(others)}" if others else ""
        way_out = "--state-columns names it, in the order of the actions"
        return [], f"none was found{looked}, so nothing shows how the robot follows. {way_out}"
    found = [column for column in columns if column]
    vectors = {column.key for column in found if column.name and fields[column.key].width > 1}
    note = listed(found, 8) + (f" of {listed(sorted(vectors))}" if vectors else "")
    if lacking := [action for action, state in zip(actions, columns, strict=True) if not state]:
        note += f"; none for {listed(lacking)}"
    return columns, note


def _likely(
    fields: dict[str, Field], actions: list[Column], among: list[Column], profile: Profile | None
) -> _Match:
    """A usual field of a state, by name or else by position; or the only other one by name."""
    for states in filter(None, (under(fields, key) for key in (*STATES, _POSE))):
        found = _by_name(fields, actions, profile, states)
        if len(states) == len(among) and not set(states) & set(actions):
            places = [states[among.index(action)] for action in actions]
            pairs = zip(found or [None] * len(actions), places, strict=True)
            found = [own or (None if place in found else place) for own, place in pairs]
        if found:
            return found
    commands = all(is_commanded(column.key) for column in actions)
    others = [k for k in fields if is_measured(k) or (commands and not is_commanded(k))]
    singles = [key for key in others if fields[key].width == 1]
    groups = [singles, *([key] for key in others if key not in singles)]
    matches = [
        m for keys in groups if (m := _by_name(fields, actions, profile, columns_of(fields, keys)))
    ]
    return matches[0] if len(matches) == 1 else []


def _by_name(
    fields: dict[str, Field], actions: list[Column], profile: Profile | None, states: list[Column]
) -> _Match:
    """By the actions' own names, or else the profile's. Empty unless half of them are there."""
    states = [state for state in states if state not in actions]
    given = [_subject(fields, state) for state in states]
    for wanted in (
        [_subject(fields, action) for action in actions],
        [subject(name) for name in profile.column_names] if profile else [],
    ):
        # The state's names may begin with more words, as long as that leaves no choice.
        places = [
            [i for i, name in enumerate(given) if name == own]
            or [i for i, name in enumerate(given) if name.endswith(f"_{own}")]
            for own in wanted
        ]
        found = [states[each[0]] if len(each) == 1 else None for each in places]
        if 2 * len(set(found) - {None}) >= len(actions):
            return found
    return []


def _subject(fields: dict[str, Field], column: Column) -> str:
    """Columns without names go together only in vectors of one width."""
    if column.name:
        return subject(column.name)
    return f"{subject(column.key)} {column.place} of {fields[column.key].width}"


def _named(fields: dict[str, Field], items: str) -> Iterator[Column | None]:
    """As `--columns` picks, within the field before a colon, or else within the usual one."""
    vectors = (c for key in STATES if (c := under(fields, key)) and fields[c[0].key].width > 1)
    among = next(vectors, None) or columns_of(fields, list(fields))
    for item in (item.strip() for item in items.split(",")):
        if ":" in item and item not in fields:
            key, item = item.split(":", 1)
            among = asked(fields, key)
        if item == _UNMEASURED:
            yield None
        else:
            whole = [] if item.isdecimal() or "*" in item else under(fields, item)
            yield from whole or picked(among, item)
