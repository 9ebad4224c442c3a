"""A ROS 2 node that is the sidecar's driver."""
