"""The embedded closed-loop task: a pick-and-stack scene and a small learned policy."""
