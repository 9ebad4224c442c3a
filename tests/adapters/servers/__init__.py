"""Stand-in policy servers on loopback, each built on its peer's own codec.

Each is a context manager with a `url`, and takes a `policy`: a function from the observation, as
that server's codec decoded it, to a chunk. The policy may raise, block or return anything.
"""

import contextlib
import socket
import threading


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def in_background(function, *args):
    thread = threading.Thread(target=function, args=args, daemon=True)
    thread.start()
    return thread


class StandIn:
    """`stop` drops every connection, as the end of a process does, even during an inference."""

    port: int
    url: str

    def stop(self):
        raise NotImplementedError

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.stop()


def cut(connections):
    while connections:
        connection = connections.pop()
        with contextlib.suppress(OSError):
            connection.shutdown(socket.SHUT_RDWR)
