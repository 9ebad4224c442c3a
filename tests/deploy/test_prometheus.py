import json
import math
import re

import yaml

from freespeed.calibration.output import profile_text
from freespeed.motion.profile_files import load_profile, validate_profile
from freespeed.service.config import ANY_PORT
from freespeed_client import DriverClient, OperatorClient, PolicyClient
from tests.deploy.support import DEPLOY, get, output
from tests.support import ROOT, eventually, in_background

FOLDER = DEPLOY / "prometheus"
DASHBOARD = json.loads((DEPLOY / "grafana/dashboards/freespeed.json").read_text())


def test_the_alerts_pass_their_unit_tests():
    output("promtool", "test", "rules", FOLDER / "alerts.test.yml")
    output("promtool", "check", "config", FOLDER / "compose.yml")


def test_the_clusters_configuration_is_valid_apart_from_discovery(tmp_path):
    """Debian builds Prometheus without Kubernetes discovery."""
    config = yaml.safe_load((FOLDER / "kubernetes.yml").read_text())
    del config["scrape_configs"][0]["kubernetes_sd_configs"]
    config["rule_files"] = [str(FOLDER / name) for name in config["rule_files"]]
    (tmp_path / "config.yml").write_text(yaml.safe_dump(config))
    output("promtool", "check", "config", tmp_path / "config.yml")


def test_the_manual_lists_every_metric_and_label(sidecar):
    exposed = get(sidecar(metrics=ANY_PORT).metrics_address, "/metrics")
    manual = (ROOT / "docs/metrics.md").read_text()
    names = set(re.findall(r"^# TYPE (freespeed_\w+)", exposed, re.MULTILINE))
    assert set(re.findall(r"^\| `(freespeed_\w+)", manual, re.MULTILINE)) == {
        name for name in names if not name.endswith("_created")
    }
    values = re.findall(r'\{(?:reason|limit|state|outcome|cause)="(\w+)"', exposed)
    assert [value for value in values if f"`{value}`" not in manual] == []


def test_every_query_has_data_from_a_sidecar_in_motion(compose, stack, tmp_path):
    fields = load_profile("libero").fields()
    fields["groups"][0].update(lag=0.05, delay=0.02)
    fields["groups"][-1].update(travel_time=0.3)
    (profile := tmp_path / "known.toml").write_text(profile_text(validate_profile(fields, "a"), ""))
    composed = compose(FREESPEED_PROFILE=str(profile))
    composed.start("prometheus")
    composed.start("sidecar")
    operator = composed.operator("sidecar", "/secrets/operator/token")
    operator.resume()
    policy, driver = (
        stack.enter_context(
            client(operator.address, token=composed.secret("sidecar", f"/secrets/robot/{role}"))
        )
        for client, role in ((PolicyClient, "policy"), (DriverClient, "driver"))
    )
    in_background(policy.serve, lambda _: [[0.8, 0, 0, 0, 0, 0, -1]] * 20)
    in_background(list, driver)

    def episodes(rate, *outcomes):
        operator.set_rate(rate)
        operator.reset()
        for outcome in outcomes:
            eventually(lambda: operator.status().source_position)
            operator.reset(outcome)

    def ask(path, **parameters):
        body = get(composed.address("prometheus", 9090), f"/api/v1/{path}", **parameters)
        return json.loads(body)["data"] if body else {}

    def values(expression):
        filled = expression.replace("$robot", "robot").replace("$__rate_interval", "8s")
        results = ask("query", query=filled).get("result", ())
        return [value for each in results if math.isfinite(value := float(each["value"][1]))]

    eventually(lambda: any(values("rate(freespeed_source_steps_total[8s])")), 90)
    episodes(1, *["success"] * 6)
    episodes(2, "success", *["failure"] * 5)
    token = composed.secret("sidecar", "/secrets/robot/limit")
    stack.enter_context(OperatorClient(operator.address, token=token)).limit("zone", 1.9, 600)
    for panel in DASHBOARD["panels"]:
        for target in panel["targets"]:
            assert eventually(lambda target=target: values(target["expr"]), 20), panel["title"]
    assert values("freespeed_commanded_rate") == [2]
    assert values('freespeed_limit_rate{name="zone"}') == values("freespeed_allowed_rate") == [1.9]
    eventually(lambda: any(values('freespeed_limited_steps_total{limit="step_limit"}')))

    assert eventually(lambda: values('freespeed_episodes_total{outcome="failure"} == 5'))
    queries = {rule["name"]: rule["query"] for rule in ask("rules")["groups"][0]["rules"]}
    assert values(queries["FreeSpeedSuccessFell"])

    (selector,) = (each for each in DASHBOARD["templating"]["list"] if each["name"] == "robot")
    series, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", selector["query"]).groups()
    assert ask(f"label/{label}/values", **{"match[]": series}) == ["robot"]

    # The alerts' unit tests make their series up, so here each must be one that really exists.
    rules = " ".join(queries.values())
    selectors = re.findall(r'(?<!:)\b(freespeed_\w+|up)(?:\{(\w+)=~?"(.*?)"\})?', rules)
    assert len(selectors) > 10
    for name, label, choices in selectors:
        for choice in choices.split("|"):
            assert values(f'{name}{{{label}="{choice}"}}' if label else name), (name, choice)

    output("promtool", "check", "metrics", input=get(composed.address("sidecar", 9464), "/metrics"))
