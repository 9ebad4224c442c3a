"""An MkDocs hook that keeps the reference pages true to the source."""

import re
from pathlib import Path

import profile_page
import typer.main
from mkdocs.exceptions import PluginError
from mkdocs.structure.pages import Page

from freespeed.cli import application

PROTO = Path(__file__).resolve().parents[2] / "proto/freespeed/v1/speed_control.proto"
DEFINITION = re.compile(r"^(?://.*\n)*(?:service|message|enum) (\w+) \{(?:\}|(?s:.*?)^\})", re.M)


def commands() -> str:
    """What `--help` prints for `freespeed`, and for each of its commands."""
    group = typer.main.get_command(application())
    top = group.context_class(group, info_name="freespeed", terminal_width=96)
    contexts = [top] + [
        command.context_class(command, info_name=name, parent=top)
        for name, command in group.commands.items()
    ]
    return "".join(f"\n## {c.command_path}\n\n```text\n{c.get_help()}\n```\n" for c in contexts)


def messages() -> str:
    """Each definition of the proto with its comments, under a heading that a search can find."""
    found = DEFINITION.finditer(PROTO.read_text(encoding="utf-8"))
    return "".join(f"\n## {each[1]}\n\n```proto\n{each[0]}\n```\n" for each in found)


def on_pre_build(**_: object) -> None:
    """Refuse to build from a page of profile fields that is out of date."""
    if profile_page.PAGE.read_text(encoding="utf-8") != profile_page.page():
        raise PluginError("the profile's fields changed: run python -m scripts.manual.profile_page")


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    """The page, followed by what is generated for it."""
    generate = {"reference/cli.md": commands, "reference/proto.md": messages}
    return markdown + generate.get(page.file.src_uri, str)()
