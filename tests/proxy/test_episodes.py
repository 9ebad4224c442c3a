"""Leftover rows are kept within an episode, and never reach the next."""

import numpy as np
import pytest

from freespeed.service.proxy.session import GAP_SECONDS
from tests.proxy.policies import Numbered, Reaching, droid, inference_of, libero


@pytest.fixture
def under_way(rig):
    """Four requests into a chunk that lasts for ten, each 0.01 further along x."""
    proxy = rig(Numbered(), steps=1)
    client = proxy.client()
    assert [inference_of(client.infer(libero(0.01 * i))) for i in range(4)] == [1] * 4
    return proxy, client


def test_rows_are_kept_while_nothing_happens(under_way):
    proxy, client = under_way
    proxy.now += GAP_SECONDS
    assert [inference_of(client.infer(libero(0.01 * i))) for i in range(4, 11)] == [1] * 6 + [2]


def test_a_new_connection_drops_them(under_way):
    proxy, client = under_way
    client._ws.close()
    assert inference_of(proxy.client().infer(libero(0.04))) == 2


def test_a_new_prompt_drops_them(under_way):
    _, client = under_way
    assert inference_of(client.infer(libero(0.04, "unstack"))) == 2


def test_a_gap_in_time_drops_them(under_way):
    proxy, client = under_way
    proxy.now += GAP_SECONDS + 0.06
    assert inference_of(client.infer(libero(0.04))) == 2


@pytest.mark.parametrize("x", [0.1, 0.005], ids=["far", "back at the start"])
def test_a_jump_in_the_state_drops_them(under_way, x):
    _, client = under_way
    assert inference_of(client.infer(libero(x))) == 2


def test_reset_drops_them(under_way):
    proxy, client = under_way
    proxy.operator().reset()
    assert inference_of(client.infer(libero(0.04))) == 2


def test_targets_set_out_again_from_where_the_arm_was_put(rig):
    client = rig(Reaching(), "droid-joints", steps=2).client()
    np.testing.assert_allclose(client.infer(droid(0))["actions"][:, 0], [0.02, 0.04])
    np.testing.assert_allclose(client.infer(droid(0.01))["actions"][:, 0], [0.06, 0.08])
    np.testing.assert_allclose(client.infer(droid(-1))["actions"][:, 0], [-0.98, -0.96])
