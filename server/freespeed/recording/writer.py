"""The thread that takes the backlog to the disk."""

import itertools
import threading
import time
from collections.abc import Callable
from io import FileIO
from typing import IO, TypeVar, cast

from google.protobuf.descriptor_pb2 import FileDescriptorSet
from mcap.writer import Writer as McapWriter

from freespeed.recording.backlog import Backlog, Note
from freespeed.recording.files import Files
from freespeed.recording.format import ENTRY_TOPICS, HEADER, RELEASE, topic_of
from freespeed.service.logs import log
from freespeed.service.tick_schedule import BRIEF, LONG, TickSchedule
from freespeed_client.v1 import recording_pb2 as pb

_Result = TypeVar("_Result")

_POLL_SECONDS = 0.05
_FLUSH_SECONDS = 0.5
_RETRY_SECONDS = 0.5
_STUCK_SECONDS = 0.25
_ENTRIES_AT_ONCE = 8
_BLOCK_BYTES = 32 << 10
# A file this full ends early at a checkpoint, so that all of the next can be replayed alone.
_NEARLY_FULL = 0.75
# Each flush adds to the index, which stays in memory and is written in one go at a file's end.
MAX_FLUSHES = 20_000


class _Disk:
    """The stream under one MCAP file after another. It waits for a failing disk, and loses no byte.

    Only once `closing` is set does it raise the disk's error.
    """

    def __init__(self, files: Files, backlog: Backlog, closing: threading.Event) -> None:
        self._files, self._backlog, self._closing = files, backlog, closing
        self._file: FileIO | None = None
        self._buffer = bytearray()
        self._size = 0
        self.busy_since: float | None = None

    def next_file(self) -> None:
        self.close()
        self._file, self._size = self._insist(self._files.create), 0
        self._insist(self._files.prune)
        log.info("recording", file=str(self._file.name))

    def tell(self) -> int:
        return self._size

    def write(self, data: bytes) -> None:
        self._buffer += data
        self._size += len(data)
        if len(self._buffer) >= _BLOCK_BYTES:
            self.flush()

    def flush(self) -> None:
        while self._buffer:
            del self._buffer[: self._insist(self._write_some)]

    def close(self) -> None:
        if self._file:
            self._insist(self._file.close)

    def _write_some(self) -> int:
        assert self._file is not None
        return self._file.write(self._buffer)

    def _insist(self, operation: Callable[[], _Result]) -> _Result:
        while True:
            self.busy_since = time.monotonic()
            try:
                return operation()
            except OSError as error:
                self._backlog.complain(error.strerror or str(error))
                if self._closing.is_set():
                    raise
            finally:
                self.busy_since = None
            self._closing.wait(_RETRY_SECONDS)


class Writer:
    """Writes from construction until `close`."""

    def __init__(
        self, backlog: Backlog, header: pb.RecordingHeader, files: Files, schedule: TickSchedule
    ) -> None:
        self._schedule = schedule
        self._backlog, self._header, self._max_bytes = backlog, header, files.max_bytes
        self._closing = threading.Event()
        self._disk = _Disk(files, backlog, self._closing)
        self._began = time.monotonic()
        self._count = 0
        self._thread = threading.Thread(target=self._run, name="recorder", daemon=True)
        self._thread.start()

    def close(self) -> None:
        """Write what is left and end the file. A disk that is stuck is not waited for."""
        self._backlog.mark_gap()
        self._closing.set()
        while self._thread.is_alive():
            since = self._disk.busy_since
            if since is not None and time.monotonic() - since > _STUCK_SECONDS:
                self._backlog.complain("the disk does not answer")
                return
            self._thread.join(_POLL_SECONDS)

    def _run(self) -> None:
        try:
            self._begin_file(self._began)
            while not self._closing.wait(_POLL_SECONDS):
                self._drain()
            self._drain()
            self._end_file()
        except OSError:
            pass  # The sidecar is stopping, and the disk's failure has been logged.
        finally:
            self._disk.close()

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
        now, write, values, refusal, _ = note
        entry = pb.Entry(time=now)
        try:
            write(entry, *values)
            if refusal:
                entry.refusal.reason, entry.refusal.message = refusal
        except (TypeError, ValueError):
            entry = pb.Entry(time=now, gap=1)  # An argument that the format cannot hold.
        share = _NEARLY_FULL if entry.reset.HasField("checkpoint") else 1.0
        if max(self._disk.tell() / self._max_bytes, self._flushes / MAX_FLUSHES) >= share:
            self._end_file()
            self._begin_file(now)
        self._publish(topic_of(entry), now, entry.SerializeToString())
        self._count += 1

    def _begin_file(self, now: float) -> None:
        self._disk.next_file()
        self._flushes, self._flushed = 0, self._count
        self._mcap = mcap = McapWriter(
            cast("IO[bytes]", self._disk),
            chunk_size=min(_BLOCK_BYTES, self._max_bytes // 8),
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
        self._disk.flush()

    def _flush(self) -> None:
        self._mcap.flush()  # type: ignore[no-untyped-call]
        self._flushes += self._count > self._flushed
        self._flushed, self._flushed_at = self._count, time.monotonic()

    def _publish(self, topic: str, now: float, data: bytes) -> None:
        # Counted on the monotonic clock, so that a stepped wall clock reorders nothing.
        stamp = self._header.started + round((now - self._began) * 1e9)
        self._mcap.add_message(self._channels[topic], stamp, data, stamp)
