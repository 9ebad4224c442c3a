"""Options that several commands share."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from freespeed.errors import FreeSpeedError
from freespeed.units import parse_rate as parse_rate

PROFILE_HELP = "What the columns mean: a TOML file, or a name from `freespeed profiles`."
RULE_HELP = (
    "guarded, freespeed, vanilla, ungated or constant:factor=X. "
    "Options follow a colon, as in freespeed:lambda=20."
)
HORIZON_HELP = "How many rows of a chunk are executed. [default: the profile's]"

ProfileName = Annotated[str, typer.Option("--profile", help=PROFILE_HELP, metavar="NAME|FILE")]
RuleName = Annotated[str, typer.Option("--rule", help=RULE_HELP, metavar="RULE")]
Horizon = Annotated[int | None, typer.Option(help=HORIZON_HELP, metavar="ROWS")]

SOURCE_HELP = (
    "CSV, .npy, .npz, Parquet, HDF5, zarr, a ROS 2 bag, a LeRobot data set, or a folder of episodes"
)
KEY_HELP = "Where the actions are: a field, several with commas, or how their columns' names begin."
Recording = Annotated[Path, typer.Argument(help=f"{SOURCE_HELP}.", metavar="SOURCE")]
EpisodeNumber = Annotated[
    int | None, typer.Option("--episode", metavar="N", help="One episode of the source.")
]
Key = Annotated[str | None, typer.Option("--key", metavar="NAME", help=KEY_HELP)]
Columns = Annotated[
    str | None,
    typer.Option(
        "--columns",
        metavar="A,B,...",
        help="The actions' columns in the profile's order: names, patterns such as 'q_*', or "
        "numbers from 0, such as 1-6,9.",
    ),
]
StateColumns = Annotated[
    str | None,
    typer.Option(
        "--state-columns",
        metavar="[KEY:]A,B,...",
        help="The measured state, in the order of the actions: fields, or columns as for "
        "--columns, with - for one that is not measured.",
    ),
]
SourceHz = Annotated[
    float | None,
    typer.Option("--hz", metavar="N", help="The source's rows a second, whatever it says itself."),
]
Resample = Annotated[
    bool, typer.Option("--resample", help="Bring a log at another rate to the profile's.")
]


def setting(name: str, metavar: str | None, text: str, scope: str = "") -> Any:
    """The option `--name`, which a variable sets too: FREESPEED_, any `scope`, and the name."""
    variable = f"FREESPEED_{scope}{name.removeprefix(scope)}".upper().replace("-", "_")
    parser = parse_seconds if metavar == "TIME" else None
    return typer.Option(f"--{name}", envvar=variable, metavar=metavar, help=text, parser=parser)


def parse_seconds(text: str | float) -> float:
    """A time as people type it, in seconds: 150ms, 0.15s or 0.15. It is a `parser` for Typer."""
    number = str(text).strip().lower()
    try:
        if number.endswith("ms"):
            return float(number[:-2]) / 1000
        return float(number.removesuffix("s"))
    except ValueError:
        raise FreeSpeedError(f"{text!r} is not a time: write it as 150ms or 0.15s") from None


@contextmanager
def plotting(path: Path) -> Iterator[None]:
    """Names the cause if the picture of a `--plot` cannot be saved."""
    try:
        yield
    except (OSError, ValueError) as error:
        raise FreeSpeedError(f"cannot write the plot {path}: {error}") from None
