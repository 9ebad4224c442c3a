"""Tokens, roles and TLS."""

import grpc
import pytest
import trustme
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection_pb2_grpc

from freespeed.engine.state import Settings
from freespeed.service.access import ROLES, Access, AccessError
from freespeed.service.addresses import Address
from freespeed_client import (
    AccessDeniedError,
    DriverClient,
    OperatorClient,
    PolicyClient,
    RefusedError,
    Tls,
    UnavailableError,
)
from tests.outcomes.common import add
from tests.service.common import channel_to, straight
from tests.support import error_of, eventually, run

TOKENS = {role: f"{role}-0123456789abcdef" for role in (*ROLES, "all")}
CALLS = {
    "submit": (PolicyClient, lambda client: client.submit(straight())),
    "rate": (OperatorClient, lambda client: client.set_rate(2)),
    "limit": (OperatorClient, lambda client: client.limit("zone", 4)),
    "clear": (OperatorClient, lambda client: client.clear_limit("zone")),
    "reset": (OperatorClient, lambda client: client.reset()),
    "trial": (OperatorClient, lambda client: client.start_trial()),
    "outcome": (OperatorClient, lambda client: client.set_outcome("success")),
    "episodes": (OperatorClient, lambda client: client.episodes()),
    "status": (OperatorClient, lambda client: client.status()),
    "watch": (OperatorClient, lambda client: next(client.watch())),
    "drive": (DriverClient, lambda client: client.step()),
}
LOOK = {"episodes", "status", "watch"}


@pytest.fixture
def pems(tmp_path):
    """Each file holds a key and its certificate. `stranger` is of another authority."""
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca")
    for name, issuer, subject in (
        ("server", authority, "127.0.0.1"),
        ("client", authority, "pendant.test"),
        ("stranger", trustme.CA(), "127.0.0.1"),
    ):
        issuer.issue_cert(subject).private_key_and_cert_chain_pem.write_to_path(tmp_path / name)
    return [tmp_path / name for name in ("ca", "server", "client", "stranger")]


@pytest.mark.parametrize(
    ("token", "allowed"),
    [
        (TOKENS["all"], set(CALLS)),
        (TOKENS["policy"], {"submit", "reset", "outcome", *LOOK}),
        (TOKENS["driver"], {"drive", "reset", "outcome", *LOOK}),
        (TOKENS["operator"], {"rate", "reset", "outcome", "trial", *LOOK}),
        (TOKENS["limit"], {"limit", "clear"}),
        (TOKENS["viewer"], LOOK),
        (TOKENS["all"][:-1], set()),
        (TOKENS["all"] + "0", set()),
        (None, set()),
    ],
)
def test_what_each_token_may_do(sidecar, token, allowed):
    running, worked = sidecar(access=Access(TOKENS)), set()
    add(running.hub.episodes, 1, "success")
    for name, (kind, call) in CALLS.items():
        try:
            with kind(running.address, token=token) as client:
                call(client)
            worked.add(name)
        except AccessDeniedError:
            pass
    assert worked == allowed
    engine = running.hub.engine
    assert (engine.rate, engine.totals.chunks) == (1 + ("rate" in allowed), "submit" in allowed)
    if "submit" not in allowed:
        with PolicyClient(running.address, token=token) as policy, pytest.raises(AccessDeniedError):
            policy.serve(print)


def test_health_needs_no_token_but_reflection_does(sidecar, stack):
    channel = channel_to(stack, sidecar(access=Access(TOKENS)).address)
    health = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
    assert health.status == health.SERVING
    with pytest.raises(grpc.RpcError) as caught:
        next(reflection_pb2_grpc.ServerReflectionStub(channel).ServerReflectionInfo(iter([])))
    assert caught.value.code() == grpc.StatusCode.UNAUTHENTICATED


@pytest.mark.parametrize("mutual", [False, True])
def test_tls(sidecar, pems, mutual):
    ca, server, client, stranger = pems
    address = sidecar(access=Access({}, server, server, ca if mutual else None)).address
    with OperatorClient(address, tls=Tls(ca, client, client) if mutual else Tls(ca)) as operator:
        assert operator.set_rate(2) == 2
    unwelcome = [Tls(ca), Tls(ca, stranger, stranger)] if mutual else []
    for tls in (None, Tls(stranger, client, client), *unwelcome):
        with OperatorClient(address, tls=tls) as operator, pytest.raises(UnavailableError):
            operator.status()


@pytest.mark.parametrize("port", ["listen", "proxy"])
@pytest.mark.parametrize("host", ["0.0.0.0", "::", "192.0.2.1", "robot.invalid"])
def test_it_does_not_start_unprotected_beyond_loopback(sidecar, monkeypatch, pems, port, host):
    # Should the guard ever fail, the test must still open no port.
    monkeypatch.setattr("freespeed.sidecar.Hub", lambda *_: pytest.fail("it started"))
    address, server = Address(host, 0), pems[1]
    for access, cause in (
        (Access(), "needs a token"),
        (Access(plaintext=True), "needs a token"),
        (Access({}, server, server), "needs a token"),
        (Access(TOKENS), "needs TLS"),
    ):
        with pytest.raises(AccessError, match=cause):
            sidecar(access=access, **{port: address})
    Access(TOKENS, plaintext=True).check_listener(address)
    Access(TOKENS, server, server).check_listener(address)


def test_settings_that_would_not_protect_are_refused(pems, tmp_path):
    ca, server, _, stranger = pems
    for options, cause in (
        ({"tokens": {"all": "secret"}}, "at least 16"),
        ({"tokens": {"all": "two words of some length"}}, "one word"),
        ({"cert": server}, "both"),
        ({"client_ca": ca}, "both"),
        ({"cert": server, "key": server, "plaintext": True}, "contradict"),
        ({"cert": server, "key": stranger}, "cannot use"),
        ({"cert": server, "key": tmp_path / "missing"}, "No such file"),
    ):
        with pytest.raises(AccessError, match=cause):
            Access(**options)


def test_max_rate_caps_every_operator(cell):
    operator = cell(settings=Settings(max_rate=1.5)).operator
    with pytest.raises(RefusedError, match=r"0\.2 to 1\.5"):
        operator.set_rate(1.6)
    assert (operator.status().commanded_rate, operator.set_rate(1.5)) == (1, 1.5)


def test_the_log_says_who_changed_the_rate_and_holds_no_token(serve, pems):
    ca, server, client, _ = pems
    served = serve(
        *("--profile", "libero", "--log-level", "debug"),
        *("--tls-cert", server, "--tls-key", server, "--tls-client-ca", ca),
        env={f"FREESPEED_{role.upper()}_TOKEN": TOKENS[role] for role in ROLES},
    )
    options = ("--address", served.address, "--ca", ca, "--cert", client, "--key", client)
    refused = run("rate", 3, *options, env={"FREESPEED_TOKEN": TOKENS["viewer"]})
    assert error_of(refused) == "error: SetRate needs the token of: operator"
    user = 'ann\n{"event": "forged"}'
    result = run("rate", 2, *options, env={"FREESPEED_TOKEN": TOKENS["operator"], "USER": user})
    assert result.stdout == "rate 2x\n"
    (entry,) = eventually(lambda: served.logged("rate changed"))
    assert (entry["rate"], entry["previous"], entry["role"]) == (2, 1, "operator")
    assert (entry["user"], entry["certificate"]) == (user, "pendant.test")
    assert "127.0.0.1" in entry["peer"]
    assert "0123456789abcdef" not in served.log_file.read_text() + repr(Access(TOKENS))
