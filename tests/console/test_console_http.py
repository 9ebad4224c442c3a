"""Who may use the console, and what it makes of bad requests."""

import http.client
import json
import socket
import ssl
from contextlib import closing
from urllib.parse import urlsplit

import pytest
import trustme

from freespeed.console.server import Console
from freespeed.engine.state import Settings
from freespeed.service.access import Access
from freespeed.service.config import ANY_PORT
from freespeed_client import OperatorClient
from tests.demo.processes import console
from tests.support import error_of, eventually, run

TOKEN, SIDECAR_TOKEN = "the-token-of-the-console", "the-token-of-the-sidecar"


def ask(url, path, body=None, headers=None, tls=None):
    place = urlsplit(url).netloc
    kind = (
        (lambda p: http.client.HTTPSConnection(p, context=tls))
        if tls
        else http.client.HTTPConnection
    )
    with closing(kind(place)) as link:
        headers = {"Content-Type": "application/json", **(headers or {})}
        link.request("GET" if body is None else "POST", path, body, headers)
        response = link.getresponse()
        response.text = response.read().decode()
        return response


@pytest.fixture
def running(sidecar):
    return sidecar(settings=Settings(max_rate=2))


@pytest.fixture
def url(stack, running):
    operator = stack.enter_context(OperatorClient(running.address))
    return stack.enter_context(Console(operator, ANY_PORT, Access())).url


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Origin": "http://other.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "other.example", "Origin": "http://other.example"}, 403),
        ({"Host": "127.0.0.1.other.example:8080"}, 403),
        ({"Content-Type": "text/plain"}, 415),
        ({"Content-Type": "application/x-www-form-urlencoded"}, 415),
        ({"Content-Length": "1000000000000"}, 400),
        ({"Host": "localhost:9", "Origin": "http://localhost:9"}, 200),
        ({"Host": "[::1]:9"}, 200),
    ],
)
def test_only_its_own_page_may_post(url, running, headers, status):
    assert ask(url, "/api/pause", b"{}", headers).status == status
    assert running.hub.engine.rate == (0 if status == 200 else 1)


def test_it_serves_only_its_page_which_cannot_be_framed(url, running):
    assert "frame-ancestors 'none'" in ask(url, "/").headers["Content-Security-Policy"]
    assert ask(url, "/api/view", headers={"Host": "other.example"}).status == 403
    assert {ask(url, path).status for path in ("/../server.py", "/api/pause")} == {404}
    assert running.hub.engine.rate == 1


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        ("{", 400, "truncated"),
        ('{"stamp": STAMP}', 400, "missing required field `rate`"),
        ('{"rate": "2", "stamp": STAMP}', 400, "got `str` - at `$.rate`"),
        ('{"rate": NaN, "stamp": STAMP}', 400, "JSON is malformed"),
        ('{"rate": 1e999, "stamp": STAMP}', 400, "out of range - at `$.rate`"),
        ('{"rate": 3, "stamp": STAMP}', 409, "use 0.2 to 2"),
        ('{"rate": 2, "stamp": 1e15}', 409, "too long"),
    ],
)
def test_a_bad_change_names_its_cause(url, running, body, status, cause):
    stamp = eventually(lambda: json.loads(ask(url, "/api/view").text).get("stamp"))
    response = ask(url, "/api/rate", body.replace("STAMP", repr(stamp)))
    assert (response.status, running.hub.engine.rate) == (status, 1)
    assert cause in response.text


@pytest.mark.parametrize(
    ("env", "cause"),
    [
        ({"FREESPEED_TOKEN": SIDECAR_TOKEN, "FREESPEED_CONSOLE_PLAINTEXT": "1"}, "of its own"),
        ({"FREESPEED_CONSOLE_TOKEN": TOKEN, "FREESPEED_PLAINTEXT": "1"}, "needs TLS"),
        ({"FREESPEED_CONSOLE_TOKEN": "short"}, "at least 16"),
    ],
)
def test_beyond_loopback_it_does_not_start_unprotected(running, env, cause):
    env = {"FREESPEED_CONSOLE_LISTEN": "0.0.0.0:0", **env}
    assert cause in error_of(run("console", "--address", running.address, env=env))


def test_with_tls_and_a_token_of_its_own(stack, tmp_path, sidecar):
    running = sidecar(access=Access({"operator": SIDECAR_TOKEN}))
    authority, tls, pem = trustme.CA(), ssl.create_default_context(), tmp_path / "console.pem"
    authority.configure_trust(tls)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    (tmp_path / "token").write_text(f"{TOKEN}\n")
    options = "--tls-cert", pem, "--tls-key", pem, "--console-token-file", tmp_path / "token"
    served = console(
        stack, tmp_path, running.address, *options, env={"FREESPEED_TOKEN": SIDECAR_TOKEN}
    )
    # A peer that never shakes hands holds up no one.
    stack.enter_context(socket.create_connection(("127.0.0.1", urlsplit(served.url).port)))

    def statuses(token):
        headers = {"Authorization": f"Bearer {token}", "Host": "robot.example"}
        calls = ("/api/view", None), ("/api/pause", b"{}")
        return [ask(served.url, *call, headers, tls).status for call in calls]

    assert statuses("") == statuses(SIDECAR_TOKEN) == [401, 401]
    assert running.hub.engine.rate == 1
    assert statuses(TOKEN) == [200, 200]
    assert running.hub.engine.rate == 0
    served.process.terminate()
    assert served.process.wait(30) == 0
    assert "the-token" not in served.output
