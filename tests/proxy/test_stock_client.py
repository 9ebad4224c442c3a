"""The real `openpi-client`, unchanged, as the driver."""

import re

import numpy as np
import pytest
from openpi_client.action_chunk_broker import ActionChunkBroker
from openpi_client.websocket_client_policy import WebsocketClientPolicy

from freespeed import sim
from freespeed_client import OperatorClient, PolicyClient
from tests.adapters.common import OBSERVATION, Policy
from tests.adapters.servers.gr00t import Gr00tServer
from tests.adapters.servers.lerobot import LerobotServer
from tests.adapters.servers.oft import OftServer
from tests.adapters.servers.openpi import OpenpiServer
from tests.adapters.servers.vla_eval import VlaEvalServer
from tests.proxy.policies import JOINTS, Numbered, Reaching, droid, libero
from tests.support import ROOT, error_of, in_background, run

GROUPS = [(name, 1) for name in ("x", "y", "z", "roll", "pitch", "yaw", "gripper")]


def test_the_broker_stacks_the_cube_while_the_rate_changes(rig):
    env, policy = sim.make_env(), sim.make_policy()
    profile = ROOT / "server/freespeed/sim/profile.toml"
    proxy = rig(policy, profile, steps=6, proxy_state=("hand",))
    operator, broker = proxy.operator(), ActionChunkBroker(proxy.client(), action_horizon=6)

    def steps_to_stack(rates):
        policy.reset(0)
        broker.reset()
        observation, _ = env.reset(seed=0)
        for step in range(1000):
            if step in rates:
                operator.set_rate(rates[step])
            observation, _, stacked, _, _ = env.step(broker.infer(observation)["actions"])
            if stacked:
                return step
        pytest.fail(f"no stack at {rates}")

    plain = steps_to_stack({0: 1})
    first = operator.status().episode
    assert steps_to_stack({0: 1, 6: 2.5}) < 0.85 * plain
    assert steps_to_stack({0: 2, 6: 0.5}) > 1.3 * plain
    assert operator.status().episode == first + 2  # Each env.reset was seen, and nothing else.


@pytest.mark.parametrize(
    ("stand_in", "shape", "query", "opened"),
    [
        (OpenpiServer, {}, "", -1),
        (Gr00tServer, {"groups": GROUPS}, "?gripper=libero", 1),
        (LerobotServer, {"width": 7, "hz": 20}, "", -1),
        (OftServer, {}, "?gripper=libero", 1),
        (VlaEvalServer, {}, "", -1),
    ],
)
def test_it_stands_in_front_of_every_server(rig, stack, stand_in, shape, query, opened):
    policy = Policy(np.tile([0.25, 0, 0, 0, 0, 0, opened], (20, 1)))
    proxy = rig(stack.enter_context(stand_in(policy, **shape)).url + query, rate=2)
    client = proxy.client()
    for _ in range(3):
        np.testing.assert_allclose(
            client.infer(OBSERVATION)["actions"][1:],
            [[step, 0, 0, 0, 0, 0, -1] for step in (0.5, 0.5, 0.5, 0.25)],
        )
    assert len(policy.seen) == 3


def test_it_stands_in_front_of_a_policy_on_grpc(rig, stack):
    proxy, policy = rig(None), Numbered()
    in_background(stack.enter_context(PolicyClient(proxy.sidecar.address)).serve, policy)
    client = proxy.client()
    assert client.get_server_metadata() == {}
    assert client.infer({**libero(), "meta": {"step": 3}})["actions"][0, 0] == 0.1
    assert (policy.seen[0]["prompt"], policy.seen[0]["meta.step"]) == ("stack", 3)


def test_at_1x_the_client_gets_the_policys_own_rows(rig):
    chunk = np.random.default_rng(0).uniform(0.1, 0.5, (10, 7))
    client = rig(Policy(chunk), steps=10).client()
    for _ in range(3):
        np.testing.assert_allclose(client.infer(libero())["actions"], chunk, atol=1e-9)


# What each of openpi's clients executes of a reply, the chunk's shape, and its observation.
CLIENTS = {
    "LIBERO": (5, (10, 7), lambda at: libero()),
    "DROID": (8, (10, 8), lambda at: droid(0)),
    "ALOHA": (25, (50, 14), lambda at: {"state": at}),
    "UR5": (25, (50, 7), lambda at: {"joints": at[:6], "gripper": at[6:], "prompt": "reach"}),
}


