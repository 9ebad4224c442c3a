"""The real vla-eval harness, unchanged, as the driver."""

import json
import os
import re
import shlex
import subprocess
import sys
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor, wait
from types import SimpleNamespace

import msgpack
import numpy as np
import pytest
import trustme
from vla_eval.benchmarks.robotwin.benchmark import RoboTwinBenchmark
from vla_eval.protocol.messages import unpack_message
from websockets import ConnectionClosed
from websockets.sync.client import connect

from freespeed.errors import FreeSpeedError
from freespeed.proxy import client, vla_eval
from freespeed.service.access import Access
from freespeed_client import OperatorClient, PolicyClient
from tests.adapters.common import IMAGE, Policy, client_of
from tests.adapters.servers import free_port
from tests.adapters.servers.openpi import OpenpiServer
from tests.adapters.servers.vla_eval import VlaEvalServer
from tests.arms import Arm, Onward
from tests.proxy.harness import Harness
from tests.proxy.policies import Numbered
from tests.support import ROOT, error_of, eventually, in_background, run

STILL = [0, 0, 0, 0, 0, 0, 1]


@pytest.fixture
def start(rig, stack):
    """A proxy in front of a function behind the real model server, a URL, or nothing."""

    def start(policy, profile="libero", params=None, **options):
        server = callable(policy) and stack.enter_context(VlaEvalServer(policy, params=params))
        url = server.url if server else policy
        proxy = rig(url, profile, **{"steps": None, "proxy_protocol": "vla-eval", **options})
        proxy.server, proxy.url = server, f"ws://{proxy.address}"
        proxy.harness = lambda: stack.enter_context(Harness(proxy.url))
        return proxy

    return start


@pytest.fixture
def later():
    with ThreadPoolExecutor() as pool:
        yield pool.submit


def inference(action):
    return round(10 * action[0])


def recipe(name):
    """The options of the sidecar in that section of the manual."""
    page = (ROOT / "docs/vla-eval.md").read_text(encoding="utf-8").replace("\\\n", "")
    return shlex.split(re.search(rf"## {name}\n.*?freespeed serve (.*?)\n", page, re.S)[1])


@pytest.mark.parametrize(
    ("name", "benchmark", "size", "share"),
    [("LIBERO", "Rail", 0.5, 0.75), ("CALVIN", "CalvinRail", 0.01, 0.9)],
)
def test_each_recipe_changes_no_action_at_1x_and_saves_steps_at_2x(
    serve, stack, tmp_path, name, benchmark, size, share
):
    def policy(observation):
        assert list(observation["images"]) == ["wrist", "agentview"]
        np.testing.assert_array_equal(observation["images"]["wrist"], IMAGE)
        chunk = np.tile([size, 0, 0, 0, 0, size / 4, 1], (16, 1))
        chunk[:, 1] = size / 10 * np.cos(observation["states"][0] / size + np.arange(16) / 4)
        return chunk

    def evaluate(address):
        config, actions = tmp_path / "config.json", tmp_path / "actions.jsonl"
        actions.write_text("")
        entry = {"benchmark": f"tests.proxy.harness:{benchmark}", "params": {"goal": 24.5 * size}}
        config.write_text(json.dumps({"benchmarks": [{**entry, "episodes_per_task": 2}]}))
        command = "-m", "vla_eval.cli.main", "run", "--config", config
        result = subprocess.run(
            [sys.executable, *command, "--server-url", f"ws://{address}"],
            cwd=tmp_path,
            env={**os.environ, "PYTHONPATH": str(ROOT), "ACTIONS": str(actions)},
            capture_output=True,
            text=True,
        )
        assert result.stderr.count(": SUCCESS") == 2, result.stderr
        return [json.loads(line) for line in actions.read_text().splitlines()]

    options, params = recipe(name), {"send_wrist_image": True}
    horizon = int(options[options.index("--horizon") + 1])
    stock = stack.enter_context(VlaEvalServer(policy, params=params, chunk_size=horizon))
    server = stack.enter_context(VlaEvalServer(policy, params=params))
    served = serve(*options, "--policy", server.url, "--proxy", "127.0.0.1:0")
    alone = evaluate(f"127.0.0.1:{stock.port}")
    np.testing.assert_allclose(evaluate(served.proxy), alone, rtol=0, atol=1e-9)
    assert [episode["task"]["suite"] for episode in server.episodes[::2]] == ["rails"] * 2
    assert run("rate", "2", "--address", served.address).returncode == 0
    # The last 0.1 s of each horizon run at 1×: three of CALVIN's seven rows.
    assert len(evaluate(served.proxy)) < share * len(alone)
    assert not [entry for entry in served.logged() if entry["level"] != "info"]
    with OperatorClient(served.address, timeout=30) as operator:
        logged = [(x.rate, x.outcome) for x in operator.episodes(9).latest]
    assert logged == [(1, "success")] * 2 + [(2, "success")] * 2


