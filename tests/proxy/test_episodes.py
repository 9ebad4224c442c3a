"""Leftover rows are kept within an episode, and never reach the next."""

import numpy as np
import pytest

from freespeed.proxy.openpi import GAP_SECONDS
from freespeed.recording.reader import read_runs
from freespeed.recording.replay import confirm
from tests.proxy.policies import JOINTS, Numbered, Reaching, droid, inference_of, libero


@pytest.fixture
def under_way(rig):
    """Three requests into a chunk that lasts for five, each 0.01 further along x."""
    proxy = rig(Numbered(), steps=2)
    client = proxy.client()
    assert [inference_of(client.infer(libero(0.01 * i))) for i in range(3)] == [1] * 3
    return proxy, client


def test_rows_are_kept_while_nothing_happens(under_way):
    proxy, client = under_way
    proxy.now += GAP_SECONDS
    assert [inference_of(client.infer(libero(0.01 * i))) for i in range(3, 6)] == [1, 1, 2]


def test_a_new_connection_drops_them(under_way):
    proxy, client = under_way
    client._ws.close()
    assert inference_of(proxy.client().infer(libero(0.03))) == 2


def test_a_new_prompt_drops_them(under_way):
    _, client = under_way
    assert inference_of(client.infer(libero(0.03, "unstack"))) == 2


def test_a_gap_in_time_drops_them(under_way):
    proxy, client = under_way
    proxy.now += GAP_SECONDS + 0.11
    assert inference_of(client.infer(libero(0.03))) == 2


@pytest.mark.parametrize("rate", [0.5, 1, 2])
def test_a_slow_simulator_runs_as_one_episode_and_replays(rig, tmp_path, rate):
    proxy = rig(Reaching(), JOINTS, steps=4, rate=rate, record=tmp_path / "a.mcap")
    operator, client, path = proxy.operator(), proxy.client(), [0.0]
    for _ in range(4):
        path.extend(client.infer(droid(path[-1]))["actions"][:, 0])
        proxy.now += 3
    status = operator.status()
    assert (status.episode, status.source_position) == (2, pytest.approx(path[-1] / 0.02))
    assert 0.02 * min(1, rate) - 1e-9 < min(np.diff(path)) <= max(np.diff(path)) < 0.021 * rate
    proxy.sidecar.stop()
    verdict = confirm(*read_runs([tmp_path / "a.mcap"]))
    assert (verdict.confirmed >= 16, verdict.difference) == (True, None)


def test_after_a_gap_targets_go_on_from_the_last_and_not_from_an_arm_that_sags(rig):
    proxy = rig(Reaching(), JOINTS, steps=2, rate=0.5)
    client = proxy.client()
    assert client.infer(droid(0))["actions"][-1, 0] == pytest.approx(0.02)
    proxy.now += 3
    assert client.infer(droid(0.004))["actions"][0, 0] == pytest.approx(0.022)


def test_an_arm_that_was_moved_a_little_in_a_gap_is_not_pulled_back(rig):
    proxy = rig(Reaching(), JOINTS, steps=2)
    client = proxy.client()
    client.infer(droid(0))
    proxy.now += 3
    np.testing.assert_allclose(client.infer(droid(0.4))["actions"][:, 0], [0.42, 0.44])


@pytest.mark.parametrize("x", [0.15, -0.08])
def test_a_jump_in_the_state_drops_them(under_way, x):
    _, client = under_way
    assert inference_of(client.infer(libero(x))) == 2


def test_an_arm_that_is_blocked_has_not_jumped(under_way):
    _, client = under_way
    assert inference_of(client.infer(libero(0.02))) == 1


def test_a_large_jump_is_seen_before_anything_is_learnt(rig):
    client = rig(Numbered(), steps=2).client()
    assert [inference_of(client.infer(libero(x))) for x in (0, 0.5)] == [1, 2]


def test_reset_drops_them(under_way):
    proxy, client = under_way
    proxy.operator().reset()
    assert inference_of(client.infer(libero(0.03))) == 2


def test_targets_set_out_again_from_where_the_arm_was_put(rig):
    client = rig(Reaching(), JOINTS, steps=2).client()
    np.testing.assert_allclose(client.infer(droid(0))["actions"][:, 0], [0.02, 0.04])
    np.testing.assert_allclose(client.infer(droid(0.01))["actions"][:, 0], [0.06, 0.08])
    np.testing.assert_allclose(client.infer(droid(-1))["actions"][:, 0], [-0.98, -0.96])
