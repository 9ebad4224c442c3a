"""Where tokens come from."""

import os
from pathlib import Path

from freespeed.errors import FreeSpeedError


def read_token(file: Path | None, variable: str = "FREESPEED_TOKEN") -> str | None:
    """The token in `file`, or else in the environment. Never an option: `ps` would show it."""
    if file is None:
        return os.environ.get(variable, "").strip() or None
    try:
        token = file.read_text(encoding="utf-8-sig").strip()
    except (OSError, UnicodeDecodeError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8 text"
        raise FreeSpeedError(f"cannot read the token file {file}: {cause}") from None
    if not token:
        raise FreeSpeedError(f"the token file {file} is empty")
    return token


def token_of(variable: str) -> str | None:
    """As a command without options finds it: in the file that VARIABLE_FILE names, or in it."""
    file = os.environ.get(f"{variable}_FILE")
    return read_token(Path(file) if file else None, variable)
