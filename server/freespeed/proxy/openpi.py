"""openpi's protocol, from the server's side."""

import contextlib

import numpy as np

from freespeed.adapters.openpi_codec import Verbatim, decode, encode
from freespeed.engine.driver import Driver
from freespeed.errors import FreeSpeedError
from freespeed.motion.profile_fields import MAX_ROWS
from freespeed.proxy.client import Client
from freespeed.proxy.guess import DROID_KEYS
from freespeed.proxy.observation import ProxyError, StateReader, flatten
from freespeed.proxy.session import Session
from freespeed.service.config import Config
from freespeed.service.hub import Hub

_STATE_KEYS = (
    DROID_KEYS,
    ("observation/state",),  # LIBERO
    ("state",),  # ALOHA
)


class Server:
    health = ("/healthz", "text/plain; charset=utf-8", "OK\n")
    patience = 10.0

    def __init__(self, hub: Hub, config: Config) -> None:
        steps = config.proxy_steps or 0
        self._hub, self._rows = hub, steps if config.proxy_rows is None else config.proxy_rows
        if not 1 <= steps <= MAX_ROWS:
            raise ProxyError(f"--proxy-steps must be 1 to {MAX_ROWS}")
        if not steps <= self._rows <= MAX_ROWS:
            raise ProxyError(f"--proxy-rows must be from --proxy-steps ({steps}) to {MAX_ROWS}")
        self._driver = Driver(config.driver_hz, lockstep=True, batch=steps)
        self._states = StateReader(hub.engine.space, config.proxy_state, _STATE_KEYS)

    def converse(self, client: Client) -> None:
        """As in openpi, an error is a text frame and ends the connection."""
        try:
            with contextlib.closing(Session(self._hub, self._driver, client)) as session:
                self._answer(client, session)
        except FreeSpeedError as error:
            client.send(f"freespeed: {error}")
            raise

    def _answer(self, client: Client, session: Session) -> None:
        # A stock client shows an error only as the answer to a request.
        failure = client.await_policy_server()
        client.send(encode(client.policy_metadata))
        while True:
            frame = client.request()
            observation = Verbatim(flatten(decode(frame)))
            observation.frame = frame
            if failure:
                raise failure
            rows = session.answer(observation, self._states.read(observation))
            if padding := self._rows - len(rows):
                rows = rows + [self._hub.engine.space.hold(rows[-1])] * padding
            client.send(encode({"actions": np.array(rows)}))
