import contextlib
import dataclasses

import numpy as np
import pytest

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


@pytest.mark.parametrize(
    ("action", "state", "cause"),
    [
        ("main_pan main_lift main_gripper", "pan lift gripper", None),
        ("motor_0 motor_1 motor_2", "a b c", None),
        ("lift.pos pan.pos gripper.pos", "pan lift gripper", "'action' .* order is lift.pos, pan"),
        ("gripper a b", "a b c", "gripper in column 1"),
        ("pan lift gripper", "lift pan gripper", "'observation.state' .* order is lift, pan"),
    ],
)
def test_joints_in_another_order_are_refused(action, state, cause):
    layout = dataclasses.replace(LAYOUT, names=("pan.pos", "lift.pos", "gripper.pos"), grippers=[2])
    features = [("observation.state", (3,), "float32", "tensor", state.split())]
    with (
        LerobotServer(Policy(), features=features, names=action.split()) as server,
        client_of(server.url, layout) as client,
        fails("malformed", cause) if cause else contextlib.nullcontext(),
    ):
        client.connect()
