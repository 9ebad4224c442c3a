"""The proxy's own holds brake a base at its limit."""

import numpy as np
import pytest

from tests.adapters.common import Policy
from tests.drivers.robots import BASE, CRUISE, assert_brakes
from tests.support import eventually


class Base:
    """A stock client that has brought it to full speed."""

    def __init__(self, rig, **options):
        self.proxy = rig(Policy(CRUISE), BASE, steps=5, horizon=5, **options)
        self.client, self.actions = self.proxy.client(), []
        assert self.run(7)[-1] == pytest.approx(CRUISE[0])

    def run(self, requests):
        for _ in range(requests):
            self.proxy.now += 5 / BASE.hz
            self.actions += self.client.infer({})["actions"][:5].tolist()
        return self.actions

    @property
    def hardest_change(self):
        """In metres a second squared."""
        return np.hypot(*np.diff(self.actions, axis=0)[:, :2].T).max() * BASE.hz


def test_it_brakes_when_the_policy_server_goes(rig):
    base = Base(rig)
    base.proxy.server.stop()
    assert_brakes(base.run(6), BASE.hz)


def test_it_brakes_in_the_rows_that_pad_a_reply(rig):
    assert_brakes(Base(rig, proxy_rows=25).client.infer({})["actions"], BASE.hz)


def test_a_reset_is_no_jolt(rig):
    base = Base(rig)
    base.proxy.operator().reset()
    assert base.run(8)[-1] == pytest.approx(CRUISE[0])
    assert base.hardest_change == pytest.approx(0.5)


def test_it_gathers_speed_again_when_the_policy_is_back(rig, stack):
    base = Base(rig)
    (server := base.proxy.server).stop()
    assert base.run(6)[-1][0] == 0
    stack.enter_context(type(server)(Policy(CRUISE), port=server.port))
    eventually(lambda: base.run(1)[-1] == pytest.approx(CRUISE[0]))
    assert base.hardest_change == pytest.approx(0.5)
