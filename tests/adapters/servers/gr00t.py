"""A GR00T server of any version, with N1.7's arrays read and written by `msgpack-numpy`.

The policy returns a chunk, which is split into `groups`, or a map of groups that is sent as it is.
"""

import io
import json
import queue
import threading

import msgpack
import msgpack_numpy
import numpy as np
import zmq

from tests.adapters.servers import StandIn, in_background

LANGUAGE = "annotation.human.task_description"


def save_npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return {"__ndarray_class__": True, "as_npy": file.getvalue()}


def load_npy(record):
    return np.load(io.BytesIO(record["as_npy"])) if "__ndarray_class__" in record else record


class Gr00tServer(StandIn):
    def __init__(
        self,
        policy,
        *,
        port=0,
        version="1.7",
        groups=(("arm", 2), ("gripper", 1)),
        video=("front",),
        state=("arm",),
        delta_indices=None,
        sim_wrapper=False,
        api_key=None,
    ):
        self.policy, self.version, self.groups = policy, version, dict(groups)
        self.sim_wrapper, self.api_key = sim_wrapper, api_key
        self.delta_indices = delta_indices or {}
        self.keys = {"video": video, "state": state, "action": self.groups, "language": [LANGUAGE]}
        self.resets = 0
        self._stopped = threading.Event()
        self._context = zmq.Context()
        self._socket = self._context.socket(zmq.REP)
        self._socket.bind(f"tcp://127.0.0.1:{port or '*'}")
        self.port = int(self._socket.last_endpoint.rpartition(b":")[2])
        self.url = f"gr00t://127.0.0.1:{self.port}"
        self._thread = in_background(self._serve)

    def stop(self):
        self._stopped.set()
        self._thread.join()

    def _serve(self):
        replies = queue.Queue()
        while not self._stopped.is_set():
            if self._socket.poll(10):
                in_background(lambda frame: replies.put(self._answer(frame)), self._socket.recv())
                while not self._stopped.is_set():
                    try:
                        self._socket.send(replies.get(timeout=0.01))
                        break
                    except queue.Empty:
                        continue
        self._context.destroy(linger=0)

    def _answer(self, frame):
        modern = self.version == "1.7"
        request = msgpack.unpackb(frame, object_hook=msgpack_numpy.decode if modern else load_npy)
        try:
            if self.api_key and request.get("api_token") != self.api_key:
                raise PermissionError("Unauthorized: Invalid API token")
            reply = getattr(self, f"_{request['endpoint']}")(request.get("data"))
        except Exception as error:
            reply = {"error": str(error)}
        return msgpack.packb(reply, default=msgpack_numpy.encode if modern else save_npy)

    def _get_modality_config(self, data):
        marker = "__ModalityConfig__" if self.version == "1.7" else "__ModalityConfig_class__"
        reply = {}
        for modality, names in self.keys.items():
            prefix = f"{modality}." if self.version == "1.5" and modality != "language" else ""
            config = {
                "modality_keys": [prefix + name for name in names],
                "delta_indices": self.delta_indices.get(modality, [0]),
            }
            as_json = json.dumps(config) if self.version == "1.5" else config
            reply[modality] = {marker: True, "as_json": as_json}
        return reply

    def _reset(self, data):
        if self.version == "1.5" or set(data) != {"options"}:
            raise ValueError("Unknown endpoint: reset")
        self.resets += 1
        return {}

    def _get_action(self, data):
        old = self.version == "1.5"
        groups = self.policy(data if old else data["observation"])
        if not isinstance(groups, dict):
            parts = np.split(groups, np.cumsum(list(self.groups.values()))[:-1], axis=-1)
            prefix = "action." if old or self.sim_wrapper else ""
            groups = {
                prefix + name: part.squeeze() if old else part[None].astype(np.float32)
                for name, part in zip(self.groups, parts, strict=True)
            }
        return groups if old else [groups, {}]
