"""The process behind `LerobotServer`. It needs `lerobot.transport`, but not torch."""

import io
import json
import sys
import uuid
from dataclasses import asdict
from multiprocessing.connection import Connection
from queue import Empty

import numpy as np
from lerobot.transport import (
    Envelope,
    ProtocolError,
    ZenohConfig,
    ZenohTransport,
    decode_message,
    encode_message,
)
from lerobot.utils.feature_spec import FeatureSpec, validate_array

DEPLOYMENT = "lerobot/inference/v1/deployments/stand-in"


class Server:
    def __init__(self, pipe, port, width, hz, features, names, offer):
        self.pipe = pipe
        self.features = [FeatureSpec(*feature, semantics="test") for feature in features]
        self.capabilities = {
            "modes": ["chunk"],
            "action_interval": 1 / hz,
            "features": [asdict(feature) for feature in self.features],
            "action_feature": asdict(
                FeatureSpec("action", (width,), "float32", names=tuple(names), semantics="test")
            ),
            **offer,
        }
        self.instance, self.session, self.generation = uuid.uuid4().hex, None, 0
        self.key = f"{DEPLOYMENT}/instances/{self.instance}"
        config = ZenohConfig(listen_endpoints=[f"tcp/127.0.0.1:{port}"])
        self.transport = ZenohTransport(config).open()
        self.queries = {
            self.transport.declare_queryable(f"{DEPLOYMENT}/describe"): self.describe,
            self.transport.declare_queryable(f"{self.key}/open"): self.open,
            self.transport.declare_queryable(f"{self.key}/sessions/*/control"): self.control,
        }
        self.observations = self.transport.subscribe(f"{self.key}/sessions/*/obs")
        self.transport.declare_token(f"{self.key}/alive")

    def serve(self):
        self.pipe.send_bytes(b"ready")
        while not self.pipe.poll(0.002):  # Readable between inferences only once the test is gone.
            for queryable, handler in self.queries.items():
                if (query := take(queryable)) is not None:
                    query.reply(answer(handler, decode_message(query.payload)))
            if (payload := take(self.observations)) is not None:
                request = decode_message(payload)
                key = f"{self.key}/sessions/{request.session_id}/act"
                self.transport.publish(key, answer(self.infer, request))

    def describe(self, request):
        body = {"artifact_identity": "a", "semantics": "test", "capabilities": self.capabilities}
        return Envelope("descriptor", self.instance, request_id=request.request_id, body=body)

    def open(self, request):
        if self.session:
            return request.error("busy", "another client owns the deployment")
        assert [FeatureSpec(**value) for value in request.body["features"]] == self.features
        self.mode = request.body["mode"]
        assert self.mode in self.capabilities["modes"]
        assert request.body["semantics"] == "test"
        padded = ["rtc_model_space_v1"] if self.mode != "chunk" else []
        assert request.body["required_capabilities"] == padded
        self.session, self.generation = uuid.uuid4().hex, 0
        return Envelope("accepted", self.instance, self.session, 0, request.request_id)

    def control(self, request):
        assert request.session_id == self.session
        self.generation = request.generation
        if request.body["operation"] == "close":
            self.session = None
        return request.reply("ack", {**request.body, "applied_generation": self.generation})

    def infer(self, request):
        assert (request.session_id, request.generation) == (self.session, self.generation)
        body = request.body
        for feature in self.features:
            validate_array(body["features"][feature.name], feature)
        file = io.BytesIO()
        keys = ("task", "task_version", "delay", "model_continuation", "canonical_continuation")
        context = {key: body[key] for key in keys if key in body}
        np.savez(file, **body["features"], **context, generation=self.generation, mode=self.mode)
        self.pipe.send_bytes(file.getvalue())
        reply = np.load(io.BytesIO(self.pipe.recv_bytes()))
        if "error" in reply:
            return request.error("execution", str(reply["error"]))
        rows = reply["chunk"].astype(np.float32)
        model = np.pad(-rows, ((0, 0), (0, 1))) if self.mode != "chunk" else None
        return request.reply("action", {"canonical_actions": rows, "model_actions": model})


def take(channel):
    try:
        return channel.get()
    except Empty:
        return None


def answer(handler, request):
    try:
        return encode_message(handler(request))
    except (AssertionError, ProtocolError, ValueError) as error:
        return encode_message(request.error("execution", repr(error)))


if __name__ == "__main__":
    Server(Connection(int(sys.argv[1])), **json.loads(sys.argv[2])).serve()
