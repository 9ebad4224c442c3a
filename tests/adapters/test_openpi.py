import numpy as np
from openpi_client import msgpack_numpy as theirs

from freespeed.adapters import openpi_codec
from tests.adapters.common import IMAGE, STATE, Policy, client_of, connected, fails
from tests.adapters.servers.openpi import OpenpiServer


def test_metadata_and_the_observation_arrive_unchanged():
    policy = Policy()
    observation = {"observation/image": IMAGE[::2], "images.top": IMAGE, "prompt": "würfel"}
    with (
        OpenpiServer(policy, metadata={"reset_pose": STATE}) as server,
        client_of(server.url) as client,
    ):
        np.testing.assert_equal(client.connect(), {"reset_pose": STATE})
        client.infer(observation)
    np.testing.assert_equal(policy.seen, [observation])


def test_keys_are_renamed_and_then_nested():
    policy = Policy()
    with (
        OpenpiServer(policy) as server,
        connected(f"{server.url}?nest=images&rename=top:images.cam_high") as client,
    ):
        client.infer({"top": IMAGE, "images.cam_low": IMAGE, "state.arm": STATE})
    expected = {"images": {"cam_high": IMAGE, "cam_low": IMAGE}, "state.arm": STATE}
    np.testing.assert_equal(policy.seen, [expected])


def test_a_reply_without_actions_is_malformed():
    with (
        OpenpiServer(Policy(theirs.packb({"state": STATE}))) as server,
        connected(server.url) as client,
        fails("malformed", "no 'actions'"),
    ):
        client.infer({})


def test_the_codec_agrees_with_openpi_in_both_directions():
    message = {"images": {"top": IMAGE}, "big": STATE.astype(">f4"), "step": np.int64(3), "s": "x"}
    np.testing.assert_equal(openpi_codec.decode(theirs.packb(message)), message)
    np.testing.assert_equal(theirs.unpackb(openpi_codec.encode(message)), message)
    with fails("malformed", "refused"):
        openpi_codec.encode({"actions": np.array([object()])})
