"""vla-eval's model servers: a hello, then episodes of observations, over a WebSocket."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from freespeed.adapters.base import ActionLayout, Observation, reported
from freespeed.adapters.endpoint import Endpoint
from freespeed.adapters.observation import PROMPT, NestedKey, nest
from freespeed.adapters.vla_eval_codec import (
    EPISODE_START,
    INSTRUCTION,
    PROTOCOL_VERSION,
    Message,
    check_version,
    decode,
    encode,
)
from freespeed.adapters.websocket_client import WebSocketClient
from freespeed.adapters.wire import malformed

_SINGLE_ACTIONS = (
    "the server sends single actions, and only chunks can be retimed. Unset its chunk_size: start "
    "it with --arg chunk_size=null, or if it refuses or ignores that, end its __init__ with "
    "self.chunk_size = None. Give the sidecar the former chunk_size as --horizon"
)


class Client:
    def __init__(self, endpoint: Endpoint, layout: ActionLayout) -> None:
        self._link = WebSocketClient(endpoint)
        self._cameras = endpoint.names("cameras")
        self._numbers = itertools.count(1)
        self._in_episode = self._was_reset = False

    def connect(self) -> Mapping[str, object]:
        self._in_episode = False
        self._link.open()
        payload = {"harness_version": "freespeed", "protocol_version": PROTOCOL_VERSION}
        hello = self._ask("hello", ("hello", payload))
        check_version(hello)
        return hello.payload

    def infer(self, observation: Observation) -> NDArray[Any]:
        payload = self._payload(observation)
        start = payload.pop(EPISODE_START, None)
        messages: list[tuple[str, Mapping[str, object]]] = []
        if self._in_episode and self._was_reset:
            messages.append(("episode_end", {}))
        if self._was_reset or not self._in_episode:
            task = {"task": {"name": payload.get(INSTRUCTION, "")}}
            messages.append((EPISODE_START, start if isinstance(start, dict) else task))
        self._in_episode, self._was_reset = True, False
        reply = self._ask("action", *messages, ("observation", payload)).payload
        if "actions" not in reply:
            raise malformed("the reply has no 'actions'")
        chunk = np.asarray(reply["actions"])
        if chunk.ndim == 1:
            raise malformed(_SINGLE_ACTIONS)
        return chunk

    def reset(self) -> None:
        """The server hears of it with the next observation, which names the task."""
        self._was_reset = True

    def close(self) -> None:
        self._link.close()

    def _ask(self, expected: str, *messages: tuple[str, Mapping[str, object]]) -> Message:
        """The answer to the last of `messages`. The others get none, unless it is an error."""
        frames = []
        for type_, payload in messages:
            frames.append(encode(type_, payload, seq := next(self._numbers)))
        reply = decode(self._link.exchange(*frames))
        if reply.type == "error":
            raise reported(reply.payload.get("error"))
        if (reply.type, reply.seq) != (expected, seq):
            raise malformed(f"{expected} {seq} was due, but {reply.type:.40} {reply.seq} came")
        return reply

    def _payload(self, observation: Observation) -> dict[str, Any]:
        payload = nest({_own_key(key): value for key, value in observation.items()}, ["images"])
        if PROMPT in payload:
            payload.setdefault(INSTRUCTION, payload[PROMPT])
        images = payload.get("images", {})
        # Most of these servers tell cameras by their order. A harness has one; gRPC keeps none.
        ordered = any(isinstance(key, NestedKey) and key.path[0] == "images" for key in observation)
        if isinstance(images, dict) and (self._cameras or (images and not ordered)):
            names = self._cameras or sorted(images, key=lambda name: (_on_the_hand(name), name))
            if missing := [name for name in names if name not in images]:
                raise malformed(f"the observation lacks 'images.{missing[0]}'")
            payload["images"] = {name: images[name] for name in names}
        return payload


def _own_key(key: str) -> str:
    """A LeRobot data set's keys serve too."""
    ours = key == "observation.state" or key.startswith("observation.images.")
    return key.removeprefix("observation.") if ours and not isinstance(key, NestedKey) else key


def _on_the_hand(camera: str) -> bool:
    return any(word in camera for word in ("wrist", "gripper", "hand"))
