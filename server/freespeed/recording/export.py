"""The commands and the measured state of a flight recording, as a table."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from freespeed.recording.format import RecordingError
from freespeed.recording.timeline import Moment
from freespeed.tables import write_table

_COLUMNS = {
    "run": "int64",
    "episode": "int64",
    "sequence": "int64",
    "seconds": "double",
    "rate": "double",
    "stride": "double",
    "hold": "string",
    "limited_by": "string",
}


def export(runs: Sequence[Iterable[Moment]], names: Sequence[str], path: Path) -> None:
    """Write a new file, of the format that its suffix names. What is not known is empty."""
    if (suffix := path.suffix.lower()) not in (".csv", ".parquet"):
        raise RecordingError(f"cannot export to {path}: its name must end in .csv or .parquet")
    header = [*_COLUMNS, *(f"{part}.{name}" for part in ("action", "state") for name in names)]
    rows = [_row(run, m, len(names)) for run, moments in enumerate(runs, 1) for m in moments]
    try:
        if suffix == ".csv":
            with path.open("x", encoding="utf-8", newline="") as text:
                write_table(text, header, rows)
        else:
            import pyarrow as arrow
            from pyarrow import parquet

            columns = [
                arrow.array([row[index] for row in rows], _COLUMNS.get(name, "double"))
                for index, name in enumerate(header)
            ]
            with path.open("xb") as file:
                parquet.write_table(arrow.table(columns, header), file)
    except OSError as error:
        raise RecordingError(f"cannot write {path}: {error.strerror}") from None


def _row(run: int, m: Moment, width: int) -> list[object]:
    about = [run, m.episode, m.sequence, round(m.seconds, 6), m.rate, m.stride]
    unknown = [None] * width
    return [*about, m.hold, m.limited_by, *(m.action or unknown), *(m.state or unknown)]
