<!-- The sidecar and its ROS 2 node. The robot stays paused until /freespeed/resume is called. -->
<launch>
  <arg name="policy" description="The policy server, such as openpi://gpu-host:8000"/>
  <arg name="profile" default="ur5" description="A built-in profile or a TOML file"/>
  <arg name="params" default="$(dirname)/ur.yaml" description="The node's parameters"/>
  <arg name="rate" default="0" description="The rate at the start; 0 is paused"/>
  <arg name="address" default="127.0.0.1:50051" description="Where the sidecar listens"/>

  <executable name="sidecar" output="screen"
    cmd="freespeed serve --profile $(var profile) --policy $(var policy) --rate $(var rate) --listen $(var address)"/>
  <executable name="node" output="screen"
    cmd="freespeed ros2 --address $(var address) --ros-args --params-file $(var params)"/>
</launch>
