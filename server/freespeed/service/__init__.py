"""The sidecar around the engine: gRPC, pacing, access, metrics, logs and recording."""
