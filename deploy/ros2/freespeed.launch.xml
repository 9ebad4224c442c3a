<!-- The sidecar and its ROS 2 node. The robot stays paused until /freespeed/resume is called. -->
<launch>
  <arg name="policy" description="The policy server, such as openpi://gpu-host:8000"/>
  <arg name="profile" default="ur5" description="A built-in profile or a TOML file"/>
  <arg name="params" default="$(dirname)/ur.yaml" description="The node's parameters"/>
  <arg name="rate" default="0" description="The rate at the start; 0 is paused"/>
  <arg name="address" default="127.0.0.1:50051" description="Where the sidecar listens"/>

  <include file="$(dirname)/processes.launch.py"/>
</launch>
