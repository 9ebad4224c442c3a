"""The operator console: a web page in front of an ordinary client of the sidecar."""
