"""Saying what is wrong with a profile in the words of its file: the field, and what it takes."""

import re
from collections.abc import Mapping
from typing import Any

from msgspec import ValidationError, inspect

from freespeed.motion.profile import LARGEST, Profile

_KEY = re.compile(r"\.(\w+)|\[(\d+)\]")


def describe(error: ValidationError, fields: Mapping[str, Any]) -> str:
    """One line on the mistake that `error` found in `fields`."""
    if type(fields.get("version")) is not int or fields["version"] != 1:
        return "version: must be 1, the only format that this release reads"
    message, _, path = str(error).rpartition(" - at `$")
    if not message:
        message, path = path, ""
    place, kind, value = "", inspect.type_info(Profile), fields
    # The path does not name the keys of a free table, so such a table is described as a whole.
    for match in _KEY.finditer(re.split(r"\[\.\.\.\]|`", path)[0]):
        key: Any = match[1] or int(match[2])
        place, kind, value = place + match[0], _inside(kind, key), value[key]
    if error.__cause__ is None:  # Else one of our own checks has spoken.
        field, message = _mismatch(kind, value)
        place += field
    return f"{place.lstrip('.')}: {message}" if place else message


def _mismatch(kind: inspect.Type, value: object) -> tuple[str, str]:
    for table in _choices(kind):
        if isinstance(table, inspect.StructType) and isinstance(value, dict):
            # A misspelt field also leaves the right one missing: the misspelling is the cause.
            names = [field.name for field in table.fields]
            for name in value:
                if name not in names:
                    return f".{name}", f"unknown field; use one of {', '.join(names)}"
            for field in table.fields:
                if field.required and field.name not in value:
                    return f".{field.name}", f"is required, and must be {_wanted(field.type)}"
    return "", f"must be {_wanted(kind)}, not {value!r:.60}"


def _choices(kind: inspect.Type) -> list[inspect.Type]:
    kinds = kind.types if isinstance(kind, inspect.UnionType) else (kind,)
    return [each for each in kinds if not isinstance(each, inspect.NoneType)]


def _inside(kind: inspect.Type, key: str | int) -> inspect.Type:
    match _choices(kind)[-1]:
        case inspect.StructType(fields=fields):
            return next(field.type for field in fields if field.name == key)
        case inspect.TupleType(item_types=(item, *_)) | inspect.VarTupleType(item_type=item):
            return item
    return kind


def _wanted(kind: inspect.Type) -> str:
    match _choices(kind):
        case [first, _]:
            return f"{_wanted(first)}, or a list of them"
        case [inspect.StructType(fields=fields)]:
            return f"a table with the fields {', '.join(field.name for field in fields)}"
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
        case [inspect.StrType(min_length=1, max_length=most)]:
            return f"text of 1 {f'to {most}' if most else 'or more'} characters"
    return "text"
