"""OpenVLA-OFT: `POST /act`, with arrays in JSON as json-numpy writes them."""

import base64
import json
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

import httpx
import numpy as np
from numpy.typing import NDArray

from freespeed.adapters.base import ActionLayout, Observation, failing_as, reported
from freespeed.adapters.endpoint import CONNECT_TIMEOUT, Breaker, Endpoint
from freespeed.adapters.observation import PROMPT, take_instruction
from freespeed.adapters.wire import (
    Record,
    check_size,
    decoding,
    malformed,
    numeric_dtype,
    read_array,
    revive,
)

MAX_REPLY_BYTES = 2**20  # JSON is parsed before its values can be counted.
_KEEP_ALIVE = 2.0  # Less than the server's 5 s, so that it never hangs up on a request.


class Client:
    def __init__(self, endpoint: Endpoint, layout: ActionLayout) -> None:
        self._tls = endpoint.tls_context()
        scheme = "https" if self._tls else "http"
        self._url = f"{scheme}://{endpoint.address}/{endpoint.path or 'act'}"
        self._headers = {"Content-Type": "application/json", "Accept-Encoding": "identity"}
        if endpoint.api_key:
            self._headers["Authorization"] = f"Bearer {endpoint.api_key}"
        self._opened = ExitStack()

    def connect(self) -> Mapping[str, object]:
        """There is no handshake or metadata. Any answer to a GET shows that the server is up."""
        self._http = httpx.Client(
            headers=self._headers,
            verify=self._tls or True,
            trust_env=False,
            limits=httpx.Limits(keepalive_expiry=_KEEP_ALIVE),
        )
        self._breaker = Breaker()
        self._opened.callback(self._http.close)
        self._opened.callback(self._breaker.trip)
        self._request("GET", None, CONNECT_TIMEOUT)
        return {}

    def infer(self, observation: Observation) -> NDArray[Any]:
        # The server reads wrist cameras in the order of their keys, which must never vary.
        message = {key: observation[key] for key in sorted(observation) if key != PROMPT}
        message["instruction"] = take_instruction(observation, "instruction")
        status, body = self._request("POST", json.dumps(message, default=_record), None)
        if status != httpx.codes.OK:
            raise reported(f"HTTP {status}")
        return decode(body)

    def reset(self) -> None:
        """The protocol has no episodes."""

    def close(self) -> None:
        self._opened.close()

    def _request(
        self, method: str, content: str | None, timeout: float | None
    ) -> tuple[int, bytes]:
        def trace(event: str, info: Mapping[str, Any]) -> None:
            if event == "connection.connect_tcp.complete":
                self._breaker.watch(info["return_value"].get_extra_info("socket"))

        body = bytearray()
        with (
            failing_as("unreachable", "the connection failed", httpx.TransportError),
            self._http.stream(
                method,
                self._url,
                content=content,
                timeout=httpx.Timeout(timeout, connect=CONNECT_TIMEOUT),
                extensions={"trace": trace},
            ) as response,
        ):
            for piece in response.iter_raw():
                body += piece
                check_size(len(body), MAX_REPLY_BYTES)
        return response.status_code, bytes(body)


def decode(body: bytes) -> NDArray[Any]:
    """The chunk in a reply: a list of rows from OFT, or one bare row from OpenVLA."""
    with decoding():
        reply = revive(json.loads(body), _revive)
        if isinstance(reply, str):  # A failure comes with status 200.
            raise reported(f"'{reply}'; see its log")
        rows = reply if isinstance(reply, list) else [reply]
        if not rows or not all(isinstance(row, np.ndarray) for row in rows):
            raise malformed("the reply is not a list of json-numpy arrays")
        if len(rows) > 1 and any(row.shape != rows[0].shape or row.ndim != 1 for row in rows):
            raise malformed("the reply's rows are not vectors of one width")
        return np.vstack(rows)


def _record(value: object) -> Record:
    array = np.asarray(value)
    return {
        "dtype": numeric_dtype(array.dtype.str).str,
        "shape": array.shape,
        "__numpy__": base64.b64encode(array.tobytes()).decode(),
    }


def _revive(record: Record) -> Any:
    if "__numpy__" not in record:
        return record
    data = base64.b64decode(record["__numpy__"], validate=True)
    return read_array(data, record["dtype"], record["shape"])
