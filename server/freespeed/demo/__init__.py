"""`freespeed demo`: the embedded task's policy and robot on either side of a real sidecar."""
