"""What a library's ready-made connection would do for us, against such connections."""

import contextlib
import queue
import socket
import threading

import numpy as np
import pytest
from openpi_client import msgpack_numpy as codec
from websockets.sync.server import serve

from tests.adapters.common import CHUNK, connected, fails
from tests.adapters.servers import in_background

REPLY = codec.packb({"actions": CHUNK})


@pytest.fixture
def peer(stack):
    """An openpi URL, and the server's ends of its connections, which the test works by hand."""
    links, over = queue.Queue(), threading.Event()

    def greet(link):
        link.send(codec.packb({}))
        links.put(link)
        over.wait()

    server = stack.enter_context(serve(greet, "127.0.0.1", 0, max_queue=1, max_size=None))
    stack.callback(over.set)
    in_background(server.serve_forever)
    return f"openpi://127.0.0.1:{server.socket.getsockname()[1]}", links


def test_pings_are_answered_between_inferences_and_a_reply_may_come_in_pieces(peer):
    url, links = peer
    with connected(url) as client:
        link = links.get()
        assert link.ping().wait(30)
        link.send([REPLY[:10], b"", REPLY[10:]])
        np.testing.assert_array_equal(client.infer({}), CHUNK)


def test_the_deadline_covers_a_reply_that_trickles(peer):
    url, links = peer
    done = threading.Event()

    def trickle(raw):
        raw.sendall(b"\x82\x7e\xff\xff")
        with contextlib.suppress(OSError):
            while not done.wait(0.01):
                raw.sendall(b"0")

    url += "?first_timeout=0.2"
    with connected(url, timeout=0.2) as client, links.get().socket.dup() as raw:
        thread = in_background(trickle, raw)
        with fails("timeout", "within 0.2 s"):
            client.infer({})
        done.set()
        thread.join()


def test_the_deadline_covers_a_server_that_does_not_read(peer):
    url, links = peer
    with connected(f"{url}?first_timeout=1", timeout=1) as client:
        link = links.get()
        link.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        for _ in range(2):  # They fill the server's queue, and it reads no more.
            link.send(REPLY)
            client.infer({})
        link.send(REPLY)
        with fails("timeout", "within 1 s"):
            client.infer({"image": np.zeros(30 * 2**20, np.uint8)})
        in_background(lambda: [link.recv() for _ in range(2)])
