"""What a client gets when there is no motion to give."""

import time
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
import pytest

from freespeed.engine.state import Settings
from tests.adapters.common import Policy
from tests.adapters.servers import free_port
from tests.adapters.servers.openpi import OpenpiServer
from tests.proxy.policies import JOINTS, Numbered, Reaching, droid, inference_of, libero
from tests.support import eventually

STILL = [0, 0, 0, 0, 0, 0, 1]


@pytest.fixture
def later():
    pool = ThreadPoolExecutor()
    yield pool.submit
    pool.shutdown(wait=False)


def blocks(call):
    return not wait([call], 0.3).done


def test_a_pause_gives_no_motion_with_the_last_gripper_and_resumes_from_a_fresh_chunk(rig):
    proxy = rig(Numbered())
    operator, client = proxy.operator(), proxy.client()
    client.infer(libero())
    operator.set_rate(0)
    ramp = client.infer(libero())["actions"]
    assert (np.diff(ramp[:, 0]) <= 0).all()
    np.testing.assert_array_equal(ramp[-1], STILL)
    operator.reset()
    np.testing.assert_array_equal(client.infer(libero())["actions"], [STILL] * 5)
    operator.resume()
    assert inference_of(client.infer(libero())) == 2


def test_a_paused_arm_does_not_sag_and_can_be_moved_by_hand(rig):
    proxy = rig(Reaching(), JOINTS, steps=4)
    operator, client = proxy.operator(), proxy.client()
    at = client.infer(droid(0))["actions"][-1, 0]
    operator.set_rate(0)
    ramp = client.infer(droid(at))["actions"][:, 0]
    assert (np.diff([at, *ramp]) >= 0).all()
    for measured, held in [(ramp[-1] - 0.05, ramp[-1]), (0.4, 0.4), (1.5, 1.5), (1.45, 1.5)]:
        actions = client.infer(droid(measured))["actions"]
        np.testing.assert_array_equal(actions, [[held] * 7 + [1]] * 4)
    operator.resume()
    assert client.infer(droid(1.5))["actions"][0, 0] == pytest.approx(1.52)


def test_paused_before_any_chunk_it_blocks_and_then_asks_for_a_fresh_observation(rig, later):
    proxy = rig(Reaching(), JOINTS, steps=4, rate=0)
    client = proxy.client()
    call = later(client.infer, droid(0.3))
    eventually(lambda: proxy.sidecar.hub.engine.totals.commands)
    assert blocks(call)
    assert client._ws.ping().wait(30)
    proxy.operator().resume()
    np.testing.assert_array_equal(call.result(30)["actions"], [[0.3] * 7 + [1]] * 4)
    assert client.infer(droid(0.31))["actions"][0, 0] == pytest.approx(0.33)


def test_a_first_inference_of_a_minute_keeps_the_link_and_its_rows_never_run(rig, later):
    policy = Numbered()
    policy.running.clear()
    proxy = rig(policy)
    client = proxy.client()
    call = later(client.infer, libero())
    assert policy.called.wait(30)
    proxy.now += 60
    assert blocks(call)
    assert client._ws.ping().wait(30)
    policy.running.set()
    np.testing.assert_array_equal(call.result(30)["actions"], [STILL] * 5)
    assert inference_of(client.infer(libero())) == 2


def test_a_hung_policy_gives_holds_and_its_late_reply_never_runs(rig, later):
    policy = Numbered()
    proxy = rig(policy, steps=10, policy_timeout=60)
    client = proxy.client()
    client.infer(libero())
    policy.running.clear()
    call = later(client.infer, libero())
    eventually(lambda: len(policy.seen) == 2)
    proxy.now += 6
    np.testing.assert_array_equal(call.result(30)["actions"], [STILL] * 10)
    policy.running.set()
    assert inference_of(client.infer(libero())) == 3


def test_a_server_that_is_down_is_waited_for_and_one_that_goes_down_gives_holds(rig, later):
    port = free_port()
    proxy = rig(f"openpi://127.0.0.1:{port}", steps=10)
    connecting = later(proxy.client)
    assert blocks(connecting)
    with OpenpiServer(Numbered(), port=port, metadata={"robot": "arm"}):
        client = connecting.result(30)
        assert client.get_server_metadata() == {"robot": "arm"}
        assert inference_of(client.infer(libero())) == 1
    np.testing.assert_array_equal(client.infer(libero())["actions"], [STILL] * 10)
    with OpenpiServer(Numbered(), port=port):
        eventually(lambda: inference_of(client.infer(libero())))


