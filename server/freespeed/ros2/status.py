"""The status topic, and the log of why nothing moves."""

import json
import threading
import time
from collections.abc import Callable
from typing import Any

from rclpy.node import Node
from std_msgs.msg import String

from freespeed import words
from freespeed_client import ClientError, OperatorClient, Status

_INTERVAL_SECONDS = 0.1
_LASTING_SECONDS = 1.0
"""A shorter wait, as for a late reply, is no news."""


class StatusTopic:
    """It has a thread of its own: neither a silent sidecar nor a blocked log may hold up a tick.

    `node_hold` gives why the node holds, and `remarks` what else it knows of a robot that stands.
    """

    def __init__(
        self,
        node: Node,
        client: OperatorClient,
        node_hold: Callable[[], str],
        remarks: Callable[[], list[str]],
    ) -> None:
        self._log, self._client = node.get_logger(), client
        self._node_hold, self._remarks = node_hold, remarks
        self._publisher = node.create_publisher(String, "~/status", 1)
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def close(self) -> None:
        """Also closes the client, to end a call that is waiting."""
        self._closed.set()
        self._client.close()
        self._thread.join(1)

    def lasting_cause(self) -> str:
        """Empty as soon as the robot moves; or else, after a second, why it does not."""
        deadline = time.monotonic() + _LASTING_SECONDS
        while (cause := self._look()["cause"]) and time.monotonic() < deadline:
            time.sleep(_INTERVAL_SECONDS / 2)
        return str(cause)

    def _run(self) -> None:
        said, moved_at = "", time.monotonic()
        while not self._closed.wait(_INTERVAL_SECONDS):
            status, now = self._look(), time.monotonic()
            if self._closed.is_set():
                return
            self._publisher.publish(String(data=json.dumps(status)))
            if not (cause := status["cause"]):
                if said:
                    self._log.info("moving")
                said, moved_at = "", now
            elif cause != said and (status["node_hold"] or now - moved_at > _LASTING_SECONDS):
                self._log.warning(f"holding: {(said := cause)}")

    def _look(self) -> dict[str, Any]:
        hold = self._node_hold()
        try:
            status = self._client.status()
            fields, causes = status.as_dict(), _causes(status, bool(hold))
        except ClientError as error:
            fields, causes = {"state": "no_sidecar", "problem": str(error)}, [str(error)]
        cause = "; ".join(filter(None, [hold, *causes, *self._remarks()]))
        return {**fields, "node_hold": hold, "cause": cause}


def _causes(status: Status, held: bool) -> list[str]:
    """Why the sidecar keeps the robot still, or would if the node had not `held` it."""
    causes = [words.allowance(limit.name, 0) for limit in status.limits if not limit.rate]
    if not status.commanded_rate:
        return [words.HOLDS["paused"], *causes]
    if causes or held or status.state == "moving":
        return causes
    why = words.HOLDS.get(status.hold_reason or status.state, status.hold_reason)
    return [why, "" if status.policy_connected else "no policy is connected", status.problem]
