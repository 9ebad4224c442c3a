"""The other ends of the measures, each run as a process of its own."""

COMMAND = bytes(110)
"""As long as a command of seven columns."""


def announce(port: int) -> None:
    """Say where this process listens, as the sidecar's log does."""
    print(f'{{"event": "serving", "address": "127.0.0.1:{port}"}}', flush=True)


def next_deadline(deadline: float, now: float, period: float) -> float:
    """As in the sidecar, a tick that is over half a period late moves all later ones."""
    return (now if now - deadline > period / 2 else deadline) + period
