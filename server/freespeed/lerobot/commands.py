"""The command of LeRobot's that the plugin runs in. LeRobot tells a policy nothing of it."""

import inspect
import sys
from collections.abc import Collection
from types import FrameType
from typing import Any

from freespeed.errors import FreeSpeedError


def frame_with(config_class: str) -> FrameType | None:
    """The nearest caller whose `cfg` is of the class with that name.

    It has the settings as LeRobot will use them, with its defaults and those of a --config_path.
    """
    frame = inspect.currentframe()
    while frame and type(frame.f_locals.get("cfg")).__name__ != config_class:
        frame = frame.f_back
    return frame


def check_flags(flags: list[str], own: Collection[str]) -> None:
    """End the command if one of `flags` is a `--policy.NAME` with a name that is not in `own`."""
    for flag, following in zip(flags, [*flags[1:], ""], strict=False):
        name, equals, value = flag.removeprefix("--policy.").partition("=")
        if flag.startswith("--policy.") and name == "path":
            sys.exit("error: under the dial, write --policy.pretrained_path for --policy.path")
        if flag.startswith("--policy.") and name.split(".")[0] not in own:
            sys.exit(
                f"error: --policy.{name} is no flag of the dial. If it is the checkpoint's, "
                f"write --policy.overrides='[--{name}={value if equals else following}]'"
            )


def print_errors_plainly() -> None:
    """From now on, a FreeSpeedError that ends the command is one line and no traceback."""
    usual = sys.excepthook

    def hook(kind: type[BaseException], error: BaseException, traceback: Any) -> None:
        if isinstance(error, FreeSpeedError):
            print(f"error: {error}", file=sys.stderr)
        else:
            usual(kind, error, traceback)

    sys.excepthook = hook
