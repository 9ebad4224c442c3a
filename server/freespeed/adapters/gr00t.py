"""NVIDIA GR00T N1.5, N1.6 and N1.7: requests and replies over ZeroMQ.

The server's modality config says which keys it wants and which action groups it returns, and
the way that the config is wrapped tells the versions apart.
"""

import json
import math
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any

import msgspec
import numpy as np
import zmq
from numpy.typing import NDArray

from freespeed.adapters.base import (
    ActionLayout,
    Observation,
    PolicyServerError,
    failing_as,
    reported,
)
from freespeed.adapters.endpoint import CONNECT_TIMEOUT, Endpoint
from freespeed.adapters.gr00t_codec import decode, encode
from freespeed.adapters.observation import take_array, take_instruction
from freespeed.adapters.wire import MAX_BYTES, decoding, malformed, parse
from freespeed.errors import FreeSpeedError
from freespeed_client.history import HistoryError, check_frames, stack

_POLL_MS = 50
_CONFIG = "get_modality_config"
_IMAGES = "observation.images."
_ZIP = b"PK\x03\x04"  # How torch.save begins.
_FRAMES = {"video": ("uint8", 3), "state": ("float32", 1)}  # One frame's type, and its axes.


class _Modality(msgspec.Struct, frozen=True):
    modality_keys: tuple[str, ...] = ()
    delta_indices: tuple[int, ...] = (0,)


class _Config(msgspec.Struct, kw_only=True):
    video: _Modality = _Modality()
    state: _Modality = _Modality()
    language: _Modality = _Modality()
    action: _Modality


