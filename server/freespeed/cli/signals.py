"""Running until SIGTERM or Ctrl-C."""

import signal
import threading


def stop_on_signal() -> threading.Event:
    """An event that either signal sets."""
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    return stop


def wait_for(stop: threading.Event) -> None:
    """Block until `stop` is set."""
    # A signal that the system hands to another thread does not end a wait without a timeout.
    while not stop.wait(0.05):
        pass