def test_the_recipe_for_an_openpi_server(serve, stack):
    policy = Numbered()
    options, server = recipe("Other policies"), stack.enter_context(OpenpiServer(policy))
    url = re.sub("//.*[?]", f"//127.0.0.1:{server.port}?", options[options.index("--policy") + 1])
    served = serve(*options, "--policy", url, "--proxy", "127.0.0.1:0")
    with Harness(f"ws://{served.proxy}") as harness:
        images = {"agentview": IMAGE, "wrist": IMAGE[::2]}
        assert inference(harness.act(images=images, states=np.ones(8), task_description="go")) == 1
    expected = {"observation/image": IMAGE, "observation/wrist_image": IMAGE[::2], "prompt": "go"}
    expected |= {"observation/state": np.ones(8), "task_description": "go"}
    np.testing.assert_equal(policy.seen, [expected])


def test_the_model_server_and_the_harness_hear_what_the_other_said(start):
    policy = Numbered()
    proxy = start(policy, params={"env_seed": 0})
    harness, task = proxy.harness(), {"task": {"suite": "goal", "ids": [1]}, "recording": {}}
    assert harness.link.server_info["observation_params"] == {"env_seed": 0}
    assert harness.link.server_info["action_spec"]["position"]["format"] == "delta_xyz"
    observation = {"images": {"video.left": IMAGE}, "history": [IMAGE] * 2, "task_description": "a"}
    observation["observation"] = {"state": 1}
    harness.start(**task)
    assert harness.act(**observation).shape == (7,)
    np.testing.assert_equal(policy.seen, [observation])
    assert proxy.server.episodes == [task]


def test_a_policy_on_grpc_is_waited_for(start, stack, later):
    proxy, policy = start(None), Numbered()
    harness = proxy.harness()
    harness.start(task={"name": "go"})
    call = later(harness.act, images={"top": IMAGE}, task_description="go")
    assert not wait([call], 0.3).done
    in_background(stack.enter_context(PolicyClient(proxy.sidecar.address)).serve, policy)
    assert inference(call.result(30)) == 1
    expected = {"images.top": IMAGE, "task_description": "go", "prompt": "go"}
    np.testing.assert_equal(policy.seen, [expected])


def test_no_row_outlives_its_episode_or_its_subtask(start):
    proxy = start(Numbered())
    harness, operator = proxy.harness(), proxy.operator()
    harness.start()
    assert [inference(harness.act()) for _ in range(2)] == [1, 1]
    harness.end()
    eventually(lambda: not operator.status().queued_chunks)
    assert inference(harness.act()) == 2
    harness.start()
    assert inference(harness.act(episode_restart=True)) == 3
    assert inference(harness.act(episode_restart=True)) == 4
    operator.reset()
    assert inference(harness.act()) == 5
    assert operator.status().episode == 1 + 5


def test_the_log_has_each_outcome_as_the_harness_counts_it(start):
    policy = Policy(np.tile([0.1, 0, 0, 0, 0, 0, 1], (1, 1)))
    proxy = start(policy)
    harness = proxy.harness()
    for metrics in ({"success": np.True_}, {"success": False}, {"success": "no"}, 7):
        harness.start()
        harness.act()
        harness.end(metrics=metrics)
    harness.start()
    harness.act(episode_restart=True)
    harness.act(episode_restart=True)
    policy.reply = KeyError("states")
    with pytest.raises(RuntimeError):
        harness.act()
    outcomes = [episode.outcome for episode in proxy.operator().episodes(9).latest]
    assert outcomes == ["success", "failure", "unknown", "unknown", "success", "failure"]


