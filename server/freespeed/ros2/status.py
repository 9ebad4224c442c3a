"""The status topic, and the log of the node's own holds."""

import json
import threading
from collections.abc import Callable
from typing import Any

from rclpy.node import Node
from std_msgs.msg import String

from freespeed_client import ClientError, OperatorClient

_INTERVAL_SECONDS = 0.1


class StatusTopic:
    """It has a thread of its own: neither a silent sidecar nor a blocked log may hold up a tick."""

    def __init__(self, node: Node, client: OperatorClient, node_hold: Callable[[], str]) -> None:
        self._log, self._client, self._node_hold = node.get_logger(), client, node_hold
        self._publisher = node.create_publisher(String, "~/status", 1)
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def close(self) -> None:
        """Also closes the client, to end a call that is waiting."""
        self._closed.set()
        self._client.close()
        self._thread.join(1)

    def _run(self) -> None:
        said = None
        while not self._closed.wait(_INTERVAL_SECONDS):
            status, why = self._ask(), self._node_hold()
            if self._closed.is_set():
                return
            self._publisher.publish(String(data=json.dumps({**status, "node_hold": why})))
            if why != said and why:
                self._log.warning(f"holding: {why}")
            elif why != said:
                self._log.info("passing on the sidecar's commands")
            said = why

    def _ask(self) -> dict[str, Any]:
        try:
            return self._client.status().as_dict()
        except ClientError as error:
            return {"state": "no_sidecar", "problem": str(error)}
