import pytest
from openpi_client.websocket_client_policy import WebsocketClientPolicy

from freespeed.service.config import ANY_PORT
from freespeed_client import OperatorClient
from tests.adapters.servers.openpi import OpenpiServer


class Rig:
    """A sidecar with a proxy. Its clock moves only when a test moves `now`."""

    def __init__(self, stack, sidecar):
        self._stack, self.sidecar, self.now = stack, sidecar, 0.0
        sidecar.hub.clock = lambda: self.now
        self.address = sidecar.proxy_address

    def operator(self):
        return self._stack.enter_context(OperatorClient(self.sidecar.address))

    def client(self, scheme="ws", **options):
        client = WebsocketClientPolicy(f"{scheme}://{self.address}", **options)
        self._stack.callback(client._ws.close)
        return client


@pytest.fixture
def rig(stack, sidecar):
    """Starts a proxy in front of `policy`: a function, served as openpi does, or a URL."""

    def start(policy, profile="libero", steps=5, **options):
        server = stack.enter_context(OpenpiServer(policy)) if callable(policy) else None
        url = server.url if server else policy
        made = Rig(
            stack, sidecar(profile, policy=url, proxy=ANY_PORT, proxy_steps=steps, **options)
        )
        made.server = server
        return made

    return start
