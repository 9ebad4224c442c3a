"""A limit reaches a stock client, which knows nothing of it."""

import pytest

from tests.proxy.policies import Numbered, libero
from tests.support import eventually


def test_a_crawl_and_a_lapsed_lease(rig):
    proxy = rig(Numbered())
    operator, client = proxy.operator(), proxy.client()

    def step():
        return client.infer(libero())["actions"][:, 0]

    full = step()[-1]
    operator.limit("zone", 0.05)
    step()
    assert step() == pytest.approx([0.05 * full] * 5, rel=0.05)
    operator.limit("zone", 0.05, lease=0.01)
    proxy.now += 0.02
    eventually(lambda: not operator.status().allowed_rate)
    step()
    assert not step().any()
    operator.clear_limit("zone")
    assert step().all()
