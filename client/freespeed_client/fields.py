"""Plain values from the messages that have the same fields."""

from typing import TypeVar

_Value = TypeVar("_Value")


def read_fields(kind: type[_Value], message: object, **given: object) -> _Value:
    """A `kind` with the fields of `message`, but for those `given`. Caps come largest first."""
    values = {name: getattr(message, name) for name in kind.__annotations__}
    if "caps" in values:
        values["caps"] = dict(sorted(values["caps"].items(), key=lambda cap: (-cap[1], cap[0])))
    return kind(**values | given)
