import copy
from pathlib import Path

import pytest
import trustme
import yaml

from freespeed.service.access import read_token
from freespeed_client import DriverClient, Tls
from tests.deploy.support import DEPLOY, IMAGE_ENV, attempt, instruction, output

schemas = pytest.importorskip("kubernetes_validate.utils")

# The first with sidecar containers on by default, and a recent one.
VERSIONS = ("1.29", "1.34")


def build(folder):
    return list(yaml.safe_load_all(output("kustomize", "build", DEPLOY / "kubernetes" / folder)))


@pytest.fixture(scope="module")
def fleet():
    return build("fleet")


def find(fleet, kind, robot):
    (found,) = (
        each
        for each in fleet
        if each["kind"] == kind and each["metadata"].get("labels", {}).get("robot") == robot
    )
    return found


@pytest.mark.parametrize("version", VERSIONS)
def test_the_fleet_fits_the_schemas(fleet, version):
    kinds = {"Namespace", "ConfigMap", "Secret", "Service", "Deployment", "NetworkPolicy"}
    kinds.add("PersistentVolumeClaim")
    assert {each["kind"] for each in fleet} == kinds
    for each in fleet:
        assert schemas.validate(each, version, strict=True) == version


def test_a_misspelt_field_would_be_found(fleet):
    deployment = copy.deepcopy(find(fleet, "Deployment", "arm-1"))
    (sidecar,) = deployment["spec"]["template"]["spec"]["initContainers"]
    sidecar["livenessProbe"]["grcp"] = sidecar["livenessProbe"].pop("grpc")
    with pytest.raises(schemas.ValidationError, match="grcp"):
        schemas.validate(deployment, VERSIONS[0], strict=True)


def test_each_robots_objects_select_its_own_pod_and_both_scrapers_find_it(fleet):
    (monitor,) = build("pod-monitor")
    (job,) = yaml.safe_load((DEPLOY / "prometheus/kubernetes.yml").read_text())["scrape_configs"]
    for robot in ("arm-1", "arm-2"):
        pod = find(fleet, "Deployment", robot)["spec"]["template"]
        labels = pod["metadata"]["labels"]
        assert pod["spec"]["nodeSelector"] == {"robot": robot}
        assert find(fleet, "Service", robot)["spec"]["selector"] == labels
        assert find(fleet, "NetworkPolicy", robot)["spec"]["podSelector"]["matchLabels"] == labels
        assert not find(fleet, "Secret", robot).keys() & {"data", "stringData"}
        assert monitor["spec"]["selector"]["matchLabels"].items() <= labels.items()
        (sidecar,) = pod["spec"]["initContainers"]
        (claim,) = (each for each in pod["spec"]["volumes"] if "persistentVolumeClaim" in each)
        own = find(fleet, "PersistentVolumeClaim", robot)["metadata"]["name"]
        assert claim["persistentVolumeClaim"] == {"claimName": own}
        mount = {"name": claim["name"], "mountPath": IMAGE_ENV["FREESPEED_STATE_DIR"]}
        assert mount in sidecar["volumeMounts"]
        ports = {port["name"]: f"0.0.0.0:{port['containerPort']}" for port in sidecar["ports"]}
        assert ports["fs-grpc"] == IMAGE_ENV["FREESPEED_LISTEN"]
        for name in (
            monitor["spec"]["podMetricsEndpoints"][0]["port"],
            job["relabel_configs"][0]["regex"],
        ):
            assert ports[name] == IMAGE_ENV["FREESPEED_METRICS"]


@pytest.mark.parametrize(("robot", "probe"), [("arm-1", "grpc"), ("arm-2", "exec")])
def test_a_pods_settings_give_a_paused_sidecar_that_its_driver_reaches(
    fleet, serve, tmp_path, robot, probe
):
    pod = find(fleet, "Deployment", robot)["spec"]["template"]["spec"]
    authority = trustme.CA()
    leaf = authority.issue_cert("127.0.0.1")
    secrets = {
        f"freespeed-{robot}": {
            r: r.encode() * 4 for r in ("policy", "driver", "operator", "limit")
        },
        "freespeed-tls": {
            "ca.crt": authority.cert_pem.bytes(),
            "tls.crt": leaf.cert_chain_pems[0].bytes(),
            "tls.key": leaf.private_key_pem.bytes(),
        },
    }

    def variables(container):
        """Its variables, with its volumes laid out in a folder of its own."""
        root = tmp_path / container["name"]
        for mount in container["volumeMounts"]:
            (volume,) = (
                each.get("secret") for each in pod["volumes"] if each["name"] == mount["name"]
            )
            if volume is None:
                continue
            data, folder = secrets[volume["secretName"]], root / mount["mountPath"][1:]
            folder.mkdir(parents=True)
            for item in volume.get("items", [{"key": key, "path": key} for key in data]):
                (folder / item["path"]).write_bytes(data[item["key"]])
        given = {each["name"]: each["value"] for each in container["env"]}
        return {k: f"{root}{v}" if v.startswith("/") else v for k, v in given.items()}

    (sidecar,), (driver,) = pod["initContainers"], pod["containers"]
    env = find(fleet, "ConfigMap", robot)["data"] | variables(sidecar)
    env.pop("FREESPEED_POLICY", None)  # A name in the cluster.
    served, own = serve(env=env), variables(driver)
    tls = Tls(own["FREESPEED_CA"]) if "FREESPEED_CA" in own else None
    token = read_token(Path(own["FREESPEED_TOKEN_FILE"]))
    with DriverClient(served.address, clock="driver", token=token, tls=tls, timeout=30) as client:
        assert client.status().state == "paused"
        assert client.status().profile == env["FREESPEED_PROFILE"]

    for kind in ("startupProbe", "readinessProbe", "livenessProbe"):
        assert sidecar[kind].keys() & {"grpc", "exec"} == {probe}
    # Without TLS this makes the call that Kubernetes makes: no token, no service name.
    command = sidecar["livenessProbe"].get("exec", {"command": instruction("HEALTHCHECK")})
    checked = attempt(*command["command"], env=env | {"FREESPEED_LISTEN": served.address})
    assert checked.returncode == 0, checked.stderr
