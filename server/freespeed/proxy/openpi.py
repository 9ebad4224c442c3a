"""openpi's protocol, from the server's side."""

import contextlib
import math

import numpy as np

from freespeed.adapters.observation import PROMPT
from freespeed.adapters.openpi_codec import Verbatim, decode, encode
from freespeed.engine.driver import Driver
from freespeed.errors import FreeSpeedError
from freespeed.motion.profile_fields import MAX_ROWS
from freespeed.proxy.client import Client
from freespeed.proxy.guess import DROID_KEYS
from freespeed.proxy.jumps import Jumps
from freespeed.proxy.observation import ProxyError, StateReader, flatten
from freespeed.proxy.session import Session
from freespeed.service.config import Config
from freespeed.service.hub import Hub

GAP_SECONDS = 1.0
"""A request this much later than the rows of the last reply would last gets none of the rest."""

_JUMP = "a jump in the state"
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
            session = Session(self._hub, self._driver, client, simulated=False)
            with contextlib.closing(session):
                self._answer(client, session)
        except FreeSpeedError as error:
            client.send(f"freespeed: {error}")
            raise

    def _answer(self, client: Client, session: Session) -> None:
        # A stock client shows an error only as the answer to a request.
        failure = client.await_policy_server()
        client.send(encode(client.policy_metadata))
        jumps, prompt = Jumps(self._hub.engine.space), None
        while True:
            frame = client.request()
            observation = Verbatim(flatten(decode(frame)))
            observation.frame = frame
            if failure:
                raise failure
            state, said = self._states.read(observation), observation.get(PROMPT)
            before, prompt = prompt, said if isinstance(said, str) else None
            jumped = state.found is not None and jumps.jumped(state.found)
            self._begin(session, "a new prompt" if prompt != before else _JUMP if jumped else "")
            jumps.sent(rows := session.answer(observation, state.measured))
            if padding := self._rows - len(rows):
                rows = rows + session.padding(padding)
            client.send(encode({"actions": np.array(rows)}))

    def _begin(self, session: Session, cause: str) -> None:
        """The protocol has no reset, so a request begins an episode if it shows a `cause`."""
        late = self._hub.clock() > session.due_at + GAP_SECONDS
        if cause := "a new connection" if session.due_at == -math.inf else cause:
            session.new_episode(cause)
        elif late:  # A slow simulator and a robot that stood still look alike; both can plan again.
            session.stall()
        # A jump during holds is a hand that moves the arm, and leaves the gripper as it is.
        if late or (cause and not (session.holding and cause == _JUMP)):
            session.forget()
