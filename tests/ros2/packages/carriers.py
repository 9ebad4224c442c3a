"""Stand-ins for the ROS packages that PyPI lacks. Each has its original's fields and no others.

Python cannot make a type for DDS, so each travels as one that is installed.
"""

from test_msgs.action import NestedMessage
from test_msgs.msg import BasicTypes

_SLOTS = ("int64_value", "uint64_value", "int32_value", "uint32_value", "float64_value")
_PARTS = 10**6


def alias(kind, **names):
    """Gives the fields of `kind` more names."""
    for name, field in names.items():
        setattr(kind, name, getattr(kind, field))


class Floats:
    """A message of float64s."""

    def __init__(self, **fields):
        self.__dict__.update(fields)

    def __setattr__(self, name, value):
        assert isinstance(getattr(self, name), float)
        assert isinstance(value, float)
        super().__setattr__(name, value)


def action(fields, numbers):
    """An action whose goal is `fields(**keywords)`, and arrives as the list `numbers(goal)`."""

    class Goal(NestedMessage.Goal):
        def __init__(self, **given):
            self.__dict__.update(fields(**given))
            super().__init__()

        @property
        def nested_field(self):
            sent = [round(number * _PARTS) for number in numbers(self)]
            message = BasicTypes(uint8_value=len(sent))
            for slot, number in zip(_SLOTS, sent, strict=False):
                setattr(message, slot, type(getattr(message, slot))(number))
            return message

        @nested_field.setter
        def nested_field(self, _):
            pass

    return type(NestedMessage)("Action", (NestedMessage,), {"Goal": Goal})


def received(goal):
    """The numbers of a goal, at its server."""
    message = goal.nested_field
    return [getattr(message, slot) / _PARTS for slot in _SLOTS[: message.uint8_value]]