def test_a_chunk_that_jumps_is_an_error_at_first_and_a_hold_later(rig):
    policy = Policy(np.full((8, 8), 0.1))
    proxy = rig(policy, JOINTS, steps=8)
    with pytest.raises(RuntimeError, match="starts with a jump"):
        proxy.client().infer(droid(2))
    client = proxy.client()
    client.infer(droid(0))
    policy.reply = np.full((8, 8), 2.0)
    np.testing.assert_allclose(client.infer(droid(0.1))["actions"], np.full((8, 8), 0.1))


def test_an_error_of_the_server_reaches_the_client_at_first_and_is_a_hold_later(rig):
    policy = Policy(KeyError("observation/image"))
    proxy = rig(policy, steps=10)
    with pytest.raises(RuntimeError, match="KeyError: 'observation/image'"):
        proxy.client().infer(libero())
    policy.reply, client = np.tile([0.1, 0, 0, 0, 0, 0, 1], (10, 1)), proxy.client()
    assert inference_of(client.infer(libero())) == 1
    policy.reply = KeyError("observation/image")
    np.testing.assert_array_equal(client.infer(libero())["actions"], [STILL] * 10)


def test_a_server_that_turns_the_sidecar_away_is_an_error_too(rig, stack):
    proxy = rig(stack.enter_context(OpenpiServer(Numbered(), api_key="another")).url)
    with pytest.raises(RuntimeError, match="check the URL and the API key"):
        proxy.client().infer(libero())


def test_a_client_that_leaves_while_blocked_makes_room(rig, later):
    proxy = rig(Numbered(), rate=0)
    client = proxy.client()
    assert blocks(later(client.infer, libero()))
    client._ws.close()
    eventually(lambda: not proxy.sidecar.hub.driver)


def test_shutting_down_ends_a_blocked_request_with_its_cause(rig, later):
    proxy = rig(Numbered(), rate=0)
    call = later(proxy.client().infer, libero())
    eventually(lambda: proxy.sidecar.hub.engine.totals.commands)
    proxy.sidecar.stop()
    with pytest.raises(RuntimeError, match="shut down"):
        call.result(30)


@pytest.fixture
def hung(rig, later):
    """A call that waits for a server which had answered quickly before."""
    policy = Numbered()
    proxy = rig(policy, steps=10, settings=Settings(max_age=100), policy_timeout=100)
    client = proxy.client()
    client.infer(libero())
    client.infer(libero())
    policy.running.clear()
    call = later(client.infer, libero())
    eventually(lambda: len(policy.seen) == 3)
    return policy, proxy, call


def test_a_pause_gives_holds_at_once_while_a_quick_server_hangs(hung):
    policy, proxy, call = hung
    proxy.sidecar.hub.set_rate(0, {})
    np.testing.assert_array_equal(call.result(30)["actions"], [STILL] * 10)
    policy.running.set()


def test_a_quick_server_that_hangs_gives_holds_and_is_asked_again(rig):
    policy = Numbered()
    client = rig(policy, steps=10, policy_timeout=0.5).client()
    client.infer(libero())
    client.infer(libero())
    policy.running.clear()
    np.testing.assert_array_equal(client.infer(libero())["actions"], [STILL] * 10)
    policy.running.set()
    assert eventually(lambda: inference_of(client.infer(libero()))) > 3


def test_shutting_down_ends_the_wait_for_a_quick_server(hung):
    policy, proxy, call = hung
    proxy.sidecar.stop()
    assert call.exception(30) or not call.result()["actions"][:, :6].any()
    policy.running.set()


def test_a_client_that_answers_no_ping_loses_its_place(rig, monkeypatch):
    monkeypatch.setattr("freespeed.proxy.client.PING_SECONDS", 0.05)
    monkeypatch.setattr("freespeed.proxy.openpi.Server.patience", 1.0)
    proxy = rig(Numbered())
    client = proxy.client()
    time.sleep(1.5)
    assert inference_of(client.infer(libero())) == 1
    with client._ws.protocol_mutex:  # Its reader stands still, as in a frozen process.
        eventually(lambda: not proxy.sidecar.hub.driver)
