import re
from pathlib import Path

import numpy as np
import pytest
import tomli
import yaml
from openpi_client.websocket_client_policy import WebsocketClientPolicy
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from freespeed_client import AccessDeniedError, OperatorClient, PolicyClient, RefusedError
from tests.adapters.common import Policy
from tests.adapters.servers.openpi import OpenpiServer
from tests.deploy.support import DEPLOY, attempt, compose_services, get, instruction, status_of
from tests.support import ROOT, eventually, scrape

OPERATOR = "/secrets/operator/token"


def test_every_service_is_confined_and_published_on_loopback_only():
    services = compose_services()
    default = {name for name, service in services.items() if "profiles" not in service}
    assert default == {"secrets", "sidecar", "prometheus", "grafana"}
    ports = [port for service in services.values() for port in service.get("ports", ())]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}
    assert len({port["published"] for port in ports}) == len(ports)
    for service in services.values():
        assert service["read_only"]
        assert service["cap_drop"] == ["ALL"]
        for mount in service["volumes"]:
            assert mount["type"] == "volume" or Path(mount["source"]).exists()


def test_the_demo_shares_nothing_with_a_real_robot():
    def reach(service):
        return {*service["networks"], *(mount["source"] for mount in service["volumes"])}

    plain = compose_services()
    yours = compose_services(FREESPEED_PROFILE="ur5", FREESPEED_ADDRESS="arm:1", FREESPEED_RATE="4")
    for name in ("demo-sidecar", "demo-robot", "demo-console"):
        assert yours[name] == plain[name]
        assert not reach(yours[name]) & (reach(yours["sidecar"]) | reach(yours["console"]))
    assert yours["demo-sidecar"]["environment"]["FREESPEED_STATE_DIR"] == "off"
    assert "ports" not in yours["demo-sidecar"]
    assert yours["sidecar"]["environment"]["FREESPEED_RATE"] == "0"


def test_secrets_are_random_readable_and_kept(compose):
    first = compose()
    paths = first.services["secrets"]["command"]
    secrets = [first.secret("secrets", path) for path in paths]
    assert all(re.fullmatch("[0-9a-f]{64}", secret) for secret in secrets)
    assert len(set(secrets)) == len(paths)
    password = Path(first.environment("grafana")["GF_SECURITY_ADMIN_PASSWORD__FILE"])
    assert password.stat().st_mode & 0o777 == 0o644
    second = compose()
    assert [second.secret("secrets", path) for path in paths] == secrets


def test_grafana_is_provisioned_from_what_it_mounts(compose):
    composed = compose()
    folder = DEPLOY / "grafana" / "provisioning"
    (source,) = yaml.safe_load((folder / "datasources/prometheus.yml").read_text())["datasources"]
    (provider,) = yaml.safe_load((folder / "dashboards/freespeed.yml").read_text())["providers"]
    scraping = yaml.safe_load((DEPLOY / "prometheus/compose.yml").read_text())["global"]
    assert source["jsonData"]["timeInterval"] == scraping["scrape_interval"]
    prometheus = composed.address("prometheus", 9090)
    assert composed.localize("grafana", source["url"]) == f"http://{prometheus}"
    home = Path(composed.environment("grafana")["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"])
    assert list(Path(composed.localize("grafana", provider["options"]["path"])).iterdir()) == [home]


def test_without_a_profile_the_sidecar_is_healthy_and_takes_no_motion(compose):
    composed = compose()
    composed.start("sidecar")
    operator = composed.operator("sidecar", OPERATOR)
    assert operator.status().profile == "unset"
    assert attempt(*instruction("HEALTHCHECK"), env=composed.environment("sidecar")).returncode == 0
    operator.resume()
    token = composed.secret("sidecar", "/secrets/robot/policy")
    with PolicyClient(operator.address, token=token) as policy:
        for chunk, reason in (([[0.1] * 7], "wrong_shape"), ([[0.1]], "out_of_bounds")):
            with pytest.raises(RefusedError) as refusal:
                policy.submit(chunk)
            assert refusal.value.reason == reason


