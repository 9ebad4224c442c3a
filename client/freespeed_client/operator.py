"""The operator's side: the rate and the status."""

from collections.abc import Iterator

import grpc

from freespeed_client.connection import Client, this_thread
from freespeed_client.errors import RefusedError, UnavailableError
from freespeed_client.status import Status
from freespeed_client.v1 import speed_control_pb2 as pb


class OperatorClient(Client):
    """Sets the rate and watches the result."""

    def set_rate(self, rate: float, *, unless_paused: bool = False) -> float:
        """Ask for 0.2 to 4 times the policy's pace, or 0 to pause. Returns the confirmed rate.

        The rate changes at once. A pause or a slow-down returns a tick or two later, when the
        driver has heard of it, unless this thread is the one that steps the driver.
        With `unless_paused`, a paused sidecar refuses the rate and stays paused.
        """
        driver_closed = getattr(this_thread, "driver_closed", None)
        drives = driver_closed is not None and not driver_closed.is_set()
        try:
            request = pb.SetRateRequest(
                rate=float(rate), answer_at_once=drives, unless_paused=unless_paused
            )
        except (TypeError, ValueError, OverflowError):
            raise RefusedError("bad_rate", f"the rate must be a number, not {rate!r}") from None
        return float(self._call(self._stub.SetRate, request).rate)

    def pause(self) -> None:
        """Stop on the path within 0.2 s. This is not an emergency stop."""
        self.set_rate(0)

    def resume(self) -> float:
        """Go on at the rate before the pause, from a fresh chunk. Returns that rate."""
        return float(self._call(self._stub.SetRate, pb.SetRateRequest(resume=True)).rate)

    def watch(self, interval: float = 0.1) -> Iterator[Status]:
        """The status every `interval` seconds, until this client is closed."""
        request = pb.WatchStatusRequest(interval=interval)
        call = self._call(self._stub.WatchStatus, request, timeout=None)
        try:
            for response in call:
                yield Status.from_message(response.status)
            raise UnavailableError(f"the sidecar at {self.address} has shut down")
        except grpc.RpcError as error:
            if not self._closed.is_set():
                raise self._explain(error) from None
        finally:
            call.cancel()
