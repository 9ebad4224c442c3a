import json_numpy
import numpy as np

from tests.adapters.common import CHUNK, IMAGE, STATE, Policy, connected, fails
from tests.adapters.servers.oft import OftServer


def test_the_prompt_becomes_the_instruction():
    policy = Policy()
    observation = {"full_image": IMAGE[:, ::-1], "state": STATE}
    with OftServer(policy) as server, connected(server.url) as client:
        np.testing.assert_array_equal(client.infer({**observation, "prompt": "go"}), CHUNK)
        with fails("malformed", "needs a string at 'instruction'"):
            client.infer(observation)
    np.testing.assert_equal(policy.seen, [{**observation, "instruction": "go"}])


def test_wrist_cameras_arrive_in_one_order_whatever_the_drivers():
    policy = Policy()
    with OftServer(policy) as server, connected(server.url) as client:
        client.infer({"right_wrist_image": IMAGE, "left_wrist_image": IMAGE, "prompt": "go"})
    assert list(policy.seen[0]) == ["left_wrist_image", "right_wrist_image", "instruction"]


def test_one_bare_action_is_a_chunk_of_one_row():
    with (
        OftServer(Policy(json_numpy.dumps(CHUNK[1]).encode())) as server,
        connected(f"{server.url}/act") as client,
    ):
        np.testing.assert_array_equal(client.infer({"instruction": "go"}), CHUNK[1:2])


def test_a_wrong_path_is_named():
    with (
        OftServer(Policy()) as server,
        connected(f"{server.url}/predict") as client,
        fails("server_error", "HTTP 404"),
    ):
        client.infer({"instruction": "go"})
