"""The `freespeed` command."""

import importlib
import os
import sys
from collections.abc import Iterable
from typing import Annotated

import typer

from freespeed.cli.loading import for_good
from freespeed.errors import FreeSpeedError

# A command's module is imported only when it is run or listed, so that `pause` starts at once.
_COMMANDS = {
    "demo": "demo:demo",
    "serve": "serve:serve",
    "rate": "operate:rate",
    "pause": "operate:pause",
    "resume": "operate:resume",
    "limit": "operate:limit",
    "reset": "episodes:reset",
    "status": "operate:status",
    "episodes": "episodes:episodes",
    "explain": "explain:explain",
    "trial": "trial:trial",
    "console": "console:console",
    "play": "play:play",
    "tail": "tail:tail",
    "check-driver": "check_driver:check_driver",
    "ros2": "ros2:ros2",
    "retime": "retime:retime",
    "profiles": "profiles:profiles",
    "calibrate": "calibrate:calibrate",
    "eval": "evaluate:evaluate",
    "tune": "tune:tune",
    "replay": "replay:replay",
}


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print("freespeed", version("freespeed"))
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """A speed dial for robot policies that nobody has to retrain."""


def application(names: Iterable[str] = _COMMANDS) -> typer.Typer:
    """The command line, with the commands of those `names`."""
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    app.callback()(_options)
    for name in names:
        module, function = _COMMANDS[name].split(":")
        command = getattr(importlib.import_module(f"freespeed.cli.{module}"), function)
        # `rate -1` is a bad rate, not an unknown option.
        numeric = name in ("rate", "limit")
        parser = getattr(command, "command_class", None)
        app.command(name, cls=parser, context_settings={"ignore_unknown_options": numeric})(command)
    return app


def main() -> None:
    """Run the command line. A failure that the user can act on is one line and exit code 1."""
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    # Our matrices are tiny: BLAS threads would only slow the start and disturb the tick.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    with for_good():
        from freespeed_client import ClientError

    app = application([name for name in _COMMANDS if [name] == sys.argv[1:2]] or _COMMANDS)
    try:
        app(prog_name="freespeed")
    except (FreeSpeedError, ClientError) as error:
        sys.exit(f"error: {error}")
