"""Errors that a user can act on. The command line prints them as one line, with no traceback."""

import importlib
from types import ModuleType


class FreeSpeedError(Exception):
    """The base of this package's errors: bad input, or a failure. Its message names the cause."""


class MissingExtraError(FreeSpeedError):
    """An optional dependency is not installed."""


def require(module: str, extra: str) -> ModuleType:
    """Import `module`, which needs the packages of `extra`, or say how to install them."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"this needs the '{extra}' extra ({error.name} is missing): "
            f"run pip install '.[{extra}]' in the FreeSpeed checkout"
        ) from error
