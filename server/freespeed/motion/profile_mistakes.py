"""Saying what is wrong with a profile in the words of its file: the field, and what it takes."""

from collections.abc import Iterator, Mapping
from typing import Any, get_args, get_origin

from msgspec import Struct, ValidationError, convert, inspect, structs

from freespeed.motion.profile import Profile
from freespeed.motion.profile_fields import LARGEST


def describe(fields: Mapping[str, Any]) -> str:
    """One line on the first mistake in `fields`, which do not make a profile."""
    if fields.get("version") == "1":
        return "version: must be a number: write version = 1, with no quotes around the 1"
    if type(fields.get("version")) is not int or fields["version"] != 1:
        return "version: must be 1, the only format that this release reads"
    place, message = next(_mistakes("", Profile, fields))
    return f"{place.removeprefix('.')}: {message}" if place else message


def _mistakes(place: str, annotation: Any, value: object) -> Iterator[tuple[str, str]]:
    """Places and what is wrong there. A part comes before the whole that it spoils."""
    try:
        convert(value, annotation)
    except ValidationError as error:
        yield from _mistakes_in_parts(place, annotation, value)
        if error.__cause__:  # One of the profile's own checks has spoken.
            yield place, str(error.__cause__)
        else:
            yield place, f"must be {wanted(annotation)}, not {value!r:.60}"


def _mistakes_in_parts(place: str, annotation: Any, value: object) -> Iterator[tuple[str, str]]:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is tuple:
        if isinstance(value, list | tuple):
            items = arguments[:1] * len(value) if ... in arguments else arguments
            if len(items) == len(value):
                for index, (item, part) in enumerate(zip(items, value, strict=True)):
                    yield from _mistakes(f"{place}[{index}]", item, part)
    elif origin is None:
        is_table = isinstance(annotation, type) and issubclass(annotation, Struct)
        if is_table and isinstance(value, Mapping):
            yield from _mistakes_in_table(place, annotation, value)
    elif origin is not dict:  # A table with free names is described as a whole.
        for wrapped in arguments:  # The choices of a union, or a type and its constraints.
            yield from _mistakes_in_parts(place, wrapped, value)


def _mistakes_in_table(
    place: str, table: type[Struct], value: Mapping[str, object]
) -> Iterator[tuple[str, str]]:
    fields = {field.encode_name: field for field in structs.fields(table)}
    # A misspelt field also leaves the right one missing: the misspelling is the cause.
    for name, part in value.items():
        if name in fields:
            yield from _mistakes(f"{place}.{name}", fields[name].type, part)
        else:
            yield f"{place}.{name}", f"unknown field; use one of {', '.join(fields)}"
    for name, field in fields.items():
        if field.required and name not in value:
            yield f"{place}.{name}", f"is required, and must be {wanted(field.type)}"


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
