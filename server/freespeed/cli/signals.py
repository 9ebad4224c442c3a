"""Running until SIGTERM or Ctrl-C."""

import signal
import threading
from queue import SimpleQueue


def stop_on_signal() -> threading.Event:
    """An event that either signal sets."""
    stop, signals = threading.Event(), SimpleQueue[int]()

    # Not in the handler: one that takes a lock can deadlock with the thread that it interrupts.
    def relay() -> None:
        signals.get()
        stop.set()

    threading.Thread(target=relay, name="signals", daemon=True).start()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda received, _: signals.put(received))
    return stop


def wait_for(stop: threading.Event) -> None:
    """Block until `stop` is set."""
    # A signal that the system hands to another thread does not end a wait without a timeout.
    while not stop.wait(0.2):
        pass
