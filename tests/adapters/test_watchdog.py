import threading

from freespeed.adapters.gripper import Gripper
from freespeed.adapters.watchdog import Watchdog
from tests.adapters.common import LAYOUT, OBSERVATION, fails


class Frozen:
    """Neither an inference nor closing ends until it is thawed."""

    def __init__(self):
        self.thawed = threading.Event()
        self.calls = []

    def connect(self):
        self.calls.append("connect")
        return {}

    def infer(self, observation):
        self.thawed.wait()

    def close(self):
        self.thawed.wait()
        self.calls.append("close")


def test_a_link_that_will_not_close_neither_delays_the_error_nor_spoils_the_next_link():
    server = Frozen()
    client = Watchdog(
        server,
        name="frozen",
        width=3,
        timeout=0.05,
        first_timeout=0.05,
        rename={},
        secret=None,
        gripper=Gripper(None, LAYOUT, doubtful=False),
    )
    client.connect()
    with fails("timeout"):
        client.infer(OBSERVATION)
    assert server.calls == ["connect"]
    threading.Timer(0.1, server.thawed.set).start()
    client.connect()
    assert server.calls[1] == "close"
    assert server.calls[-1] == "connect"
