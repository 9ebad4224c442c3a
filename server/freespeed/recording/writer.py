"""The thread that takes the backlog to the disk."""

import itertools
import threading
import time
from typing import IO, cast

from google.protobuf.descriptor_pb2 import FileDescriptorSet
from mcap.writer import Writer as McapWriter

from freespeed.recording.backlog import Backlog, Note
from freespeed.recording.files import BLOCK_BYTES, Files
from freespeed.recording.format import ENTRY_TOPICS, HEADER, RELEASE, topic_of
from freespeed.service.tick_schedule import BRIEF, LONG, TickSchedule
from freespeed_client.v1 import recording_pb2 as pb

_POLL_SECONDS = 0.05
_FLUSH_SECONDS = 0.5
_STUCK_SECONDS = 0.25
_ENTRIES_AT_ONCE = 8
# A file this full ends early at a checkpoint, so that all of the next can be replayed alone.
_NEARLY_FULL = 0.75
# Each flush adds to the index, which stays in memory and is written in one go at a file's end.
MAX_FLUSHES = 20_000


class Writer:
    """Writes from construction until `close`."""

    def __init__(
        self, backlog: Backlog, header: pb.RecordingHeader, files: Files, schedule: TickSchedule
    ) -> None:
        self._backlog, self._header, self._files, self._schedule = backlog, header, files, schedule
        self._began = time.monotonic()
        self._count = 0
        self._thread = threading.Thread(target=self._run, name="recorder", daemon=True)
        self._thread.start()

    def close(self) -> None:
        """Write what is left and end the file. A disk that is stuck is not waited for."""
        self._backlog.mark_gap()
        self._files.closing.set()
        while self._thread.is_alive():
            since = self._files.busy_since
            if since is not None and time.monotonic() - since > _STUCK_SECONDS:
                self._backlog.complain("the disk does not answer")
                return
            self._thread.join(_POLL_SECONDS)

    def _run(self) -> None:
        try:
            self._begin_file(self._began)
            while not self._files.closing.wait(_POLL_SECONDS):
                self._drain()
            self._drain()
            self._end_file()
        except OSError:
            pass  # The sidecar is stopping, and the disk's failure has been logged.
        finally:
            self._files.close()

    def _drain(self) -> None:
        for taken in itertools.count():
            if taken % _ENTRIES_AT_ONCE == 0 and not self._backlog.crowded:
                time.sleep(0)  # Hands the interpreter to a driver on its own clock.
                self._schedule.give_way(BRIEF)
            note = self._backlog.take()
            if note:
                self._add(note)
            if time.monotonic() - self._flushed_at >= _FLUSH_SECONDS:
                self._schedule.give_way(LONG)
                self._flush()
                if not note:
                    self._backlog.caught_up()
            if not note:
                return

    def _add(self, note: Note) -> None:
        now, make, _ = note
        try:
            entry = make()
        except (TypeError, ValueError):
            entry = pb.Entry(gap=1)  # An argument that the format cannot hold.
        entry.time = now
        share = _NEARLY_FULL if entry.reset.HasField("checkpoint") else 1.0
        if max(self._files.tell() / self._files.max_bytes, self._flushes / MAX_FLUSHES) >= share:
            self._end_file()
            self._begin_file(now)
        self._publish(topic_of(entry), now, entry.SerializeToString())
        self._count += 1

    def _begin_file(self, now: float) -> None:
        self._files.begin()
        self._flushes, self._flushed = 0, self._count
        self._mcap = mcap = McapWriter(
            cast("IO[bytes]", self._files),
            chunk_size=min(BLOCK_BYTES, self._files.max_bytes // 8),
            enable_data_crcs=True,
        )
        mcap.start(library=f"freespeed {RELEASE}")
        protos = FileDescriptorSet()
        for proto in (*pb.DESCRIPTOR.dependencies, pb.DESCRIPTOR):
            proto.CopyToProto(protos.file.add())
        header, entry = (
            mcap.register_schema(kind.DESCRIPTOR.full_name, "protobuf", protos.SerializeToString())
            for kind in (pb.RecordingHeader, pb.Entry)
        )
        self._channels = {
            topic: mcap.register_channel(topic, "protobuf", header if topic == HEADER else entry)
            for topic in (HEADER, *ENTRY_TOPICS)
        }
        self._header.entries_before = self._count
        self._publish(HEADER, now, self._header.SerializeToString())
        self._flush()

    def _end_file(self) -> None:
        self._mcap.finish()  # type: ignore[no-untyped-call]
        self._files.flush()
        self._files.close()

    def _flush(self) -> None:
        self._mcap.flush()  # type: ignore[no-untyped-call]
        self._flushes += self._count > self._flushed
        self._flushed, self._flushed_at = self._count, time.monotonic()

    def _publish(self, topic: str, now: float, data: bytes) -> None:
        # Counted on the monotonic clock, so that a stepped wall clock reorders nothing.
        stamp = self._header.started + round((now - self._began) * 1e9)
        self._mcap.add_message(self._channels[topic], stamp, data, stamp)