class Client:
    def __init__(self, endpoint: Endpoint, layout: ActionLayout) -> None:
        if endpoint.path:
            raise FreeSpeedError("a gr00t:// URL has no path")
        self._endpoint = endpoint
        self._layout = layout
        self._chosen_version = endpoint.choice("version", "1.5", "1.6", "1.7")
        self._version = self._chosen_version
        self._wrapped = endpoint.choice("wrapper", "sim") is not None
        self._listed = endpoint.names("actions")
        if len(set(self._listed)) < len(self._listed):
            raise FreeSpeedError("the policy URL's 'actions' names a group twice")
        self._closed = threading.Event()
        self._using = threading.Lock()  # A ZeroMQ socket is not thread-safe.
        self._opened = ExitStack()
        self.span = 0
        self._times: Sequence[float] = ()
        self._earlier: Sequence[Observation] = ()

    def connect(self) -> Mapping[str, object]:
        self._open_socket()
        reply = self._request(_CONFIG, None, CONNECT_TIMEOUT)
        version, self._config = _read_config(reply)
        self._version = self._chosen_version or version
        offered = [key.removeprefix("action.") for key in self._config.action.modality_keys]
        if self._listed and not set(self._listed) <= set(offered):
            raise malformed(f"the URL lists actions {self._listed}, but the server has {offered}")
        if not self._listed and set(offered) != set(self._layout.groups):
            raise malformed(
                f"the server's action groups {offered} are not the profile's "
                f"{list(self._layout.groups)}: list the server's in the order of the profile's "
                "columns, as ?actions=first,second"
            )
        try:
            wanted = (getattr(self._config, modality).delta_indices for modality in _FRAMES)
            self.span = -min(min(check_frames(offsets)) for offsets in wanted)
        except HistoryError as error:
            raise malformed(f"the server's delta_indices: {error}") from None
        return {"version": self._version, "modalities": msgspec.to_builtins(self._config)}

    def recall(self, times: Sequence[float], earlier: Sequence[Observation]) -> None:
        self._times, self._earlier = times, list(map(self._with_own_keys, earlier))

    def infer(self, observation: Observation) -> NDArray[Any]:
        shaped = self._shape(self._with_own_keys(observation))
        if self._version == "1.5":
            return self._join(self._request("get_action", shaped))
        reply = self._request("get_action", {"observation": shaped, "options": None})
        if not isinstance(reply, list) or len(reply) != 2:
            raise malformed("the reply is not a pair of actions and info")
        return self._join(reply[0])

    def reset(self) -> None:
        if self._version != "1.5":
            self._request("reset", {"options": None})

    def close(self) -> None:
        self._closed.set()
        with self._using:
            self._opened.close()

    def _open_socket(self) -> None:
        with self._using, failing_as("unreachable", "cannot connect", zmq.ZMQError):
            self._closed.clear()
            context = zmq.Context()
            self._opened.callback(context.destroy, linger=0)
            self._socket = context.socket(zmq.REQ)
            self._socket.setsockopt(zmq.MAXMSGSIZE, MAX_BYTES)
            self._socket.setsockopt(zmq.IPV6, ":" in self._endpoint.host)
            # ZeroMQ reconnects silently, and would wait for a reply that died with its server.
            self._losses = self._socket.get_monitor_socket(
                zmq.EVENT_CONNECT_RETRIED | zmq.EVENT_DISCONNECTED
            )
            self._opened.callback(self._socket.disable_monitor)
            self._socket.connect(f"tcp://{self._endpoint.address}")

    def _request(self, name: str, data: object, timeout: float = math.inf) -> Any:
        request = {"endpoint": name, "data": data, "api_token": self._endpoint.api_key}
        with self._using, failing_as("unreachable", "the connection failed", zmq.ZMQError):
            self._socket.send(encode(request, as_npy=self._version != "1.7"), zmq.DONTWAIT)
            payload = self._receive(time.monotonic() + timeout)
        if payload.startswith(_ZIP) or (payload == b"ERROR" and name == _CONFIG):
            raise malformed(
                "the server cannot read msgpack. GR00T from before August 2025 speaks torch.save, "
                "which is a pickle and is never loaded here: update the server's Isaac-GR00T"
            )
        if payload == b"ERROR":
            raise reported("an error; see its log")
        reply = decode(payload)
        if isinstance(reply, dict) and "error" in reply:
            raise reported(reply["error"])
        return reply

    def _receive(self, deadline: float) -> bytes:
        while not self._socket.poll(_POLL_MS):
            if self._closed.is_set() or self._losses.poll(0):
                raise PolicyServerError("unreachable", "the connection was refused or lost")
            if time.monotonic() > deadline:
                raise PolicyServerError("timeout", "no modality config came")
        return self._socket.recv()

    def _with_own_keys(self, observation: Observation) -> Observation:
        """A LeRobot data set's keys serve too: its state is split by the profile's groups."""
        own: dict[str, NDArray[Any] | str] = {
            f"video.{key.removeprefix(_IMAGES)}": value
            for key, value in observation.items()
            if key.startswith(_IMAGES)
        }
        state = np.asarray(observation.get("observation.state", ()))
        if state.shape[-1:] == (self._layout.width,):
            own |= {f"state.{name}": state[..., c] for name, c in self._layout.groups.items()}
        return {**own, **observation}

    def _shape(self, observation: Observation) -> dict[str, Any]:
        """N1.5 wants flat keys; later versions a batch axis, and nested keys unless wrapped."""
        batched = self._version != "1.5"
        flat: dict[str, Any] = {}
        nested: dict[str, Any] = {"video": {}, "state": {}, "language": {}}
        for modality, (dtype, axes) in _FRAMES.items():
            wanted: _Modality = getattr(self._config, modality)
            for name in wanted.modality_keys:
                key = f"{modality}.{name.removeprefix(f'{modality}.')}"
                frames = self._frames(observation, key, dtype, axes, wanted.delta_indices)
                flat[key] = nested[modality][name] = frames[None] if batched else frames
        for name in self._config.language.modality_keys:
            flat[name] = [take_instruction(observation, name)]
            nested["language"][name] = [flat[name]]
        return nested if batched and not self._wrapped else flat

    def _frames(
        self, observation: Observation, key: str, dtype: str, axes: int, offsets: Sequence[int]
    ) -> NDArray[Any]:
        """The frames at those source steps, unless the driver sends them all itself."""
        array = np.atleast_1d(take_array(observation, key, dtype))
        if array.ndim == axes + 1 and len(array) == len(offsets):
            return array
        if array.ndim != axes:
            raise malformed(
                f"the observation's '{key}' has shape {array.shape}; "
                f"the server wants {len(offsets)} frame(s) of {axes} axes"
            )
        if tuple(offsets) == (0,):
            return array[None]
        seen = [np.atleast_1d(take_array(each, key, dtype)) for each in self._earlier]
        try:
            frames: NDArray[Any] = stack(self._times or [0.0], [*seen, array], offsets)
        except HistoryError as error:
            raise malformed(f"'{key}': {error}") from None
        return frames

    def _join(self, actions: object) -> NDArray[Any]:
        if not isinstance(actions, dict):
            raise malformed("the reply is not a map of action groups")
        groups = {
            name: self._rows(name, actions.get(name, actions.get(f"action.{name}")))
            for name in self._listed or self._layout.groups
        }
        if len({len(rows) for rows in groups.values()}) > 1:
            raise malformed("the action groups differ in their number of rows")
        joined = np.hstack(list(groups.values()))
        if self._listed:
            return joined
        chunk = np.full((len(joined), self._layout.width), np.nan)
        for name, columns in self._layout.groups.items():
            if (width := groups[name].shape[1]) != len(columns):
                raise malformed(
                    f"action group '{name}' has {width} columns; the profile has {len(columns)}"
                )
            chunk[:, list(columns)] = groups[name]
        return chunk

    def _rows(self, name: str, group: object) -> NDArray[Any]:
        if not isinstance(group, np.ndarray):
            raise malformed(f"the reply has no array for action group '{name}'")
        if self._version == "1.5":
            if group.ndim in (1, 2):  # It squeezes a group of one column.
                return group if group.ndim == 2 else group[:, None]
        elif group.ndim == 3 and len(group) == 1:
            return group.squeeze(0)
        raise malformed(f"action group '{name}' has shape {group.shape}")


def _read_config(reply: Any) -> tuple[str, _Config]:
    """The server's version, and its modality config."""
    try:
        action = reply["action"]
        configs = {modality: entry["as_json"] for modality, entry in reply.items()}
    except (LookupError, TypeError):
        raise malformed("the server gave no modality config with actions") from None
    if isinstance(action["as_json"], str):
        version = "1.5"
        with decoding():
            configs = {modality: json.loads(text) for modality, text in configs.items()}
    else:
        version = "1.7" if "__ModalityConfig__" in action else "1.6"
    return version, parse(_Config, configs, "the modality config")
