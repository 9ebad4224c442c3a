"""Saying what is wrong with a profile in the words of its file: the field, and what it takes."""

import re
from collections.abc import Mapping
from typing import Any

from msgspec import ValidationError, inspect

from freespeed.motion.profile import Profile
from freespeed.motion.profile_fields import LARGEST

_PLACE = re.compile(r" - at `\$((\.\w+|\[\d+\])*)(\[\.\.\.\].*)?`$")


def describe(fields: Mapping[str, Any], error: ValidationError) -> str:
    """One line on msgspec's `error` in `fields`, which do not make a profile."""
    if fields.get("version") == "1":
        return "version: must be a number: write version = 1, with no quotes around the 1"
    if type(fields.get("version")) is not int or fields["version"] != 1:
        return "version: must be 1, the only format that this release reads"
    place = match[1] if (match := _PLACE.search(str(error))) else ""
    if error.__cause__:  # One of the profile's own checks has spoken.
        return f"{place[1:]}: {error.__cause__}".removeprefix(": ")
    kind: Any = inspect.type_info(Profile)
    value: Any = fields
    for name, index in re.findall(r"\.(\w+)|\[(\d+)\]", place):
        kind = _choices(kind)[-1]  # Of a number or a list of them, the list.
        if name:
            kind, value = next(f.type for f in kind.fields if f.encode_name == name), value[name]
        else:
            kind, value = getattr(kind, "item_type", None) or kind.item_types[0], value[int(index)]
    if isinstance(table := _choices(kind)[0], inspect.StructType) and isinstance(value, Mapping):
        names = [field.encode_name for field in table.fields]
        # A misspelt field also leaves the right one missing: the misspelling is the cause.
        for name in (name for name in value if name not in names):
            return f"{place}.{name}: unknown field; use one of {', '.join(names)}"[1:]
        for field in (f for f in table.fields if f.required and f.encode_name not in value):
            return f"{place}.{field.encode_name}: is required, and must be {_wanted(field.type)}"[
                1:
            ]
    return f"{place[1:]}: must be {_wanted(kind)}, not {value!r:.60}"


def wanted(annotation: Any) -> str:
    """What a field of that type takes, in words."""
    return _wanted(inspect.type_info(annotation))


def _choices(kind: inspect.Type) -> list[inspect.Type]:
    kinds = kind.types if isinstance(kind, inspect.UnionType) else (kind,)
    return [each for each in kinds if not isinstance(each, inspect.NoneType)]


def _wanted(kind: inspect.Type) -> str:
    match _choices(kind):
        case [first, _]:
            return f"{_wanted(first)}, or a list of them"
        case [inspect.StructType(fields=fields)]:
            return f"a table with the fields {', '.join(field.encode_name for field in fields)}"
        case [inspect.DictType(value_type=item)]:
            return f"a table in which each field is {_wanted(item)}"
        case [inspect.VarTupleType(item_type=item, min_length=least)]:
            return f"a list{' of one or more' if least else ''}, each {_wanted(item)}"
        case [inspect.TupleType(item_types=items)]:
            return f"a list of {len(items)}, each {_wanted(items[0])}"
        case [inspect.LiteralType(values=(*others, last))]:
            return f"{', '.join(map(repr, others))} or {last!r}"
        case [inspect.IntType(ge=low, le=high)]:
            return f"a whole number from {low} to {high}"
        case [inspect.FloatType(gt=above, ge=low, le=high)]:
            limits = {"greater than": above, "from": low, "to": high}
            said = [
                f"{word} {x:g}" for word, x in limits.items() if x is not None and abs(x) < LARGEST
            ]
            return " ".join(["a finite number", *said])
        case [inspect.BoolType()]:
            return "true or false"
        case [inspect.StrType(min_length=1, max_length=most)]:
            return f"text of 1 {f'to {most}' if most else 'or more'} characters"
    return "text"