@pytest.mark.parametrize("name", CLIENTS)
def test_at_1x_each_recipe_gives_what_the_client_would_get_without_us(serve, stack, name):
    steps, shape, observe = CLIENTS[name]
    chunks = np.random.default_rng(0).uniform(0, 0.03, (3, *shape))
    server = stack.enter_context(OpenpiServer(lambda _, left=list(chunks): left.pop(0)))
    page = (ROOT / "docs/proxy.md").read_text(encoding="utf-8")
    (options,) = re.findall(rf"^\| {name}.*? \| `(.*?)`", page, re.M)
    served = serve(*options.split(), "--policy", server.url, "--proxy", "127.0.0.1:0")
    client, at = WebsocketClientPolicy(f"ws://{served.proxy}"), np.zeros(shape[1])
    stack.callback(client._ws.close)
    for chunk in chunks:
        rows = client.infer(observe(at))["actions"][:steps]
        np.testing.assert_allclose(rows, chunk[:steps], atol=1e-9)
        at = rows[-1]


def test_at_2x_five_steps_cover_nine_rows_and_end_at_1x(rig):
    client = rig(Policy(np.tile([0.25, 0, 0, 0, 0, 0, -1], (10, 1))), horizon=5, rate=2).client()
    for _ in range(3):
        reply = client.infer({"prompt": "go"})["actions"]
        np.testing.assert_allclose(reply[:, 0], [0.5, 0.5, 0.5, 0.5, 0.25])


@pytest.mark.parametrize("rule", ["guarded", "freespeed"])
def test_a_reply_always_has_the_clients_length_and_no_other_array(rig, rule):
    proxy = rig(Numbered(), steps=7, rule=rule)
    operator, client = proxy.operator(), proxy.client()
    for rate in (1, 4, 0.2, 1.7, 0, 0, 3):
        if operator.set_rate(rate) != rate:
            operator.resume()
        reply = client.infer(libero())
        assert {key: value.shape for key, value in reply.items()} == {"actions": (7, 7)}
        assert (reply["actions"][:, 6] == 1).all()


def test_droid_gets_ten_rows_and_loses_no_motion_by_executing_eight(rig):
    client = rig(
        Reaching(), JOINTS, steps=8, proxy_rows=10, rate=1.5, rule="guarded:calm=0"
    ).client()
    path = [np.zeros(7)]
    for _ in range(4):
        actions = client.infer(droid(path[-1]))["actions"]
        assert actions.shape == (10, 8)
        np.testing.assert_array_equal(actions[8:], actions[[7, 7]])
        path.extend(actions[:8, :7])
    np.testing.assert_allclose(np.diff(path, axis=0)[1:], 0.03, atol=1e-6)


def test_aloha_gets_its_metadata_and_the_server_its_nested_cameras(serve, stack):
    policy, pose = Policy(np.full((50, 14), 0.05)), [0, -1.5, 1.5, 0, 0, 0]
    server = stack.enter_context(OpenpiServer(policy, metadata={"reset_pose": pose}))
    served = serve(
        *("--profile", "aloha", "--policy", server.url),
        *("--proxy", "127.0.0.1:0", "--proxy-steps", 25, "--proxy-rows", 26),
    )
    client = WebsocketClientPolicy(f"ws://{served.proxy}")
    stack.callback(client._ws.close)
    assert client.get_server_metadata() == {"reset_pose": pose}
    image = np.arange(48, dtype=np.uint8).reshape(3, 4, 4)
    request = {"state": np.zeros(14), "images": {"cam_high": image}}
    np.testing.assert_allclose(client.infer(request)["actions"], np.full((26, 14), 0.05))
    np.testing.assert_array_equal(policy.seen[0]["images"]["cam_high"], image, strict=True)
    assert stack.enter_context(OperatorClient(served.address)).status().episode == 2

    served.process.terminate()
    assert served.process.wait(30) == 0
    assert all(line.startswith("{") for line in served.log_file.read_text().splitlines())


def test_a_request_is_passed_on_as_it_came_unless_the_url_changes_it(rig, stack):
    request = {"step": np.int8(3), "cameras": {"a.b": 1}, "images.top": 2}
    plain = {**request, "step": 3}
    for query, expected in [
        ("", request),
        ("?rename=step:step", plain),
        ("?nest=images", {"step": 3, "cameras": {"a.b": 1}, "images": {"top": 2}}),
    ]:
        policy = Numbered()
        rig(stack.enter_context(OpenpiServer(policy)).url + query).client().infer(request)
        assert repr(policy.seen) == repr([expected])


def test_pose_targets_need_their_state_named():
    result = run(
        *("serve", "--profile", "droid-pose", "--listen", "127.0.0.1:0", "--metrics", "off"),
        *("--proxy", "127.0.0.1:0", "--proxy-steps", 8),
    )
    assert "--proxy-state" in error_of(result)
