from carriers import Floats, action

Move = action(
    lambda width, speed: vars(Floats(width=width, speed=speed)),
    lambda goal: [goal.width, goal.speed],
)
Grasp = action(
    lambda width, speed, force: vars(
        Floats(width=width, speed=speed, force=force, epsilon=Floats(inner=0.005, outer=0.005))
    ),
    lambda goal: [goal.width, goal.speed, goal.force, goal.epsilon.inner, goal.epsilon.outer],
)
Move.Result.error = property(
    lambda result: "libfranka gripper: Command failed!" if result.nested_field.bool_value else ""
)