def test_your_sidecar_starts_paused_every_time_and_turns_the_demo_away(compose):
    composed = compose(FREESPEED_PROFILE="so101", FREESPEED_MAX_RATE="2")
    composed.start("sidecar")
    composed.start("console")
    operator = composed.operator("sidecar", OPERATOR)
    assert (operator.status().profile, operator.status().state) == ("so101", "paused")
    with pytest.raises(RefusedError):
        operator.set_rate(3)
    operator.set_rate(0.5)
    operator.resume()
    token = composed.secret("sidecar", "/secrets/robot/limit")
    with OperatorClient(operator.address, token=token) as scanner:
        eventually(lambda: scanner.limit("zone", 0.3).remembered)
    token = composed.secret("demo-robot", "/secrets/demo/token")
    with OperatorClient(operator.address, token=token) as demo, pytest.raises(AccessDeniedError):
        demo.status()
    eventually(lambda: "so101" in console_view(composed, "console", "/secrets/operator/console"))
    composed.kill("sidecar")
    composed.start("sidecar")
    assert eventually(lambda: status_of(operator), 60).state == "paused"
    assert (operator.resume(), operator.status().allowed_rate) == (0.5, 0.3)


def test_the_proxy_starts_from_its_variables_on_a_published_port(compose, stack):
    policy = stack.enter_context(OpenpiServer(Policy(np.full((8, 7), 0.01))))
    proxy = {"STEPS": "2", "ROWS": "3", "STATE": "joints,gripper"}
    variables = {f"FREESPEED_PROXY_{name}": value for name, value in proxy.items()}
    composed = compose(FREESPEED_PROFILE="ur5", FREESPEED_POLICY=policy.url, **variables)
    composed.start("sidecar")
    composed.operator("sidecar", OPERATOR).resume()
    ports = {port["published"]: port["target"] for port in composed.services["sidecar"]["ports"]}
    key = composed.secret("sidecar", "/secrets/robot/driver")
    client = WebsocketClientPolicy(
        f"ws://{composed.address('sidecar', ports['8001'])}", api_key=key
    )
    stack.callback(client._ws.close)
    assert client.infer({"joints": np.zeros(6), "gripper": np.zeros(1)})["actions"].shape == (3, 7)


def test_the_demo_moves_and_keeps_a_pause_when_its_sidecar_restarts(compose):
    pytest.importorskip("mujoco")
    composed = compose()
    composed.start("demo-sidecar")
    composed.start("demo-console")
    operator = composed.operator("demo-sidecar", "/secrets/demo/token")
    composed.start("demo-robot")
    eventually(lambda: "moving" in console_view(composed, "demo-console", "/secrets/demo/console"))
    operator.set_rate(0)
    address = composed.address("demo-sidecar", 9464)
    eventually(lambda: scrape(address)["freespeed_holds_total{paused}"] > 3)
    composed.kill("demo-sidecar")
    composed.start("demo-sidecar")
    eventually(lambda: (status := status_of(operator)) and status.driver_connected, 60)
    assert operator.status().commanded_rate == 0


def console_view(composed, name, token_path):
    (port,) = composed.services[name]["ports"]
    address = composed.address(name, port["target"])
    return get(address, "/api/view", composed.secret(name, token_path)) or ""


def test_the_constraints_pin_every_dependency_of_the_image():
    project = tomli.loads((ROOT / "pyproject.toml").read_text())["project"]
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    pins = {
        pin.name: str(pin.specifier).removeprefix("==")
        for pin in map(Requirement, lines[1:])
        if not pin.marker or pin.marker.evaluate({"python_full_version": "3.11.0"})
    }
    extras = project["optional-dependencies"]
    del extras["train"]
    for group in (project["dependencies"], *extras.values()):
        for needed in map(Requirement, group):
            if needed.name != "freespeed":
                assert pins[canonicalize_name(needed.name)] in needed.specifier
