"""The sidecar as a policy server, so that a stock robot client can be the driver."""
