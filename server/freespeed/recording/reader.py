"""Reading flight recordings, whole or cut short."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path

from google.protobuf.message import DecodeError

from freespeed.engine.state import Settings
from freespeed.errors import FreeSpeedError, require
from freespeed.motion.profile import Profile
from freespeed.motion.rules import Rule
from freespeed.recording.format import (
    ENTRY_TOPICS,
    FORMAT_VERSION,
    HEADER,
    RELEASE,
    RecordingError,
    engine_parts,
)
from freespeed_client.v1 import recording_pb2 as pb


@dataclass
class Run:
    """The files that one start of a sidecar wrote, or some of them."""

    header: pb.RecordingHeader
    profile: Profile
    rule: Rule
    settings: Settings
    files: dict[int, Path]
    """By the number of entries before each, in order."""
    cut_short: set[Path] = field(default_factory=set)
    """The files that `entries` has found to lack their end."""
    missing: int = 0
    """The entries that it has found to be in gaps, or in files that were not given."""

    def entries(self) -> Iterator[tuple[Path, pb.Entry]]:
        """Each entry in order, with its file. Files that were not given appear as a gap."""
        count = self.missing = 0
        for before, path in self.files.items():
            if before > count:
                self.missing += before - count
                yield path, pb.Entry(gap=before - count)
            count = before
            for topic, data in _messages(path, self.cut_short):
                if topic in ENTRY_TOPICS:
                    count += 1
                    try:
                        entry = pb.Entry.FromString(data)
                    except DecodeError:
                        raise RecordingError(f"{path} is corrupt: an entry is garbled") from None
                    self.missing += entry.gap
                    yield path, entry

    def taken(self) -> Iterator[tuple[str | None, pb.Entry]]:
        """Each entry with its kind, less what was refused and the ticks that sent no command."""
        for _, entry in self.entries():
            kind = entry.WhichOneof("kind")
            if not entry.HasField("refusal") and (kind != "tick" or entry.tick.HasField("command")):
                yield kind, entry


def read_runs(paths: Iterable[Path]) -> list[Run]:
    """The runs in these files, oldest first. The files may come in any order."""
    files = [(_header(path), path) for path in paths]
    files.sort(key=lambda file: (file[0].started, file[0].entries_before))
    runs = []
    for _, group in groupby(files, lambda file: file[0].started):
        own = list(group)
        header, path = own[0]
        try:
            parts = engine_parts(header)
        except (FreeSpeedError, TypeError, ValueError) as error:
            raise RecordingError(f"{path} cannot be used: {error}") from None
        runs.append(Run(header, *parts, {h.entries_before: file for h, file in own}))
    return runs


def _header(path: Path) -> pb.RecordingHeader:
    cut_short: set[Path] = set()
    topic, data = next(_messages(path, cut_short), ("", b""))
    if cut_short:
        raise RecordingError(f"{path} ends before its header, and holds nothing")
    try:
        header = pb.RecordingHeader.FromString(data if topic == HEADER else b"")
    except DecodeError:
        raise RecordingError(f"{path} is corrupt: its header is garbled") from None
    if not header.format_version:
        raise RecordingError(f"{path} is an MCAP file, but not a FreeSpeed flight recording")
    if header.format_version > FORMAT_VERSION:
        raise RecordingError(
            f"{path} has format version {header.format_version}, from FreeSpeed "
            f"{header.release!r:.40}; release {RELEASE} reads up to version {FORMAT_VERSION}: "
            "upgrade FreeSpeed"
        )
    return header


def _messages(path: Path, cut_short: set[Path]) -> Iterator[tuple[str, bytes]]:
    """The topic and bytes of each message. A file without its end is added to `cut_short`."""
    require("mcap", "record")
    from mcap.records import Channel, Message
    from mcap.stream_reader import StreamReader
    from mcap.writer import MCAP0_MAGIC

    try:
        with path.open("rb") as file:
            if not MCAP0_MAGIC.startswith(file.read(len(MCAP0_MAGIC))):
                raise RecordingError(f"{path} is not an MCAP file")
            size = file.seek(0, os.SEEK_END)
            file.seek(max(len(MCAP0_MAGIC), size - len(MCAP0_MAGIC)))
            whole = file.read(len(MCAP0_MAGIC)) == MCAP0_MAGIC
            file.seek(0)
            topics = {}
            try:
                for record in StreamReader(file, validate_crcs=True).records:
                    if isinstance(record, Channel):
                        topics[record.id] = record.topic
                    elif isinstance(record, Message):
                        yield topics[record.channel_id], record.data
            except OSError:
                raise
            except Exception as error:  # mcap and its decompressors share no class of error.
                if whole or file.tell() < size:
                    raise RecordingError(
                        f"{path} is corrupt before byte {file.tell()}: {error!r:.100}"
                    ) from None
                cut_short.add(path)
    except OSError as error:
        raise RecordingError(f"cannot read {path}: {error.strerror or error}") from None
