<!-- A Robotiq 2F-85 under ros2_robotiq_gripper, from Jazzy on. Its own launch file would start a second
     /controller_manager beside the arm's, so this one keeps the gripper in the namespace /robotiq. -->
<launch>
  <arg name="port" default="/dev/ttyUSB0" description="The gripper's serial port"/>
  <let name="model" value="$(find-pkg-share robotiq_description)/urdf/robotiq_2f_85_gripper.urdf.xacro"/>

  <node namespace="robotiq" pkg="robot_state_publisher" exec="robot_state_publisher">
    <param name="robot_description" type="str"
      value="$(command 'xacro $(var model) use_fake_hardware:=false com_port:=$(var port)')"/>
    <remap from="/tf" to="tf"/>
    <remap from="/tf_static" to="tf_static"/>
  </node>
  <node namespace="robotiq" pkg="controller_manager" exec="ros2_control_node" output="screen">
    <param from="$(dirname)/robotiq_controllers.yaml"/>
  </node>
  <node namespace="robotiq" pkg="controller_manager" exec="spawner"
    args="joint_state_broadcaster robotiq_activation_controller robotiq_gripper_controller
          --param-file $(dirname)/robotiq_controllers.yaml"/>
</launch>
