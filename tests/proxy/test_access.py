"""Who may drive through the proxy, and what it refuses to read."""

import functools
import socket
import ssl
import urllib.request

import msgpack
import numpy as np
import pytest
import trustme
from openpi_client import msgpack_numpy as codec
from websockets import ConnectionClosed, InvalidStatus, WebSocketException
from websockets.sync.client import connect

from freespeed.errors import FreeSpeedError
from freespeed.service.access import Access
from freespeed_client import BusyError, DriverClient
from tests.proxy.policies import JOINTS, Numbered, Reaching, droid, inference_of, libero

TOKENS = {"driver": "d" * 16, "operator": "o" * 16}


def test_only_the_drivers_token_drives_and_health_needs_none(rig):
    proxy = rig(Numbered(), access=Access(TOKENS))
    for key, status in [(None, "401"), ("x" * 16, "401"), (TOKENS["operator"], "403")]:
        with pytest.raises(InvalidStatus, match=status):
            proxy.client(api_key=key)
    assert inference_of(proxy.client(api_key=TOKENS["driver"]).infer(libero())) == 1
    with urllib.request.urlopen(f"http://{proxy.address}/healthz", timeout=30) as response:
        assert response.read() == b"OK\n"


@pytest.mark.parametrize("origin", ["https://example.org", "null", ""])
def test_a_web_page_is_refused(rig, origin):
    with pytest.raises(InvalidStatus, match="403"):
        connect(f"ws://{rig(Numbered()).address}", additional_headers={"Origin": origin})


def test_tls_and_client_certificates(rig, tmp_path, monkeypatch):
    authority, ca, pem = trustme.CA(), tmp_path / "ca.pem", tmp_path / "own.pem"
    authority.cert_pem.write_to_path(ca)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    monkeypatch.setenv("SSL_CERT_FILE", str(ca))
    proxy = rig(Numbered(), access=Access({}, pem, pem))
    with pytest.raises((WebSocketException, OSError)):
        proxy.client("ws")
    assert inference_of(proxy.client("wss").infer(libero())) == 1

    mutual = rig(Numbered(), access=Access({}, pem, pem, ca))
    with pytest.raises((WebSocketException, OSError)):
        mutual.client("wss")
    context = ssl.create_default_context()
    context.load_cert_chain(pem)
    with connect(f"wss://{mutual.address}", ssl=context) as link:
        assert codec.unpackb(link.recv(30)) == {}


def test_a_caller_that_is_silent_or_speaks_no_http_holds_nobody_up(rig, stack):
    proxy = rig(Numbered())
    host, port = proxy.address.split(":")
    _, garbled = (stack.enter_context(socket.create_connection((host, port), 30)) for _ in range(2))
    garbled.sendall(b"\x16\x03\x01 hello\r\n\r\n")
    assert garbled.recv(100) == b""
    assert inference_of(proxy.client().infer(libero())) == 1
    proxy.sidecar.stop()
    with pytest.raises(ConnectionRefusedError):
        proxy.client()


def test_a_second_driver_is_refused_and_the_first_goes_on(rig):
    proxy = rig(Numbered())
    client = proxy.client()
    client.infer(libero())
    with pytest.raises(InvalidStatus, match="409"):
        proxy.client()
    with pytest.raises(BusyError):
        DriverClient(proxy.sidecar.address)
    assert inference_of(client.infer(libero())) == 1


def test_a_bad_request_is_named_and_ends_only_its_connection(rig):
    policy = Reaching()
    proxy = rig(policy, JOINTS)
    pickled = {b"__ndarray__": True, b"data": b"12345678", b"dtype": "|O", b"shape": [1]}
    nested = functools.reduce(lambda inner, _: {"a": inner}, range(50), 1)
    for frame, cause in [
        ("hello", "binary frame"),
        (b"\xc1", "cannot decode"),
        (msgpack.packb([1]), "not a map"),
        (msgpack.packb({"image": pickled}), "only booleans and real numbers"),
        (msgpack.packb(nested), "nested more than"),
        (msgpack.packb({str(i): i for i in range(300)}), "256 entries"),
        (msgpack.packb({"image": None}), "neither a string nor numbers"),
        (codec.packb({"joints": np.zeros(8)}), "--proxy-state"),
        (codec.packb({**droid(0), "state": np.zeros(8)}), "--proxy-state"),
        (codec.packb({"state": "home"}), "is text"),
        (codec.packb({"state": np.zeros(6)}), "has 6 values"),
        (codec.packb(droid(np.nan)), "NaN"),
    ]:
        with connect(f"ws://{proxy.address}") as link:
            link.recv(30)
            link.send(frame)
            assert cause in link.recv(30)
            with pytest.raises(ConnectionClosed, match="1011"):
                link.recv(30)
    with pytest.raises(ConnectionClosed):
        proxy.client().infer({**droid(0), "image": np.zeros(33 * 2**20, np.uint8)})
    assert not policy.seen
    assert proxy.client().infer(droid(0))["actions"].shape == (5, 8)


@pytest.mark.parametrize(
    ("options", "cause"), [({"steps": 0}, "--proxy-steps"), ({"proxy_rows": 4}, "--proxy-rows")]
)
def test_impossible_lengths_are_refused_at_start(rig, options, cause):
    with pytest.raises(FreeSpeedError, match=cause):
        rig(None, **options)
