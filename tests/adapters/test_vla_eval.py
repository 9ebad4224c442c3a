"""`vla-eval://`, against the real model server."""

import io

import msgpack
import numpy as np
import pytest
from PIL import Image
from vla_eval.protocol.image_codec import decode_image, encode_image
from vla_eval.protocol.messages import Message, MessageType, pack_message, unpack_message
from websockets.sync.server import serve

from freespeed.adapters import vla_eval_codec
from freespeed_client import DriverClient
from tests.adapters.common import CHUNK, IMAGE, STATE, Policy, client_of, connected, fails
from tests.adapters.servers import in_background
from tests.adapters.servers.vla_eval import VlaEvalServer


def test_the_server_gets_its_own_keys_and_says_what_it_wants():
    policy = Policy()
    with (
        VlaEvalServer(policy, params={"send_state": True}) as server,
        client_of(server.url) as client,
    ):
        assert client.connect()["observation_params"] == {"send_state": True}
        ours = {"images.top": IMAGE[::2], "state": STATE, "prompt": "würfel"}
        np.testing.assert_array_equal(client.infer(ours), CHUNK)
        lerobots = {"observation.images.top": IMAGE[::2], "observation.state": STATE}
        client.infer({**lerobots, "prompt": "other", "task_description": "würfel"})
    theirs = {"images": {"top": IMAGE[::2]}, "state": STATE, "task_description": "würfel"}
    np.testing.assert_equal(
        policy.seen, [{**theirs, "prompt": text} for text in ("würfel", "other")]
    )


def test_each_reset_is_an_episode_of_the_server():
    with VlaEvalServer(Policy()) as server, connected(server.url) as client:
        for prompt in ("one", "two"):
            client.reset()
            client.infer({"prompt": prompt})
            client.infer({"prompt": prompt})
        assert server.episodes == [{"task": {"name": "one"}}, "end", {"task": {"name": "two"}}]


@pytest.mark.parametrize(
    ("query", "order"),
    [
        ("", ["front", "rgb_static", "rgb_gripper"]),
        ("?cameras=rgb_static,front", ["rgb_static", "front"]),
    ],
)
def test_a_drivers_cameras_arrive_in_a_known_order(sidecar, query, order):
    policy = Policy(np.tile([0.25, 0, 0, 0, 0, 0, 1], (10, 1)))
    images = {f"images.{name}": IMAGE for name in ("rgb_gripper", "rgb_static", "front")}
    with VlaEvalServer(policy) as server:
        address = sidecar(policy=server.url + query).address
        with DriverClient(address, clock="driver", lockstep=True) as driver:
            assert driver.step(observation=images).action[0] == 0.25
    assert list(policy.seen[0]["images"]) == order


def test_a_named_camera_must_be_there():
    with (
        VlaEvalServer(Policy()) as server,
        connected(f"{server.url}?cameras=top,wrist") as client,
        fails("malformed", "lacks 'images.wrist'"),
    ):
        client.infer({"images.top": IMAGE})


def test_single_actions_get_advice_that_works():
    with VlaEvalServer(Policy(), chunk_size=4) as server, client_of(server.url) as client:
        client.connect()
        advice = "single actions.*chunk_size=null.*self.chunk_size = None.*--horizon$"
        with fails("malformed", advice):
            client.infer({})
        server.model.chunk_size = None
        client.connect()
        np.testing.assert_array_equal(client.infer({}), CHUNK)


@pytest.mark.parametrize(
    ("version", "late", "payload", "cause"),
    [
        (2, 0, {}, "protocol 2 is not known"),
        (1, 1, {"actions": CHUNK}, "action 3 was due, but action 2 came"),
        (1, 0, {}, "no 'actions'"),
    ],
)
def test_an_answer_that_does_not_fit_is_never_used(version, late, payload, cause):
    def answer(link):
        for message in map(unpack_message, link):
            if message.type == "hello":
                reply = Message(message.type, {"protocol_version": version}, message.seq)
                link.send(pack_message(reply))
            elif message.type == "observation":
                link.send(pack_message(Message(MessageType.ACTION, payload, message.seq - late)))

    with serve(answer, "127.0.0.1", 0) as server:
        in_background(server.serve_forever)
        url = f"vla-eval://127.0.0.1:{server.socket.getsockname()[1]}"
        with fails("malformed", cause), connected(url) as client:
            client.infer({})


def read(*records):
    frame = msgpack.packb({"type": "observation", "payload": {"a": records}, "seq": 1})
    return vla_eval_codec.decode(frame).payload["a"]


@pytest.mark.parametrize(("form", "channels"), [("png", 3), ("png", 4), ("jpeg", 3), ("raw", 1)])
def test_images_are_read_as_the_harness_reads_them(form, channels):
    record = encode_image(np.dstack([IMAGE, IMAGE])[..., :channels].copy(), form)
    np.testing.assert_array_equal(read(record)[0], decode_image(record), strict=True)


def test_a_small_file_cannot_ask_for_memory_or_pose_as_another():
    black = encode_image(np.zeros((2048, 2048, 3), np.uint8), "png")
    deep = io.BytesIO()
    Image.fromarray(np.zeros((2, 2), np.uint16)).save(deep, "png")
    for records, cause in [
        ([black] * 3, "larger than 32 MiB"),
        ([{**black, "shape": [2, 2, 3]}], "does not have the shape"),
        ([{**black, "shape": [-2048, 2048, 3]}], "cannot have the shape"),
        ([{**black, "format": "eps"}], "png, jpeg or raw"),
        ([{**black, "format": "jpeg"}], "not a JPEG"),
        ([{**black, "data": deep.getvalue(), "shape": [2, 2, 1]}], "grey, RGB or RGBA"),
    ]:
        with fails("malformed", cause):
            read(*records)
