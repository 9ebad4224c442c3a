"""Every adapter meets every fault in the same way, over real sockets."""

import socket
import ssl
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import trustme

from freespeed.adapters import PolicyServerError
from tests.adapters.common import CHUNK, OBSERVATION, Policy, client_of, connected, fails
from tests.adapters.servers.gr00t import Gr00tServer
from tests.adapters.servers.lerobot import LerobotServer
from tests.adapters.servers.oft import OftServer
from tests.adapters.servers.openpi import OpenpiServer
from tests.adapters.servers.vla_eval import VlaEvalServer


@pytest.fixture
def policy():
    policy = Policy()
    yield policy
    policy.running.set()


@pytest.fixture(params=[OpenpiServer, Gr00tServer, LerobotServer, OftServer, VlaEvalServer])
def server(request, policy):
    with request.param(policy) as server:
        yield server


def reconnect(client):
    """A server that has just come out of a hang may still be busy."""
    deadline = time.monotonic() + 30
    while True:
        try:
            return client.connect()
        except PolicyServerError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.05)


@pytest.mark.parametrize(
    "url", ["openpi://{}", "gr00t://{}", "lerobot://{}/arm", "http://{}", "vla-eval://{}"]
)
def test_a_server_that_is_down_is_unreachable(url):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{reserved.getsockname()[1]}"
        with client_of(url.format(address)) as client:
            with fails("unreachable", address):
                client.connect()
            with fails("unreachable", "closed"):
                client.infer(OBSERVATION)


def test_a_restart_is_noticed_during_an_inference_and_survived(server, policy):
    with ThreadPoolExecutor() as pool, connected(server.url) as client:
        policy.running.clear()
        call = pool.submit(client.infer, OBSERVATION)
        assert policy.called.wait(30)
        server.stop()
        with fails("unreachable"):
            call.result(30)
        with type(server)(Policy(CHUNK + 1), port=server.port):
            client.connect()
            client.reset()
            np.testing.assert_array_equal(client.infer(OBSERVATION), CHUNK + 1)


def test_a_server_that_stopped_between_inferences_is_unreachable(server):
    with connected(server.url) as client:
        client.infer(OBSERVATION)
        server.stop()
        with fails("unreachable"):
            client.infer(OBSERVATION)


def test_only_the_first_inference_may_be_slow_and_a_late_reply_is_never_used(server, policy):
    with connected(server.url, timeout=0.2) as client:
        policy.running.clear()
        threading.Timer(0.5, policy.running.set).start()
        np.testing.assert_array_equal(client.infer(OBSERVATION), CHUNK)

        policy.running.clear()
        policy.called.clear()
        with fails("timeout", "within 0.2 s"):
            client.infer(OBSERVATION)
        policy.called.wait(5)  # On a loaded machine, the request may never have left.
        policy.reply = CHUNK + 1
        policy.running.set()
        reconnect(client)
        np.testing.assert_array_equal(client.infer(OBSERVATION), CHUNK + 1)


def test_close_ends_a_blocked_inference_and_leaves_no_thread(server, policy):
    before = set(threading.enumerate())
    with ThreadPoolExecutor() as pool, connected(server.url) as client:
        policy.running.clear()
        call = pool.submit(client.infer, OBSERVATION)
        assert policy.called.wait(30)
        (worker,) = (t for t in set(threading.enumerate()) - before if t.name == "policy-call")
        client.close()
        client.close()
        with fails("unreachable", "closed"):
            call.result(30)
        worker.join(30)
        assert not worker.is_alive()


def test_bad_replies_are_named_and_survived(server, policy):
    # LeRobot's codec refuses to encode NaN or no rows, so its server reports those itself.
    unsendable = "server_error" if isinstance(server, LerobotServer) else "malformed"
    said = "see its log" if isinstance(server, OftServer) else "out of memory$"
    faults = [
        (RuntimeError("Traceback\n  File x\nout of memory"), "server_error", said),
        (np.zeros((4, 5), np.float32), "malformed", "the profile"),
        (np.zeros((2, 4, 3), np.float32), "malformed", None),
        (np.zeros((0, 3), np.float32), unsendable, None),
        (np.full((4, 3), np.nan, np.float32), unsendable, "NaN|non-finite"),
    ]
    with client_of(server.url) as client:
        for policy.reply, reason, match in faults:
            client.connect()
            with fails(reason, match):
                client.infer(OBSERVATION)
        policy.reply = CHUNK
        client.connect()
        chunk = client.infer(OBSERVATION)
    np.testing.assert_array_equal(chunk, CHUNK.astype(np.float64), strict=True)


@pytest.mark.parametrize("stand_in", [OpenpiServer, Gr00tServer, OftServer])
def test_the_api_key_is_sent_and_never_shown(stand_in, policy):
    key = "k3y-" + "s" * 500
    with stand_in(policy, api_key=key) as server:
        refusal = fails("server_error", "401|Unauthorized")
        with refusal, connected(server.url, api_key="wrong") as client:
            client.infer(OBSERVATION)
        with connected(server.url, api_key=key) as client:
            np.testing.assert_array_equal(client.infer(OBSERVATION), CHUNK)
            policy.reply = ValueError(f"bad request from {key} \x1b[2J" + "x" * 9000)
            with fails("server_error") as caught:
                client.infer(OBSERVATION)
    assert "k3y" not in "".join(traceback.format_exception(caught.value))
    assert len(str(caught.value)) <= 400


@pytest.mark.parametrize("stand_in", [OpenpiServer, OftServer])
def test_tls_trusts_only_the_named_authority_and_host(stand_in, policy, tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")

    def serving_as(host):
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        authority.issue_cert(host).configure_cert(context)
        return stand_in(policy, tls=context, api_key="key")

    with serving_as("127.0.0.1") as server:
        with connected(f"{server.url}?ca={tmp_path}/ca.pem", api_key="key") as client:
            np.testing.assert_array_equal(client.infer(OBSERVATION), CHUNK)
        with client_of(server.url) as client, fails("unreachable", "certificate verify failed"):
            client.connect()
    with (
        serving_as("other.test") as server,
        client_of(f"{server.url}?ca={tmp_path}/ca.pem") as client,
        fails("unreachable", "mismatch"),
    ):
        client.connect()


@pytest.mark.parametrize("stand_in", [OpenpiServer, OftServer])
def test_an_oversized_reply_is_refused(stand_in):
    with (
        stand_in(Policy(bytes(33 * 2**20))) as server,
        connected(server.url) as client,
        fails("malformed", "large"),
    ):
        client.infer(OBSERVATION)
