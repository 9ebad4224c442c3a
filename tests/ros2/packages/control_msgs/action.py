from carriers import Floats, action
from sensor_msgs.msg import JointState

GripperCommand = action(
    lambda: {"command": Floats(position=0.0, max_effort=0.0)},
    lambda goal: [goal.command.position, goal.command.max_effort],
)
ParallelGripperCommand = action(
    lambda: {"command": JointState()}, lambda goal: [*goal.command.position, *goal.command.effort]
)
