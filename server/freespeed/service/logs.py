"""Logging that never blocks: a stuck reader of the log must not stop the robot's ticks."""

import contextlib
import logging
import os
import queue
import sys
import threading
from collections.abc import Callable, Iterator

import structlog
from structlog.typing import Processor

_BACKLOG = 10_000
_STANDARD = structlog.wrap_logger(
    logging.getLogger("freespeed"),
    [structlog.processors.LogfmtRenderer(key_order=["event"])],
    structlog.stdlib.BoundLogger,
)


class _Log:
    """Left to itself, structlog would print into the output of a program that embeds a Retimer."""

    def __getattr__(self, level: str) -> Callable[..., object]:
        logger = structlog.get_logger() if structlog.is_configured() else _STANDARD
        say: Callable[..., object] = getattr(logger, level)
        return say


log = _Log()
"""structlog, once the program has set that up; until then, the standard logger "freespeed"."""


class _Writer:
    """Writes lines to standard error from a thread, and drops them while too many are waiting."""

    def __init__(self) -> None:
        self._lines: queue.Queue[str | threading.Event] = queue.Queue(_BACKLOG)
        threading.Thread(target=self._write, name="log", daemon=True).start()

    def msg(self, line: str | threading.Event) -> None:
        with contextlib.suppress(queue.Full):
            self._lines.put_nowait(line)

    debug = info = warning = error = critical = msg

    def flush(self, timeout: float) -> None:
        written = threading.Event()
        self.msg(written)
        written.wait(timeout)

    def _write(self) -> None:
        while True:
            line = self._lines.get()
            if isinstance(line, threading.Event):
                line.set()
                continue
            # Not through sys.stderr: a thread stuck in its lock would abort the interpreter's exit.
            with contextlib.suppress(OSError):
                os.write(2, f"{line}\n".encode(errors="backslashreplace"))


class _Libraries(logging.Handler):
    """Passes on what gRPC and others log, which would otherwise block on standard error."""

    def emit(self, record: logging.LogRecord) -> None:
        cause = {"cause": repr(record.exc_info[1])} if record.exc_info else {}
        say = log.error if record.levelno >= logging.ERROR else log.warning
        say(record.getMessage(), library=record.name, **cause)


@contextlib.contextmanager
def logging_to_stderr(level: str) -> Iterator[None]:
    """Log for people on a terminal, and as JSON lines anywhere else."""
    writer = _Writer()
    renderers: list[Processor] = [
        structlog.processors.format_exc_info,
        structlog.processors.JSONRenderer(),
    ]
    if sys.stderr.isatty():
        renderers = [structlog.dev.ConsoleRenderer(repr_native_str=True)]
    structlog.configure(
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso"),
            *renderers,
        ],
        wrapper_class=structlog.make_filtering_bound_logger(logging.getLevelName(level.upper())),
        logger_factory=lambda *_: writer,
    )
    libraries = _Libraries(logging.WARNING)
    logging.root.addHandler(libraries)
    try:
        yield
    finally:
        logging.root.removeHandler(libraries)
        writer.flush(0.1)
