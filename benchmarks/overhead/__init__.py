"""What the sidecar costs, beside bare gRPC and the peers. `docs/performance.md` has the method."""
