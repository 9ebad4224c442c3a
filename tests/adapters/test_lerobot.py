import dataclasses

import numpy as np

from tests.adapters.common import (
    IMAGE,
    LAYOUT,
    OBSERVATION,
    STATE,
    Policy,
    client_of,
    connected,
    fails,
)
from tests.adapters.servers.lerobot import LerobotServer


def test_features_tasks_and_resets_reach_the_server():
    policy = Policy()
    with LerobotServer(policy) as server, connected(server.url) as client:
        client.infer(OBSERVATION)
        client.infer(OBSERVATION)
        client.reset()
        client.infer({**OBSERVATION, "task": "put it down"})
        with fails("malformed", r"wants \(48, 64, 3\)"):
            client.infer({**OBSERVATION, "observation.images.front": IMAGE.transpose(2, 0, 1)})
    assert [(seen["task"], seen["task_version"], seen["generation"]) for seen in policy.seen] == [
        ("pick up the cube", 1, 0),
        ("pick up the cube", 1, 0),
        ("put it down", 2, 1),
    ]
    np.testing.assert_array_equal(policy.seen[0]["observation.images.front"], IMAGE, strict=True)
    np.testing.assert_array_equal(policy.seen[0]["observation.state"], STATE)


def test_a_deployment_that_is_absent_unlike_the_profile_or_taken_is_refused():
    with LerobotServer(Policy()) as server:
        with client_of(f"{server.url}-2") as client, fails("unreachable", "'stand-in-2'"):
            client.connect()
        for change, match in [({"hz": 50}, "30 Hz.*50 Hz"), ({"width": 7}, "7 columns")]:
            layout = dataclasses.replace(LAYOUT, **change)
            with client_of(server.url, layout) as client, fails("malformed", match):
                client.connect()
        with (
            connected(server.url),
            client_of(server.url) as second,
            fails("server_error", "another client"),
        ):
            second.connect()
