"""`freespeed serve` and the operator's commands."""

import contextlib
import inspect
import json
import signal
from pathlib import Path
from types import SimpleNamespace

import grpc
import pytest
import trustme
import typer
from typer.testing import CliRunner

from freespeed import sidecar
from freespeed.cli import serve as command
from freespeed.service import logs
from freespeed_client import PolicyClient
from tests.service.common import channel_to, lockstep, straight
from tests.support import eventually, run


def test_the_operators_commands(sidecar):
    address = sidecar().address

    def say(*words):
        result = run(*words, env={"FREESPEED_ADDRESS": address})
        assert (result.returncode, result.stderr) == (0, "")
        return result.stdout

    assert say("rate", "50%") == "rate 0.5x\n"
    assert say("pause") == "paused\n"
    assert say("status").split()[:2] == ["state", "paused"]
    assert say("resume") == "rate 0.5x\n"
    assert say("reset") == "episode 2\n"
    status = json.loads(say("status", "--json"))
    assert (status["commanded_rate"], status["episode"]) == (0.5, 2)


def test_the_log_is_json_with_nothing_for_each_tick(serve, stack):
    served = serve(env={"FREESPEED_PROFILE": "libero", "FREESPEED_LOG_LEVEL": "debug"})
    with PolicyClient(served.address) as policy, lockstep(served.address) as driver:
        for _ in range(20):
            policy.submit(straight())
            assert not any(driver.step().hold for _ in range(10))
    eventually(lambda: served.logged("driver disconnected"))
    with pytest.raises(grpc.RpcError):
        channel_to(stack, served.address).unary_unary("/freespeed.v1.SpeedControl/SetRate")(b"\xff")
    served.process.send_signal(signal.SIGINT)
    assert served.process.wait(30) == 0
    entries = [json.loads(line) for line in served.log_file.read_text().splitlines()]
    events = [entry["event"] for entry in entries if "library" not in entry]
    assert events == ["serving", "driver connected", "driver disconnected"]
    assert all({"level", "timestamp"} <= set(entry) for entry in entries)


@pytest.fixture
def started_with(monkeypatch):
    """What `serve` would start, given only these variables."""
    started = SimpleNamespace()

    def start(config):
        started.config = config
        raise typer.Exit

    def log(level):
        started.level = level
        return contextlib.nullcontext()

    monkeypatch.setattr(sidecar, "Sidecar", start)
    monkeypatch.setattr(logs, "logging_to_stderr", log)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.setattr("sys.setswitchinterval", lambda _: None)

    def invoke(**variables):
        app = typer.Typer()
        app.command()(command.serve)
        env = {f"FREESPEED_{name.upper()}": str(value) for name, value in variables.items()}
        assert CliRunner().invoke(app, env=env, catch_exceptions=False).exit_code == 0
        return started

    return invoke


def test_every_option_has_its_variable():
    app = typer.Typer(add_completion=False)
    app.command()(command.serve)
    options = typer.main.get_command(app).params
    assert len(options) == len(inspect.signature(command.serve).parameters)
    for option in options:
        assert option.envvar == "FREESPEED_" + option.opts[0][2:].upper().replace("-", "_")


def test_the_variables_reach_the_sidecar(started_with, tmp_path):
    plain = {
        "rule": "vanilla",
        "rate": 0.5,
        "hz": 100,
        "policy": "openpi://localhost:1",
        "policy_api_key": "key",
        "policy_timeout": 2,
        "proxy_steps": 5,
        "record": Path("flight.mcap"),
        "record_max_mb": 3,
        "record_keep": 2,
    }
    addresses = {"listen": "127.0.0.1:1", "metrics": "127.0.0.1:2", "proxy": "[::1]:3"}
    roles = ("policy", "driver", "operator", "viewer")
    tokens = {f"{role}_token": role * 4 for role in roles} | {"token": "all" * 6}
    started = started_with(
        **plain | addresses | tokens,
        profile="ur5",
        horizon=7,
        max_rate="2x",
        max_age=9,
        proxy_state="a, b",
        plaintext=1,
        log_level="error",
    )
    config = started.config
    assert {name: getattr(config, name) for name in plain} == plain
    assert {name: str(getattr(config, name)) for name in addresses} == addresses
    assert (config.profile.name, config.profile.horizon) == ("ur5", 7)
    assert (config.settings.max_rate, config.settings.max_age) == (2, 9)
    assert (config.proxy_state, config.access.plaintext) == (("a", "b"), True)
    assert started.level == "error"
    expected = {role: role * 4 for role in roles} | {"all": "all" * 6}
    assert config.access.tokens == expected

    files = {f"{name}_file": tmp_path / name for name in tokens}
    for name, token in tokens.items():
        (tmp_path / name).write_text(f"{token}\n")
    pem = tmp_path / "both.pem"
    trustme.CA().issue_cert("localhost").private_key_and_cert_chain_pem.write_to_path(pem)
    tls = {"tls_cert": pem, "tls_key": pem, "tls_client_ca": pem}
    config = started_with(**files | tls, profile="ur5", metrics="off", max_rate=0.5).config
    access = config.access
    assert (access.tokens, access.cert, access.key, access.client_ca) == (expected, pem, pem, pem)
    assert (config.metrics, config.rate) == (None, 0.5)