def test_a_slow_rate_is_warned_of_before_the_run_and_kept_in_the_results(start, monkeypatch):
    warned = []
    monkeypatch.setattr(vla_eval, "log", SimpleNamespace(warning=lambda _, **x: warned.append(x)))
    proxy = start(Numbered(), rate=0.5)
    harness = proxy.harness()
    assert harness.link.server_info["freespeed"] == {"profile": "libero", "rate": 0.5}
    assert "multiply its limit by 2: --benchmark-field max_steps" in warned[0]["advice"]
    for rate in (0.5, 2, 0.25):
        proxy.operator().set_rate(rate)
        harness.start()
        harness.act()
    assert [entry["rate"] for entry in warned] == [0.5, 0.25]


def test_robotwin_renders_every_step_or_is_told_to(start):
    proxy = start(Numbered(), params={"render_every": 10, "seed": 1})
    harness = proxy.harness()
    assert harness.link.server_info["observation_params"] == {"render_every": 1, "seed": 1}
    # The benchmark's own configuration wins over that.
    unrendered = RoboTwinBenchmark.make_obs(None, None, {})
    harness.act(images={"head_camera": IMAGE})
    harness.act(**unrendered)
    proxy.operator().set_rate(2)
    with pytest.raises(RuntimeError, match="--param render_every=1"):
        harness.act(**unrendered)


def test_a_slow_simulator_or_policy_changes_no_action(start, later):
    policy = Numbered()
    proxy = start(policy, horizon=2)
    harness = proxy.harness()
    assert inference(harness.act()) == 1
    proxy.now += 60
    assert inference(harness.act()) == 1
    policy.running.clear()
    call = later(harness.act)
    eventually(lambda: len(policy.seen) == 2)
    proxy.now += 60
    policy.running.set()
    assert inference(call.result(30)) == 2


def test_a_harness_that_is_busy_with_its_simulator_keeps_its_place(start, monkeypatch):
    monkeypatch.setattr(client, "PING_SECONDS", 0.0)
    monkeypatch.setattr(vla_eval.Server, "patience", vla_eval.Server.patience / 1e6)
    harness = start(Numbered()).harness()
    harness.act()
    time.sleep(0.5)
    assert inference(harness.act()) == 1


def test_a_pause_gives_holds_in_real_time_and_then_a_fresh_chunk(start):
    proxy = start(Numbered())
    harness, operator = proxy.harness(), proxy.operator()
    harness.act()
    operator.set_rate(0)
    steps = [harness.act()[0] for _ in range(5)]
    assert steps == sorted(steps, reverse=True)
    began = time.monotonic()
    np.testing.assert_array_equal([harness.act() for _ in range(4)], [STILL] * 4)
    assert time.monotonic() - began >= 4 / 20
    operator.resume()
    assert inference(harness.act()) == 2


def test_an_episode_that_begins_paused_waits_and_loses_no_step(start, later):
    proxy = start(Numbered())
    harness, operator = proxy.harness(), proxy.operator()
    harness.act()
    operator.set_rate(0)
    harness.start()
    call = later(harness.act)
    assert not wait([call], 0.3).done
    operator.resume()
    assert inference(call.result(30)) == 2


def test_targets_wait_for_a_blocked_arm_and_stay_in_a_pause(start):
    arm, proxy = Arm(7, 20, lag=0.1, wall=0.2), start(Onward(0.02), "ur5", rate=2)
    harness = proxy.harness()
    with pytest.raises(RuntimeError, match="--proxy-state"):
        harness.act()
    for _ in range(30):
        arm.send(harness.act(**arm.observe()))
    assert 0.2 < max(arm.targets) < 0.2 + 0.3 + 0.1
    proxy.operator().set_rate(0)
    for _ in range(8):
        arm.send(harness.act(**arm.observe()))
    assert len(set(arm.targets[-3:])) == 1
    assert arm.targets[-1] > 0.1


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (KeyError("states"), "KeyError: 'states'"),
        (np.zeros(7), "single actions.*--horizon"),
        (np.tile([57.3, 0, 0, 0, 0, 0, 1], (10, 1)), "wrong unit"),
    ],
)
def test_a_policy_that_fails_is_an_error_of_that_episode_and_never_a_hold(start, bad, cause):
    policy = Policy(good := np.tile([0.1, 0, 0, 0, 0, 0, 1], (1, 1)))
    harness = start(policy).harness()
    assert inference(harness.act()) == 1
    link, policy.reply = harness.link._ws, bad
    with pytest.raises(RuntimeError, match=cause):
        harness.act()
    policy.reply = good
    harness.start()
    assert inference(harness.act()) == 1
    assert harness.link._ws is link


