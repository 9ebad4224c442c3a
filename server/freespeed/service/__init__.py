"""The service around the engine: gRPC, pacing, access, metrics and logs."""
