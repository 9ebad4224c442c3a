"""The operator's port of a Retimer, and the examples in docs/in-process.md."""

import subprocess
import sys

import pytest

import freespeed.retimer
from freespeed import Retimer
from freespeed.errors import FreeSpeedError
from freespeed_client import AccessDeniedError, DriverClient, OperatorClient, PolicyClient
from tests.service.common import reserved_port, straight
from tests.service.test_docs import Arm, ArrivedError, examples
from tests.support import run, scrape

FREE = "127.0.0.1:0"


@pytest.fixture
def listening(stack):
    return lambda: stack.enter_context(
        Retimer(lambda _: straight(), "libero", listen=FREE, metrics=FREE)
    )


def test_the_commands_and_the_metrics_work_with_it(listening):
    retimer = listening()

    def after(*command):
        result = run(*command, "--address", retimer.address)
        assert result.returncode == 0, result.stderr
        return [retimer.step(None) for _ in range(8)][-1]

    assert after("rate", "50%").action[0] == pytest.approx(0.05)
    assert after("limit", "zone", "0.3").action[0] == pytest.approx(0.03)
    assert after("pause").hold_reason == "paused"
    assert scrape(retimer.metrics_address)["freespeed_commands_total"] == 24
    with OperatorClient(retimer.address) as operator:
        assert next(operator.watch()).binding_limit == retimer.status().binding_limit == "zone"


def test_the_port_takes_no_chunk_and_no_driver(listening):
    retimer = listening()
    with PolicyClient(retimer.address) as policy:
        with pytest.raises(AccessDeniedError, match="only for operators"):
            policy.submit(straight(step=0.9))
        with pytest.raises(AccessDeniedError, match="only for operators"):
            policy.serve(lambda _: straight(step=0.9))
    with pytest.raises(AccessDeniedError, match="only for operators"):
        DriverClient(retimer.address)
    assert retimer.step(None).action[0] == 0.1


@pytest.mark.parametrize("name", ["OPERATOR_TOKEN", "OPERATOR_TOKEN_FILE", "TOKEN_FILE"])
def test_it_checks_the_token_of_the_environment(listening, monkeypatch, tmp_path, name):
    (file := tmp_path / "token").write_text(token := "a-token-for-this-test")
    monkeypatch.setenv(f"FREESPEED_{name}", str(file) if name.endswith("FILE") else token)
    address = listening().address
    with OperatorClient(address) as stranger, pytest.raises(AccessDeniedError):
        stranger.set_rate(2)
    with OperatorClient(address, token=token) as operator:
        assert operator.set_rate(2) == 2


def test_an_address_that_is_public_or_taken_is_refused_and_closing_frees_one(listening):
    with pytest.raises(FreeSpeedError, match="only on loopback"):
        Retimer(straight, "libero", listen="0.0.0.0:0")
    with reserved_port(listening=True) as taken, pytest.raises(FreeSpeedError, match="in use"):
        Retimer(straight, "libero", listen=taken, metrics=None)
    with listening() as first:
        pass
    Retimer(straight, "libero", listen=first.address, metrics=first.metrics_address).close()


def test_a_program_that_never_closes_it_exits_while_a_console_watches():
    program = f"""
import freespeed
retimer = freespeed.Retimer(print, "libero", listen="{FREE}", metrics=None)
print(retimer.address, flush=True)
input()
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", program], **pipes) as process:
        try:
            with OperatorClient(process.stdout.readline().strip()) as operator:
                watching = operator.watch()
                next(watching)
                process.communicate("\n", timeout=30)
        finally:
            process.kill()
    assert process.returncode == 0


@pytest.mark.parametrize("number", [0, 1])
def test_the_examples(number, monkeypatch):
    code, arm = examples("in-process.md", "python", ""), Arm()
    assert len(code) == 2
    monkeypatch.setattr(freespeed.retimer, "DEFAULT_ADDRESS", FREE)
    monkeypatch.setitem(Retimer.__init__.__kwdefaults__, "metrics", FREE)
    with pytest.raises(ArrivedError):
        exec(code[number], {"robot": arm, "model": arm})