def test_a_server_that_is_away_is_waited_for(start, stack, later):
    port = free_port()
    proxy = start(f"vla-eval://127.0.0.1:{port}", horizon=1)
    connecting = later(proxy.harness)
    assert not wait([connecting], 0.3).done
    with VlaEvalServer(Numbered(), port=port, params={"send_state": True}):
        harness = connecting.result(30)
        assert harness.link.server_info["observation_params"] == {"send_state": True}
        harness.act()
    call = later(harness.act)
    assert not wait([call], 0.3).done
    with VlaEvalServer(Numbered(), port=port):
        assert inference(call.result(30)) == 1


def test_a_run_that_could_only_be_wrong_does_not_begin(start, stack):
    with pytest.raises(ConnectionClosed, match=r"sends targets.*libero has none"):
        start(Numbered(), params={"absolute_action": True}).harness()
    with pytest.raises(ConnectionClosed, match="HTTP 401"):
        start(stack.enter_context(OpenpiServer(Numbered(), api_key="another")).url).harness()
    harness = start(Numbered()).harness()
    harness.start(mode="live")
    with pytest.raises(RuntimeError, match="mode: sync"):
        harness.act()


def test_calvins_scaled_actions_are_refused_under_the_profile_in_metres(start):
    policy = Policy(np.tile([0.5, 0, 0, 0, 0, 0, 1], (10, 1)))
    with pytest.raises(RuntimeError, match="wrong unit"):
        start(policy, "calvin-vla-eval").harness().act()


def test_the_drivers_token_goes_in_the_url(start):
    proxy = start(Numbered(), access=Access({"driver": "d" * 16, "operator": "o" * 16}))
    driver = f"freespeed:{'d' * 16}@"

    def status(user):
        with pytest.raises(ConnectionError) as caught, Harness(f"ws://{user}{proxy.address}"):
            pass
        return caught.value.__cause__.response.status_code

    assert [status(user) for user in ("", "a:b@", f"a:{'o' * 16}@")] == [401, 401, 403]
    with Harness(f"ws://{driver}{proxy.address}") as harness:
        assert status(driver) == 409
        assert inference(harness.act()) == 1
    with urllib.request.urlopen(f"http://{proxy.address}/health", timeout=30) as response:
        assert json.load(response) == {"status": "ok"}


def test_the_harness_and_the_adapter_speak_tls(start, tmp_path, monkeypatch):
    authority, ca, pem = trustme.CA(), tmp_path / "ca.pem", tmp_path / "own.pem"
    authority.cert_pem.write_to_path(ca)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    proxy = start(Numbered(), access=Access({"driver": (key := "d" * 16)}, pem, pem))
    with client_of(f"vla-evals://{proxy.address}?ca={ca}", api_key=key) as adapter:
        assert adapter.connect()["model_server"] == "Model through FreeSpeed"
    monkeypatch.setenv("SSL_CERT_FILE", str(ca))
    with Harness(f"wss://freespeed:{key}@{proxy.address}") as harness:
        assert inference(harness.act(depth=np.zeros(2**20, np.float32))) == 1


def test_a_bad_message_is_named_and_ends_only_its_connection(start, monkeypatch):
    proxy = start(Numbered())
    for message, cause in [
        (b"\xc1", "cannot decode"),
        (msgpack.packb({"prompt": "go"}), "missing required field `type`"),
        (msgpack.packb({"type": "reboot", "payload": {}, "seq": 1}), "'reboot'"),
    ]:
        with connect(proxy.url) as link:
            link.send(message)
            assert cause in unpack_message(link.recv(30)).payload["error"]
            with pytest.raises(ConnectionClosed, match="1011"):
                link.recv(30)
    with connect(proxy.url) as link:
        link.send(msgpack.packb({"type": "hello", "payload": {"protocol_version": 2}, "seq": 1}))
        with pytest.raises(ConnectionClosed, match="protocol 2"):
            link.recv(30)
    assert inference(proxy.harness().act()) == 1
    monkeypatch.setattr(vla_eval, "FIRST_MESSAGE_SECONDS", 0.1)
    with pytest.raises(ConnectionClosed, match="--proxy-protocol"):
        start(None).client()


def test_options_that_do_not_fit_are_refused(start):
    with pytest.raises(FreeSpeedError, match="--horizon"):
        start(None, steps=5)
    assert "needs --proxy" in error_of(
        run("serve", "--profile", "libero", "--proxy-protocol", "vla-eval")
    )
