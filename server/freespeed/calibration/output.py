"""Writing a fitted profile."""

import json
import textwrap
from pathlib import Path

import tomli_w

from freespeed.errors import FreeSpeedError
from freespeed.motion.fitted import ENDPOINTS
from freespeed.motion.profile import Profile


def profile_text(profile: Profile, comment: str) -> str:
    """`profile` as TOML, under a `comment` in which users' names are quoted as JSON."""
    fields = {name: v for name, v in profile.fields().items() if v or name == "learn"}
    if profile.tuning.endpoints == ENDPOINTS:
        del fields["tuning"]["endpoints"]
    matrices = ""
    if profile.response:
        # The last table, so that its matrices can follow, a row on each line.
        response = fields["response"] = fields.pop("response")
        for name in ("a", "b0", "b1"):
            rows = "".join(f"    {json.dumps(row)},\n" for row in response.pop(name))
            matrices += f"{name} = [\n{rows}]\n"
    lines = textwrap.wrap(comment, 98, break_on_hyphens=False, break_long_words=False)
    return "".join(f"# {line}\n" for line in lines) + tomli_w.dumps(fields) + matrices


def check_new(path: Path) -> None:
    """Refuse now what `write_new` would refuse after hours of work."""
    write_new(path, "")
    path.unlink()


def write_new(path: Path, text: str) -> None:
    """Write a file that does not exist yet."""
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise FreeSpeedError(f"cannot write {path}: {error.strerror}") from None
