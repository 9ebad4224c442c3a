"""LeRobot 0.7's remote inference, over Zenoh.

Queries describe the deployment, open its one session and control it; observations and chunks
are published. `lerobot_rtc.py` has what the real-time modes add.
"""

import itertools
import json
import math
import queue
import re
import time
import uuid
from collections.abc import Mapping
from contextlib import AbstractContextManager, ExitStack, suppress
from typing import Annotated, Any, Literal

import zenoh
from msgspec import Meta, Struct
from numpy.typing import NDArray

from freespeed.adapters.base import (
    ActionLayout,
    Observation,
    PolicyServerError,
    failing_as,
    reported,
)
from freespeed.adapters.endpoint import CONNECT_TIMEOUT, Endpoint
from freespeed.adapters.lerobot_codec import SEGMENT, Envelope, decode, encode, image_record
from freespeed.adapters.lerobot_names import check_feature
from freespeed.adapters.lerobot_rtc import Continuation, Offer, Progress
from freespeed.adapters.observation import take_array, take_instruction
from freespeed.adapters.wire import MAX_BYTES, malformed, parse
from freespeed.errors import FreeSpeedError
from freespeed.motion.names import NamesError

_GOODBYE_TIMEOUT = 0.5


class _Feature(Struct):
    name: str
    shape: tuple[int, ...]
    dtype: Literal["bool", "uint8", "int32", "int64", "float32", "float64"]
    kind: str
    names: tuple[str, ...] | None = None


class _Capabilities(Offer):
    action_interval: Annotated[float, Meta(gt=0)]
    features: list[_Feature]
    action_feature: _Feature


class _Descriptor(Struct):
    artifact_identity: str
    semantics: str
    capabilities: _Capabilities


