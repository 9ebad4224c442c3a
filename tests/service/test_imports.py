"""Commands load only what they need."""

from tests.support import run

LIST_IMPORTS = {"PYTHONVERBOSE": "1"}


def imported(output):
    lines = (line for line in output.splitlines() if line.startswith("import '"))
    return {line.split("'")[1] for line in lines}


def test_rate_loads_neither_numpy_nor_the_server(sidecar):
    result = run("rate", "2", "--address", sidecar().address, env=LIST_IMPORTS)
    assert result.stdout == "rate 2x\n"
    modules = imported(result.stderr)
    assert "grpc" in modules
    assert not modules & {"numpy", "pydantic", "structlog", "prometheus_client", "freespeed.motion"}


def test_a_sidecar_without_a_policy_url_loads_no_adapter(serve):
    modules = imported(serve("--profile", "libero", env=LIST_IMPORTS).log_file.read_text())
    assert "freespeed.service.hub" in modules
    assert not modules & {"freespeed.adapters", "websockets", "mcap", "pydantic", "rich"}
