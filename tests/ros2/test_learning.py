"""The node passes on the joints that it does not require, and the sidecar learns from them."""

import pytest

from freespeed_client import OperatorClient
from tests.chore import Chore, changed, figures
from tests.ros2.common import answer_with
from tests.support import eventually


@pytest.mark.parametrize("mode", ["absolute", "increment"])
def test_it_learns_the_arm_and_the_fingers(ros, drivers, robot, node, sidecar, stack, mode):
    chore = Chore("ur5")
    arm, hand = chore.profile.fields()["groups"]
    if mode == "increment":
        arm = {name: x for name, x in arm.items() if name not in ("max_jump", "bounds")}
        arm["mode"] = mode
    address = sidecar(changed("ur5", groups=[arm, hand]), rate=2).address
    operator = stack.enter_context(OperatorClient(address))
    robot.forward("arm", ros.JOINTS, "position" if mode == "absolute" else "velocity")
    fingers = {"groups__gripper__topic": "/hand/commands"}
    if mode == "absolute":
        robot.forward("hand", ["gripper"])
    else:
        fingers["groups__gripper__controller"] = "parallel_gripper"
        fingers["groups__gripper__joints"] = [drivers.Robotiq(robot, "/hand/commands").JOINT]
        fingers["joint_topics"] = ["/joint_states", "/robotiq/joint_states"]

    def plan(_):
        chunk = chore.plan(position := operator.status().source_position)
        chunk[:, :6] += list(ros.HOME.values()) if mode == "absolute" else 0
        chunk[:, :6] -= 0 if mode == "absolute" else chore.plan(round(position) - 1)[:, :6]
        return chunk

    answer_with(stack, address, plan)
    topics = {"groups__joints__topic": "/arm/commands", **fingers}
    node(address, **topics, groups__joints__scale=1.0, states=["pan=shoulder_pan_joint"])
    eventually(lambda: {"lag", "travel_time"} <= figures(operator.status()).keys(), 90)
