"""Stand-ins for robots' own drivers, each written from the source that it names."""

import time

import numpy as np
from carriers import received
from control_msgs.action import GripperCommand
from franka_msgs.action import Grasp, Move
from geometry_msgs.msg import PoseStamped, TransformStamped, TwistStamped
from moveit_msgs.msg import ServoStatus
from moveit_msgs.srv import ServoCommandType
from rclpy.action import ActionServer, CancelResponse, GoalResponse
from sensor_msgs.msg import JointState
from std_msgs.msg import Float64MultiArray
from std_srvs.srv import Trigger
from trajectory_msgs.msg import JointTrajectory

from freespeed.motion import rotation
from tests.ros2.robot import HZ, JOINTS, speeds


class Ur:
    """ur_robot_driver's controller_stopper and hardware, and external_control.urscript."""

    CONTROLLER = "forward_position_controller"
    LARGEST_STEP = 20 / 500

    def __init__(self, robot):
        self._robot, self.states = robot, {self.CONTROLLER: "inactive"}
        self.got, self.ignored = [], []
        robot.manager(self.states)
        controller = robot.add_node(self.CONTROLLER, joints=JOINTS, interface_name="position")
        controller.create_subscription(Float64MultiArray, "~/commands", self._take, 100)
        self.slider = robot.number("/speed_scaling_state_broadcaster/speed_scaling", 0)

    def play(self):
        """The program starts, with its target where the arm is."""
        self._robot.halt()
        self.got, self.states[self.CONTROLLER], self.slider.message.data = [], "active", 100.0

    def stop(self):
        self.states[self.CONTROLLER], self.slider.message.data = "inactive", 0.0
        self._robot.halt()

    def _take(self, message):
        if self.states[self.CONTROLLER] == "active":
            targets = dict(zip(JOINTS, message.data, strict=True))
            self.got.append(targets)
            if max(abs(targets[j] - self._robot.targets[j]) for j in JOINTS) > self.LARGEST_STEP:
                self.ignored.append(targets)
            else:
                self._robot.targets.update(targets)


class Robotiq:
    """ros2_controllers' gripper action controllers: a new goal replaces the last."""

    JOINT = "robotiq_85_left_knuckle_joint"

    def __init__(self, robot, action="/robotiq/robotiq_gripper_controller/gripper_cmd"):
        self.goals, self.accepts = [], True
        robot.gripper = self.JOINT
        robot.report_on("/joint_states", "/robotiq/joint_states")

        def judge(goal):
            self.goals.append(received(goal))
            return GoalResponse.ACCEPT if self.accepts else GoalResponse.REJECT

        def run(handle):
            robot.targets[self.JOINT] = received(handle.request)[0]
            handle.abort()  # As for fingers that stall on an object.
            return GripperCommand.Result()

        ActionServer(robot.node, GripperCommand, action, run, goal_callback=judge)


class Franka:
    """franka_ros2's launch file, with a trajectory controller. As the robot's own position
    interface does, it stops with a reflex for a target beyond a Panda's limits in libfranka."""

    JOINTS = tuple(f"fr3_joint{i}" for i in range(1, 8))
    HOME = (0.0, -0.785, 0.0, -2.356, 0.0, 1.571, 0.785)
    ACCELERATION = np.array([15, 7.5, 10, 12.5, 15, 20, 20])
    JERK = 500 * ACCELERATION

    def __init__(self, robot):
        self._robot, self.states, self.reflex = robot, {"fr3_arm_controller": "active"}, ""
        self.got, self._recent, self._hz = [], [self.HOME] * 3, 0
        robot.manager(self.states)
        robot.positions.update(zip(self.JOINTS, self.HOME, strict=True))
        robot.joints = list(self.JOINTS)
        self.hand = FrankaHand(robot)
        robot.report_on("/franka/joint_states", "/franka_gripper/joint_states")
        topic = "/fr3_arm_controller/joint_trajectory"
        robot.node.create_subscription(JointTrajectory, topic, self._take, 100)

        relay = robot.add_node("joint_state_publisher")
        self._relay = relay.create_publisher(JointState, "/joint_states", 10)
        robot.each_tick.append(self._repeat)

    def _repeat(self):
        names = [*self.JOINTS, self._robot.gripper]
        message = JointState(name=names, position=[*self.HOME, 0.04])
        self._relay.publish(self._robot.stamped(message))

    def _take(self, message):
        assert message.joint_names == list(self.JOINTS)
        *before, point = message.points
        self._hz = 1e9 / point.time_from_start.nanosec
        # A loaded machine breaks the stream, and the check then begins again.
        if self.got and not (before and tuple(before[0].positions) == self.got[-1]):
            self._recent = []
        self.follow(tuple(point.positions))

    def follow(self, target):
        """One tick."""
        self.got.append(target)
        self._recent, hz = [*self._recent[-3:], target], self._hz
        for order, limit in ((2, self.ACCELERATION), (3, self.JERK)):
            found = np.diff(self._recent, order, axis=0) * hz**order
            if (abs(found) > limit * (1 + 1e-6)).any():
                self.reflex = self.reflex or f"derivative {order} is {abs(found).max():.1f}"
                self.states["fr3_arm_controller"] = "inactive"
        if not self.reflex:
            self._robot.targets.update(zip(self.JOINTS, target, strict=True))


