"""Poses as a sidecar, and tries a driver on each rule of the stream."""
