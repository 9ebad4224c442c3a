"""Writes docs/reference/profile.md from the structs that read a profile, and their docstrings.

The page is committed, because people who write a profile read it in the repository too.
"""

import inspect
from pathlib import Path

import griffe
import msgspec.inspect as types

from freespeed.motion import fitted, profile
from freespeed.motion.profile_fields import LARGEST

ROOT = Path(__file__).resolve().parents[2]
PAGE = ROOT / "docs/reference/profile.md"
HEADINGS = {
    profile.Profile: "Top level",
    profile.Group: "Groups",
    profile.Limit: "Limits",
    profile.Bounds: "Bounds",
    fitted.Response: "Response",
    fitted.Tuning: "Tuning",
    fitted.Fast: "Options above 1×",
    fitted.Slow: "Options below 1×",
}
INTRODUCTION = """\
# Profile fields

<!-- Written by scripts/manual/profile_page.py. Edit the docstrings that it reads. -->

These are the fields of a profile's TOML file. [Profiles](../profiles.md) shows how to write one.
"""
WORDS = {types.StrType: "text", types.BoolType: "true or false", types.DictType: "table"}


def values(kind: types.Type) -> str:
    """The values that a field takes, in words."""
    match kind:
        case types.UnionType():
            return " or ".join(values(t) for t in kind.types if not isinstance(t, types.NoneType))
        case types.LiteralType():
            return " or ".join(f"`{value}`" for value in kind.values)
        case types.StructType():
            anchor = HEADINGS[kind.cls].lower().replace(" ", "-").replace("×", "")
            return f"[table](#{anchor})"
        case types.VarTupleType(item_type=types.StructType() as item):
            return f"list, each a {values(item)}"
        case types.VarTupleType():
            return "list"
        case types.FloatType() | types.IntType():
            word = "integer" if isinstance(kind, types.IntType) else "number"
            word += f" above {kind.gt:g}" if kind.gt is not None else ""
            word += f" from {kind.ge:g}" if kind.ge not in (None, -LARGEST) else ""
            return word + (f" up to {kind.le:g}" if kind.le != LARGEST else "")
    return WORDS[type(kind)]


def entry(struct: type, field: types.Field, source: griffe.Class) -> str:
    """One field's line. A field without a docstring is an error."""
    docstring = source.all_members[field.name].docstring
    if docstring is None:
        raise ValueError(f"{struct.__name__}.{field.name} needs a docstring")
    notes = [values(field.type)]
    if field.required and (struct, field.name) != (profile.Profile, "name"):
        notes.append("required")
    elif field.default and isinstance(field.default, str | float):
        notes.append(f"default `{field.default}`")
    kinds = [kind for kind, names in profile._FIELDS_OF_KIND.items() if field.name in names]
    if struct is profile.Group and kinds:
        notes.append(f"in {', '.join(kinds)} groups")
    return (
        f"- **`{field.encode_name}`** ({'; '.join(notes)}). {' '.join(docstring.value.split())}\n"
    )


def page() -> str:
    """The whole page, as Markdown."""
    motion = griffe.load("freespeed.motion", search_paths=[ROOT / "server"])
    text = INTRODUCTION
    for struct, heading in HEADINGS.items():
        source = motion[f"{struct.__module__.rpartition('.')[2]}.{struct.__name__}"]
        text += f"\n## {heading}\n\n{inspect.getdoc(struct).splitlines()[0]}\n\n"
        text += "".join(entry(struct, field, source) for field in types.type_info(struct).fields)
    return text


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
