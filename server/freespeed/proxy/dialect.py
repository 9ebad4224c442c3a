"""What the proxy's port asks of each protocol."""

from typing import Protocol

from freespeed.proxy.client import Client


class Dialect(Protocol):
    """One protocol, from the server's side. It is made from the hub and the settings."""

    health: tuple[str, str, str]
    """The path of its health check, and the type and the text of the answer."""
    patience: float
    """The seconds for which a client may leave a ping unanswered."""

    def converse(self, client: Client) -> None:
        """Serve `client` as the driver, until it leaves or an error ends the connection."""