class Client:
    def __init__(self, endpoint: Endpoint, layout: ActionLayout) -> None:
        if not re.fullmatch(SEGMENT, endpoint.path):
            raise FreeSpeedError("name the deployment, as in lerobot://localhost:7447/DEPLOYMENT")
        if endpoint.api_key:
            raise FreeSpeedError(
                "LeRobot's protocol has no API key: unset FREESPEED_POLICY_API_KEY"
            )
        if endpoint.options.get("mode", "chunk") != "chunk":
            raise FreeSpeedError("the policy URL's 'mode' can only be: chunk")
        self._endpoint = endpoint
        self._layout = layout
        self._deployment = f"lerobot/inference/v1/deployments/{endpoint.path}"
        self._opened = ExitStack()

    def connect(self) -> Mapping[str, object]:
        self._instance_id = self._session_id = self._task = ""
        self._generation = self._task_version = 0
        self._sequence = itertools.count(1)
        # Chunks as they arrive, and None once no more can come.
        self._inbox: queue.Queue[bytes | None] = queue.Queue()
        self._opened.callback(self._inbox.put, None)
        with _zenoh_errors():
            self._zenoh = self._opened.enter_context(zenoh.open(self._config()))
            description = self._describe()
            self._open_session(description)
        return description

    def continue_from(self, progress: Progress | None) -> None:
        """Before an `infer`: where the robot is in the chunk that the reply is to continue."""
        self._continuation.progress = progress

    def infer(self, observation: Observation) -> NDArray[Any]:
        task = take_instruction(observation, "task", default="")
        self._task_version += task != self._task
        self._task = task
        request = self._envelope(
            "observation",
            sequence=next(self._sequence),
            artifact_identity=self._descriptor.artifact_identity,
            observation_id=uuid.uuid4().hex,
            capture_time=time.monotonic(),
            task=task,
            task_version=self._task_version,
            features={
                feature.name: _feature_value(observation, feature)
                for feature in self._descriptor.capabilities.features
            },
            cursor=0,
            **self._continuation.fields(),
        )
        if len(payload := encode(request)) > MAX_BYTES:  # The server would drop it in silence.
            raise malformed("the observation is larger than LeRobot's limit of 32 MiB")
        with _zenoh_errors():
            self._zenoh.put(
                f"{self._session}/obs", payload, congestion_control=zenoh.CongestionControl.BLOCK
            )
        while (answer := self._inbox.get()) is not None:
            reply = decode(answer)
            if reply.request_id == request.request_id:
                _check_reply(reply, request, "action")
                if "canonical_actions" not in reply.body:
                    raise malformed("the reply has no 'canonical_actions'")
                self._continuation.note(reply.body)
                chunk: NDArray[Any] = reply.body["canonical_actions"]
                return chunk
        raise PolicyServerError("unreachable", "the server has gone")

    def reset(self) -> None:
        self._generation += 1
        self._control("reset", CONNECT_TIMEOUT)

    def close(self) -> None:
        self._opened.close()

    @property
    def _instance(self) -> str:
        return f"{self._deployment}/instances/{self._instance_id}"

    @property
    def _session(self) -> str:
        return f"{self._instance}/sessions/{self._session_id}"

    def _config(self) -> zenoh.Config:
        """Talk to the named server or router alone: neither listen nor look for others."""
        config = zenoh.Config()
        settings = {
            "mode": "client",
            "connect/endpoints": [f"tcp/{self._endpoint.address}"],
            "listen/endpoints": [],
            "scouting/multicast/enabled": False,
            "scouting/gossip/enabled": False,
            "transport/shared_memory/enabled": False,
            "transport/link/rx/max_message_size": 2 * MAX_BYTES,
        }
        for key, value in settings.items():
            config.insert_json5(key, json.dumps(value))
        return config

    def _describe(self) -> dict[str, Any]:
        reply = self._query(
            f"{self._deployment}/describe", self._envelope("describe"), "descriptor"
        )
        self._instance_id = reply.instance_id
        self._descriptor = parse(_Descriptor, reply.body, "the deployment's description")
        offer = self._descriptor.capabilities
        if offer.action_feature.shape != (self._layout.width,):
            raise malformed(
                f"the server's actions have shape {offer.action_feature.shape}; "
                f"the profile has {self._layout.width} columns"
            )
        if not math.isclose(offer.action_interval * self._layout.hz, 1, rel_tol=1e-3):
            raise malformed(
                f"the server's policy runs at {1 / offer.action_interval:g} Hz; "
                f"the profile says {self._layout.hz:g} Hz"
            )
        if self._layout.names:
            self._check_names(offer)
        return reply.body

    def _check_names(self, offer: _Capabilities) -> None:
        """The state passes through as it comes, so another order is refused and not mapped."""
        layout, action = self._layout, offer.action_feature
        for feature in (action, *offer.features):
            names = feature.names or ()
            try:
                check_feature(layout.names, layout.grippers, names, action=feature is action)
            except NamesError as error:
                raise malformed(
                    f"the server's '{feature.name}' is not in the profile's order: {error}. "
                    "Give the profile the server's names and columns"
                ) from None

    def _open_session(self, description: Mapping[str, Any]) -> None:
        offer, wanted = description["capabilities"], "mode" not in self._endpoint.options
        self._continuation = Continuation(self._descriptor.capabilities, self._layout.width, wanted)
        request = self._envelope(
            "open",
            expected_artifact=self._descriptor.artifact_identity,
            semantics=self._descriptor.semantics,
            mode=self._continuation.mode,
            required_capabilities=self._continuation.required_capabilities,
            encoding="raw",
            **{key: offer[key] for key in ("features", "action_feature", "action_interval")},
        )
        self._session_id = self._query(f"{self._instance}/open", request, "accepted").session_id
        self._opened.callback(self._say_goodbye)
        inbox = self._inbox

        def receive(sample: zenoh.Sample) -> None:
            inbox.put(sample.payload.to_bytes())

        def watch(sample: zenoh.Sample) -> None:
            if sample.kind == zenoh.SampleKind.DELETE:
                inbox.put(None)

        # Direct callbacks start no Python thread, which would keep the process from exiting.
        on_reply = zenoh.handlers.Callback(receive, indirect=False)
        on_presence = zenoh.handlers.Callback(watch, indirect=False)
        presence = self._zenoh.liveliness()
        self._declared = [  # Each lasts as long as it is referred to.
            presence.declare_token(f"{self._session}/alive"),
            presence.declare_subscriber(f"{self._instance}/alive", on_presence, history=True),
            self._zenoh.declare_subscriber(f"{self._session}/act", on_reply),
            self._zenoh.declare_subscriber(f"{self._session}/language/result", on_reply),
        ]
        # The server acknowledges the first reset only once it sees both subscribers.
        self._control("reset", CONNECT_TIMEOUT)

    def _say_goodbye(self) -> None:
        """Free the deployment now; else it refuses a new session until its grace has passed."""
        with suppress(PolicyServerError):
            self._control("close", _GOODBYE_TIMEOUT)

    def _control(self, operation: str, timeout: float) -> None:
        request = self._envelope("control", operation=operation)
        self._query(f"{self._session}/control", request, "ack", timeout)

    def _envelope(self, message_type: str, **body: object) -> Envelope:
        return Envelope(
            message_type=message_type,
            instance_id=self._instance_id,
            session_id=self._session_id,
            generation=self._generation,
            request_id=uuid.uuid4().hex,
            body=body,
        )

    def _query(
        self, key: str, request: Envelope, expected: str, timeout: float = CONNECT_TIMEOUT
    ) -> Envelope:
        with _zenoh_errors():
            replies = self._zenoh.get(
                key,
                payload=encode(request),
                timeout=timeout,
                target=zenoh.QueryTarget.ALL,
                consolidation=zenoh.ConsolidationMode.NONE,
            )
            samples = [reply.ok for reply in itertools.islice(replies, 2)]
        name = self._endpoint.path
        if not samples:
            raise PolicyServerError("unreachable", f"no deployment named '{name}' answers")
        if samples[0] is None:
            raise PolicyServerError("timeout", f"no answer to '{request.message_type}'")
        if len(samples) > 1 and samples[1] is not None:
            raise malformed(f"more than one server offers a deployment named '{name}'")
        reply = decode(samples[0].payload.to_bytes())
        _check_reply(reply, request, expected)
        return reply


def _zenoh_errors() -> AbstractContextManager[None]:
    return failing_as("unreachable", "the connection failed", zenoh.ZError)


def _check_reply(reply: Envelope, request: Envelope, expected: str) -> None:
    if reply.message_type == "error":
        late = str(reply.body.get("code")) == "timeout"
        raise reported(reply.body.get("message"), "timeout" if late else "server_error")
    if reply.message_type != expected or reply.request_id != request.request_id:
        raise malformed(f"the reply does not answer our '{request.message_type}'")


def _feature_value(observation: Observation, feature: _Feature) -> object:
    array = take_array(observation, feature.name, feature.dtype)
    if array.shape != feature.shape:
        raise malformed(
            f"the observation's '{feature.name}' has shape {array.shape}; "
            f"the server wants {feature.shape}"
        )
    return image_record(array) if feature.kind == "rgb" else array
