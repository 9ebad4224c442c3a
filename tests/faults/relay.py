"""A link on loopback that can be delayed, stalled and cut."""

import contextlib
import queue
import socket
import threading
import time

from freespeed.service.addresses import Address
from tests.support import in_background


class Relay:
    """Clear `up` (towards the sidecar) or `down` to keep back the bytes until it is set again."""

    def __init__(self, target):
        self._target = Address.parse(target)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self._sockets = []
        self.up, self.down = threading.Event(), threading.Event()
        self.mend()
        in_background(self._accept)

    def mend(self):
        self.delay, self._cut = 0.0, False
        self.up.set()
        self.down.set()

    def cut(self):
        """End every connection, and each new one."""
        self._cut = True
        _end(*self._sockets)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.mend()
        for each in (self._listener, *self._sockets):
            _end(each)
            each.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                near = self._listener.accept()[0]
                if self._cut:
                    near.close()
                    continue
                far = socket.create_connection(self._target)
                self._sockets += [near, far]
                for source, sink, passing in ((near, far, self.up), (far, near, self.down)):
                    sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    under_way = queue.SimpleQueue()
                    in_background(self._read, source, under_way)
                    in_background(self._write, under_way, sink, passing)

    def _read(self, source, under_way):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                under_way.put((time.monotonic() + self.delay, data))
        under_way.put(None)

    def _write(self, under_way, sink, passing):
        with contextlib.suppress(OSError):
            for due, data in iter(under_way.get, None):
                time.sleep(max(0, due - time.monotonic()))
                passing.wait()
                sink.sendall(data)
        passing.wait()
        _end(sink)


def _end(*sockets):
    for each in sockets:
        with contextlib.suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)
