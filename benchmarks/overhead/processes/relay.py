"""The floor for a proxy on `websockets`: it passes frames on, unread."""

import sys

from websockets.sync.client import connect
from websockets.sync.server import ServerConnection, serve

from benchmarks.overhead.processes import announce


def _relay(client: ServerConnection) -> None:
    client.recv_bufsize = 1 << 19
    with connect(f"ws://{sys.argv[1]}", compression=None) as server:
        client.send(server.recv())
        for request in client:
            server.send(request)
            client.send(server.recv())


if __name__ == "__main__":
    bytes(4 << 20)  # Once it has freed a large block, glibc keeps a frame's pages for the next.
    with serve(_relay, "127.0.0.1", 0, compression=None) as listener:
        announce(listener.socket.getsockname()[1])
        listener.serve_forever()
