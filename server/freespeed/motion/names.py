"""Telling from their names which of someone's columns are a profile's."""

import re
from collections.abc import Sequence
from itertools import zip_longest

from freespeed.errors import FreeSpeedError

_UNIT = re.compile(r"\s*[(\[][^\d()\[\]]*[)\]]$")
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
_NUMBERED = re.compile(r"(.*?)(\d+)(\D*)")
_GRIPPER = re.compile(r"grip|jaw|claw|finger|hand|open|close|^g$")
_SYNONYMS = {
    r"l|left": "left",
    r"r|right": "right",
    r"grip.*|jaws?|claws?": "gripper",
    r"d?rot|rotation|rotvec|euler|rpy|quat|quaternion|ori|orientation|angular": "rotation",
    r"(?:d|delta|v|pos)?([xyz])": r"\1",
    r"(?:d|delta)?(?:r|rot|w|q|quat)([wxyz])": r"r\1",
    r"(?:d|delta)(roll|pitch|yaw)": r"\1",
}
_TURNS = {"roll": "rx", "pitch": "ry", "yaw": "rz"}
_LIMB = re.compile(r"shoulder|elbow|forearm|wrist|waist|hip|knee|ankle|neck|head")
# These say nothing of which column is which.
_COMMON = re.compile(
    r"[a-v]|joints?|arm|pos|position|vel|velocity|angle|actions?|target|cmd|delta|eef?|tcp|motor"
)


class NamesError(FreeSpeedError, ValueError):
    """Columns whose names do not show them to be the ones that are wanted."""


def plain(name: str) -> str:
    """`name` without case, punctuation, a unit in brackets, or LeRobot's `.pos`."""
    bare = _UNIT.sub("", name.strip().casefold()).removesuffix(".pos")
    return re.sub(r"[\W_]+", "_", bare).strip("_")


def words(name: str) -> set[str]:
    """What `name` tells of its column, each thing in one spelling: `x`, `rx`, `left`, `elbow`."""
    found = set(map(_usual, re.findall(r"[^\W\d_]+", plain(_HUMP.sub("_", name)))))
    if "rotation" in found:
        found = {f"r{word}" if word in ("w", "x", "y", "z") else word for word in found}
    found |= {_TURNS[word] for word in found & set(_TURNS)}
    if found & set(_TURNS.values()) and not any(map(_LIMB.fullmatch, found)):
        found.add("rotation")
    return {word for word in found if not _COMMON.fullmatch(word)}


def _usual(word: str) -> str:
    matches = ((re.fullmatch(spellings, word), usual) for spellings, usual in _SYNONYMS.items())
    return next((match.expand(usual) for match, usual in matches if match), word)


def listed(names: Sequence[object], most: int = 16) -> str:
    """For a message: one line, however many the names are and whatever is in them."""
    shown = [text if (text := str(name)).isprintable() else repr(text) for name in names[:most]]
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(text[:60] for text in shown) + more


def families(wanted: Sequence[str], given: Sequence[str]) -> dict[str, list[int]]:
    """For each prefix behind which `given` has all the `wanted` names, where they are."""
    own, theirs = [plain(name) for name in wanted], [plain(name) for name in given]
    found = {}
    for name in theirs:
        if f"_{name}".endswith(f"_{own[0]}"):
            family = [name.removesuffix(own[0]) + each for each in own]
            if set(family) <= set(theirs):
                if twice := [each for each in family if theirs.count(each) > 1]:
                    raise NamesError(f"more than one column is called {listed(twice)}")
                found[name.removesuffix(own[0])] = [theirs.index(each) for each in family]
    return found if len(set(own)) == len(own) else {}


def check_order(
    wanted: Sequence[str], grippers: Sequence[int], given: Sequence[str], known: Sequence[str] = ()
) -> None:
    """Refuse columns that cannot be taken by position, since their names say otherwise.

    `known` has more words for each wanted column, such as its arm.
    """
    own, theirs = _from_one(wanted), _from_one(given)
    places = [[i for i, name in enumerate(theirs) if f"_{name}".endswith(f"_{o}")] for o in own]
    missing = [column for column, found in enumerate(places) if not found]
    named = {column for column, name in enumerate(theirs) if "grip" in name}
    if len(theirs) != len(own):
        if not named and len(missing) == len(own) == len(theirs) + len(grippers):
            missing = list(grippers)
        lacks = f"; missing: {listed([wanted[c] for c in missing])}" if missing else ""
        raise NamesError(
            f"it has {len(given)} columns of actions ({listed(given)}), not {len(wanted)}"
            + (lacks if len(theirs) < len(own) or len(missing) < len(own) else "")
        )
    if grippers and named and not named & set(grippers):
        raise NamesError(
            f"it has a gripper in column {min(named) + 1} of its actions, "
            f"not in column {min(grippers) + 1}"
        )
    moved = any(found and column not in found for column, found in enumerate(places))
    lone = len(missing) == 1 < len(own) - 1
    if moved or (lone and not (missing[0] in grippers and _GRIPPER.search(theirs[missing[0]]))):
        raise NamesError(
            f"its actions are {listed(given)}; missing: {listed([wanted[c] for c in missing])}"
        )
    last: dict[tuple[str, str], int] = {}
    for name, match in zip(given, map(_NUMBERED.fullmatch, theirs), strict=True):
        if match:
            if int(match[2]) < last.get((match[1], match[3]), 0):
                raise NamesError(f"its numbered columns are out of order at {listed([name])}")
            last[match[1], match[3]] = int(match[2])
    meant = [words(name) | words(more) for name, more in zip_longest(wanted, known, fillvalue="")]
    _check_words(meant, given)


def _check_words(meant: list[set[str]], given: Sequence[str]) -> None:
    """Refuse a word that is in a column where it does not belong, and not in one where it does."""
    said = [words(name) for name in given]
    lacking = [own - theirs for own, theirs in zip(meant, said, strict=True)]
    for column, name in enumerate(given):
        for place, lacks in enumerate(lacking):
            if misplaced := lacks & said[column] - meant[column]:
                raise NamesError(
                    f"its names show another order: {listed([name])} is column {column + 1} of "
                    f"its actions, but '{min(misplaced)}' belongs in column {place + 1}"
                )


def _from_one(names: Sequence[str]) -> list[str]:
    """Plain names, in which a series that counts from 0 counts from 1."""
    matches = [(name, _NUMBERED.fullmatch(name)) for name in map(plain, names)]
    zeros = {(m[1], m[3]) for _, m in matches if m and not int(m[2])}
    return [
        f"{m[1]}{int(m[2]) + 1}{m[3]}" if m and (m[1], m[3]) in zeros else name
        for name, m in matches
    ]
