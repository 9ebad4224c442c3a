import os
import signal

import pytest
import trustme

from freespeed.service import probe
from freespeed.service.addresses import Address
from tests.deploy.support import attempt, free_address, instruction
from tests.support import error_of


@pytest.mark.parametrize("security", ["token", "tls", "mutual tls"])
def test_it_passes_with_no_secret_and_fails_when_the_sidecar_freezes(
    serve, tmp_path, monkeypatch, security
):
    env = {"FREESPEED_PROFILE": "libero", "FREESPEED_TOKEN": "t" * 16}
    if tls := security != "token":
        authority = trustme.CA()
        authority.cert_pem.write_to_path(tmp_path / "ca.pem")
        pair = authority.issue_cert("arm.example").private_key_and_cert_chain_pem
        pair.write_to_path(tmp_path / "pair.pem")
        env["FREESPEED_TLS_CERT"] = env["FREESPEED_TLS_KEY"] = str(tmp_path / "pair.pem")
    if security == "mutual tls":
        env["FREESPEED_TLS_CLIENT_CA"] = str(tmp_path / "ca.pem")
    served = serve(env=env)
    listen = Address.parse(served.address)._replace(host="0.0.0.0")
    checked = attempt(*instruction("HEALTHCHECK"), env=env | {"FREESPEED_LISTEN": str(listen)})
    assert (checked.returncode, checked.stderr) == (0, "")

    assert probe.probe(listen, not tls).startswith("no sidecar answers")
    served.process.send_signal(signal.SIGSTOP)
    os.waitpid(served.process.pid, os.WUNTRACED)
    monkeypatch.setattr(probe, "_TIMEOUT_SECONDS", 0.2)
    assert probe.probe(listen, tls).startswith("no sidecar answers")


def test_it_says_why_it_fails():
    address = free_address()
    for listen, cause in (
        (address, f"no sidecar answers at {address}"),
        ("50051", "not HOST:PORT"),
    ):
        checked = attempt(*instruction("HEALTHCHECK"), env={"FREESPEED_LISTEN": listen})
        assert cause in error_of(checked)
