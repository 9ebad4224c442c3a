# A UR arm under ur_robot_driver, with the Robotiq 2F-85 of robotiq.launch.xml. It is for the profile
# `ur5` and the keys of openpi's UR5 example. Change the cameras to yours.
/**:
  ros__parameters:
    hz: 125
    prompt: pick up the cube
    joint_topics: [/joint_states, /robotiq/joint_states]

    groups:
      joints:
        topic: /forward_position_controller/commands
      gripper:  # The policy's 1.0 is 0.79 rad.
        controller: parallel_gripper  # On Humble: gripper_command
        topic: /robotiq/robotiq_gripper_controller/gripper_cmd
        joints: [robotiq_85_left_knuckle_joint]
        scale: 0.79
        range: [0.0, 0.79]

    states: [joints=joints, gripper=gripper]
    cameras: [base_rgb=/base_camera/image_raw, wrist_rgb=/wrist_camera/image_raw]
    image_size: [224, 224]

    # The pendant's slider, in percent: 100% allows 2x.
    speed_scaling:
      topic: /speed_scaling_state_broadcaster/speed_scaling
      scale: 0.02
