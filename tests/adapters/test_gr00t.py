import numpy as np
import pytest

from freespeed.adapters import ActionLayout
from tests.adapters.common import (
    CHUNK,
    IMAGE,
    OBSERVATION,
    STATE,
    Policy,
    client_of,
    connected,
    fails,
)
from tests.adapters.servers.gr00t import LANGUAGE, Gr00tServer

TEXT = OBSERVATION["prompt"]
FLAT = {"video.front": IMAGE[None], "state.arm": STATE[None], LANGUAGE: [TEXT]}
BATCHED = {"video.front": IMAGE[None, None], "state.arm": STATE[None, None], LANGUAGE: [TEXT]}
NESTED = {
    "video": {"front": IMAGE[None, None]},
    "state": {"arm": STATE[None, None]},
    "language": {LANGUAGE: [[TEXT]]},
}


def outline(value):
    if isinstance(value, dict):
        return {key: outline(item) for key, item in value.items()}
    return (value.shape, value.tolist()) if isinstance(value, np.ndarray) else value


@pytest.mark.parametrize(
    ("version", "query", "expected", "resets"),
    [
        ("1.5", "", FLAT, 0),
        ("1.6", "", NESTED, 1),
        ("1.7", "", NESTED, 1),
        ("1.7", "?wrapper=sim", BATCHED, 1),
    ],
)
def test_each_version_is_detected_and_gets_its_own_shape(version, query, expected, resets):
    policy = Policy()
    with (
        Gr00tServer(policy, version=version, sim_wrapper=bool(query)) as server,
        client_of(server.url + query) as client,
    ):
        assert client.connect()["version"] == version
        client.reset()
        np.testing.assert_array_equal(client.infer(OBSERVATION), CHUNK)
    assert outline(policy.seen[0]) == outline(expected)
    assert server.resets == resets


def test_a_chosen_version_wins():
    policy = Policy()
    with Gr00tServer(policy) as server, connected(f"{server.url}?version=1.6") as client:
        client.infer(OBSERVATION)
    assert "as_npy" in policy.seen[0]["state"]["arm"]


def test_groups_go_to_the_profiles_columns_by_name():
    layout = ActionLayout(3, 30, {"gripper": (1,), "arm": (2, 0)})
    with Gr00tServer(Policy()) as server, connected(server.url, layout=layout) as client:
        np.testing.assert_array_equal(client.infer(OBSERVATION), CHUNK[:, [1, 2, 0]])


def test_groups_with_other_names_are_never_guessed():
    with Gr00tServer(Policy(), groups={"x": 1, "y": 1, "grip": 1}) as server:
        with client_of(server.url) as client, fails("malformed", r"'x', 'y', 'grip'.*\?actions="):
            client.connect()
        with client_of(f"{server.url}?actions=x,z") as client, fails("malformed", "server has"):
            client.connect()
        with connected(f"{server.url}?actions=y,x,grip") as client:
            np.testing.assert_array_equal(client.infer(OBSERVATION), CHUNK[:, [1, 0, 2]])


@pytest.mark.parametrize(
    ("reply", "match"),
    [
        ({"arm": np.zeros((1, 4, 2))}, "no array for action group 'gripper'"),
        ({"arm": np.zeros((1, 4, 2)), "gripper": np.zeros((1, 1, 1))}, "number of rows"),
        ({"arm": np.zeros((1, 4, 1)), "gripper": np.zeros((1, 4, 2))}, "'arm' has 1 columns"),
        ({"arm": np.zeros((2, 4, 2)), "gripper": np.zeros((2, 4, 1))}, "has shape"),
    ],
)
def test_groups_that_do_not_fit_are_refused(reply, match):
    with (
        Gr00tServer(Policy(reply)) as server,
        connected(server.url) as client,
        fails("malformed", match),
    ):
        client.infer(OBSERVATION)


def test_the_observation_is_checked_before_it_is_sent():
    policy = Policy()
    good = {"video.front": np.stack([IMAGE, IMAGE]), "state.arm": np.array(1), LANGUAGE: "go"}
    bad = [
        ({"state.arm": STATE}, "lacks 'video.front'; it has state.arm"),
        ({**good, "video.front": np.stack([IMAGE] * 3)}, "wants 2 frame"),
        ({**good, "video.front": IMAGE / 255}, "must be uint8"),
        ({**good, "state.arm": "up"}, "must be float32"),
        ({**good, "state.arm": np.array([1e300])}, "infinity"),
        ({**good, LANGUAGE: STATE}, "needs a string"),
    ]
    with (
        Gr00tServer(policy, delta_indices={"video": [-1, 0]}) as server,
        client_of(server.url) as client,
    ):
        for observation, match in bad:
            client.connect()
            with fails("malformed", match):
                client.infer(observation)
        client.connect()
        client.infer(good)
    (seen,) = policy.seen
    assert seen["video"]["front"].shape == (1, 2, *IMAGE.shape)
    np.testing.assert_array_equal(seen["state"]["arm"], np.ones((1, 1, 1), "f4"), strict=True)


@pytest.mark.parametrize("answer", [b"ERROR", b"PK\x03\x04 a pickle in a zip file"])
def test_a_server_that_speaks_torch_save_is_named(answer):
    """It fails to load our request, and then sends the first of these."""
    with Gr00tServer(Policy()) as server, client_of(server.url) as client:
        server._answer = lambda frame: answer
        with fails("malformed", "speaks torch.save"):
            client.connect()
