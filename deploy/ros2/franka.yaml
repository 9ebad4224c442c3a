# An FR3 and its hand under franka_ros2. It is for the profile `droid-joints` and the keys of openpi's
# DROID policies. Change the cameras to yours.
/**:
  ros__parameters:
    hz: 100
    prompt: pick up the cube

    # Not /joint_states, which repeats the last positions with new stamps after these have stopped.
    joint_topics: [/franka/joint_states, /franka_gripper/joint_states]
    joint_state_timeout: 0.3  # The hand reports 15 times a second.

    groups:
      joint_position:
        controller: trajectory
        topic: /fr3_arm_controller/joint_trajectory
        joints: [fr3_joint1, fr3_joint2, fr3_joint3, fr3_joint4, fr3_joint5, fr3_joint6, fr3_joint7]
      gripper_position:  # A finger is 0.04 m out at the policy's 0, and closed at its 1.
        controller: franka_hand
        topic: /franka_gripper
        joints: [fr3_finger_joint1]
        scale: -0.04
        offset: 0.04
        range: [0.0, 0.039]  # A hand may be a little narrower than 0.08 m.
        effort: 20.0

    states:
      - observation/joint_position=joint_position
      - observation/gripper_position=gripper_position
    cameras:
      - observation/exterior_image_1_left=/base_camera/image_raw
      - observation/wrist_image_left=/wrist_camera/image_raw
    image_size: [224, 224]
