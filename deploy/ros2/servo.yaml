# MoveIt Servo on a UR arm, with the Robotiq 2F-85 of robotiq.launch.xml. It is for the profile `libero`
# and the keys of openpi's LIBERO policies. Change the cameras to yours.
/**:
  ros__parameters:
    hz: 100
    prompt: pick up the cube
    joint_topics: [/joint_states, /robotiq/joint_states]

    twist_frame: base
    poses:
      tool: {frame: base, topic: /tcp_pose_broadcaster/pose}  # From tf: {frame: base, link: tool0}

    # LIBERO asks robosuite for 0.05 m or 0.5 rad at 1.0, and its arm covers only this much of it in a
    # step. A policy that was trained on a real arm has that arm's figures.
    groups:
      position: {topic: /servo_node/delta_twist_cmds, scale: 0.013}
      rotation: {topic: /servo_node/delta_twist_cmds, scale: 0.194}
      gripper:  # -1 is open and +1 is closed, at 0.79 rad.
        controller: parallel_gripper  # On Humble: gripper_command
        topic: /robotiq/robotiq_gripper_controller/gripper_cmd
        joints: [robotiq_85_left_knuckle_joint]
        scale: 0.395
        offset: 0.395
        range: [0.0, 0.79]

    # LIBERO's state ends with two fingers, which are at 0.04 m and -0.04 m when open.
    states:
      - >-
        observation/state=tool.position, tool.rotvec,
        robotiq_85_left_knuckle_joint * -0.0506 + 0.04, robotiq_85_left_knuckle_joint * 0.0506 - 0.04
    cameras: [observation/image=/base_camera/image_raw, observation/wrist_image=/wrist_camera/image_raw]
    image_size: [224, 224]

    # The pendant's slider, in percent: 100% allows 2x.
    speed_scaling:
      topic: /speed_scaling_state_broadcaster/speed_scaling
      scale: 0.02