class FrankaHand:
    """franka_gripper's action server. A command blocks until it ends or is stopped, and a grasp
    fails if what it holds is not within epsilon of its width."""

    def __init__(self, robot):
        self._robot, self._running, self.pace = robot, None, 1.0
        self.goals, self.object_width, self.holding, self.broken = [], 0.03, False, False
        robot.gripper = "fr3_finger_joint1"
        robot.positions[robot.gripper] = 0.04
        robot.each_tick.append(self._tick)
        for name, kind in (("move", Move), ("grasp", Grasp)):
            ActionServer(
                robot.node,
                kind,
                f"/franka_gripper/{name}",
                self._end,
                handle_accepted_callback=self._start,
                cancel_callback=lambda _: CancelResponse.ACCEPT,
            )

    def _start(self, handle):
        self.goals.append(received(handle.request))
        handle.result = "error" if self._running or self.broken else None
        if handle.result:
            handle.execute()
        else:
            self._running, self.holding = handle, False

    def _tick(self):
        if not (handle := self._running):
            return
        width, speed, *grasp = received(handle.request)
        finger = self._robot.positions[self._robot.gripper]
        left = max(width, self.object_width) / 2 - finger
        step = self.pace * speed / 2 / HZ
        self._robot.positions[self._robot.gripper] += np.clip(left, -step, step)
        if handle.is_cancel_requested:
            handle.result = "stopped"
        elif abs(left) < 1e-9:
            self.holding = bool(grasp) and grasp[0] > 0 and 2 * finger < width + grasp[2]
            handle.result = "done" if self.holding or not grasp else "missed"
        if handle.result:
            self._running = None
            handle.execute()

    def _end(self, handle):
        result = Move.Result()
        result.nested_field.bool_value = handle.result in ("error", "stopped")
        {"done": handle.succeed, "stopped": handle.canceled}.get(handle.result, handle.abort)()
        return result


class Servo:
    """moveit_servo's ServoNode. It ignores all but the type of command that it was switched to,
    and those over 0.1 s old. On Humble, it takes twists once it has been started."""

    def __init__(self, robot, units="speed_units", humble=False):
        self._robot, self.command_type, self.starts, self.halt = robot, 0, 0, None
        self.position, self.orientation = np.array([0.4, 0.0, 0.3]), (0.0, 1.0, 0.0, 0.0)
        self.frame, self.reports, self.twists, self.poses = "base", True, [], []
        out = f"/{Ur.CONTROLLER}/commands"
        given = {"moveit_servo.command_in_type": units, "moveit_servo.command_out_topic": out}
        self.node = node = robot.add_node("servo_node", **given)
        node.create_subscription(TwistStamped, "~/delta_twist_cmds", self.twists.append, 100)
        node.create_subscription(PoseStamped, "~/pose_target_cmds", self.poses.append, 100)
        if humble:
            node.create_service(Trigger, "~/start_servo", self._start)
        else:
            node.create_service(ServoCommandType, "~/switch_command_type", self._switch)
        self._status = node.create_publisher(ServoStatus, "~/status", 1)
        self._pose = robot.node.create_publisher(PoseStamped, "/tcp_pose_broadcaster/pose", 1)
        self._tf = robot.node.create_publisher(TransformStamped, "/tf", 1)
        robot.each_tick.append(self._tick)

    def _switch(self, request, response):
        self.command_type, response.success = request.command_type, True
        return response

    def _start(self, request, response):
        self.command_type, self.starts, response.success = 1, self.starts + 1, True
        return response

    def _tick(self):
        code, words = self.halt or (0, "No warnings")
        self._status.publish(ServoStatus(string_value=words, bounded_string_value=str(code)))
        latest = ([], self.twists, self.poses)[self.command_type][-1:]
        for command in latest:
            stamp = command.header.stamp
            if time.time() - stamp.sec - stamp.nanosec / 1e9 < 0.1 and not self.halt:
                self._follow(command)
        if self.reports:
            self._report()

    def _follow(self, command):
        assert command.header.frame_id == "base"
        if self.command_type == 1:
            move, turn = speeds(command).reshape(2, 3) / HZ
        else:
            at, q = command.pose.position, command.pose.orientation
            left = rotation.multiply((q.w, q.x, q.y, q.z), rotation.inverse(self.orientation))
            move, turn = ([at.x, at.y, at.z] - self.position) / 4, rotation.log(left, 1 / 4)
        self.position = self.position + move
        self.orientation = rotation.multiply(rotation.exp(turn), self.orientation)

    def _report(self):
        pose, link = PoseStamped(), TransformStamped(child_frame_id="tool0")
        q = np.copysign(1, self.orientation[0]) * np.array(self.orientation)  # As Eigen may.
        for message, at, turn, publisher in (
            (pose, pose.pose.position, pose.pose.orientation, self._pose),
            (link, link.transform.translation, link.transform.rotation, self._tf),
        ):
            at.x, at.y, at.z = self.position.tolist()
            turn.w, turn.x, turn.y, turn.z = q.tolist()
            message.header.frame_id = self.frame
            publisher.publish(self._robot.stamped(message))
