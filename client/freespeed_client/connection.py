"""The channel to a sidecar, and what every role may do with it."""

import os
import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import grpc

from freespeed_client.answers import ResetAnswer
from freespeed_client.errors import (
    AccessDeniedError,
    BusyError,
    ClientError,
    DeadlineError,
    RefusedError,
    UnavailableError,
)
from freespeed_client.status import Status
from freespeed_client.v1 import speed_control_pb2 as pb
from freespeed_client.v1.speed_control_pb2_grpc import SpeedControlStub

DEFAULT_ADDRESS = "127.0.0.1:50051"
MAX_MESSAGE_BYTES = 64 << 20
REASON_TRAILER = "freespeed-reason"
USER_HEADER = "freespeed-user-bin"
ACCEPTED_HEADER = ("freespeed-accepted", "1")

_OPTIONS = (
    ("grpc.max_send_message_length", MAX_MESSAGE_BYTES),
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES + 1024),
    ("grpc.enable_http_proxy", 0),
    ("grpc.enable_retries", 0),
    ("grpc.enable_channelz", 0),  # Nothing reads its counts, which cost time on every message.
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 250),
    # Notice a frozen sidecar or a cut link while a stream or a waiting call is open.
    ("grpc.keepalive_time_ms", 1000),
    ("grpc.keepalive_timeout_ms", 2000),
    ("grpc.http2.ping_timeout_ms", 2000),
    ("grpc.http2.max_pings_without_data", 0),
)

this_thread = threading.local()
"""Its `driver_closed` is the event of the driver that this thread last stepped."""

_Client = TypeVar("_Client", bound="Client")
_File = str | os.PathLike[str] | None


@dataclass(frozen=True)
class Tls:
    """PEM files: the authority to trust (default: the system's), and our pair for mutual TLS."""

    ca: _File = None
    cert: _File = None
    key: _File = None

    def credentials(self) -> grpc.ChannelCredentials:
        """Read the files."""
        if (self.cert is None) != (self.key is None):
            raise ClientError("mutual TLS needs both a certificate and its key")
        try:
            files = [Path(p).read_bytes() if p else None for p in (self.ca, self.key, self.cert)]
        except OSError as error:
            raise ClientError(f"cannot read {error.filename}: {error.strerror}") from None
        return grpc.ssl_channel_credentials(*files)


class Client:
    """A connection to a sidecar, until `close` or the end of a `with` block.

    Any call may raise an UnavailableError, a DeadlineError or an AccessDeniedError. A value that
    the sidecar does not take raises a RefusedError, and changes nothing.

    Args:
        address: The sidecar's HOST:PORT.
        token: That of the caller's role, if the sidecar has tokens.
        tls: The files for TLS; None for plaintext.
        timeout: Each call's deadline, in seconds.
        user: A name for the sidecar's log. A policy's also names it in the episode log.
    """

    def __init__(
        self,
        address: str = DEFAULT_ADDRESS,
        *,
        token: str | None = None,
        tls: Tls | None = None,
        timeout: float = 5.0,
        user: str | None = None,
    ) -> None:
        if token and not (token.isascii() and token.isprintable()):
            raise ClientError("a token must be printable ASCII, on one line")
        self.address, self.timeout = address, timeout
        headers: list[tuple[str, str | bytes]] = []
        if token:
            headers.append(("authorization", f"Bearer {token}"))
        if user:
            headers.append((USER_HEADER, user.encode(errors="replace")))
        self._headers = tuple(headers)
        self._closed = threading.Event()
        if tls:
            self._channel = grpc.secure_channel(address, tls.credentials(), _OPTIONS)
        else:
            self._channel = grpc.insecure_channel(address, _OPTIONS)
        self._stub = SpeedControlStub(self._channel)

    def status(self) -> Status:
        """The sidecar's status now."""
        return Status.from_message(self._call(self._stub.GetStatus, pb.GetStatusRequest()).status)

    def reset(self, outcome: str | None = None) -> ResetAnswer:
        """Start a new episode, dropping all that is queued or in flight. Returns its number.

        `outcome` is that of the episode that ends: "success", "failure" or "discard". Anything
        else raises RefusedError, and resets nothing.
        """
        request = pb.ResetRequest(outcome=None if outcome is None else str(outcome))
        response: pb.ResetResponse = self._call(self._stub.Reset, request)
        self._was_reset(response)
        return ResetAnswer.from_message(response)

    def close(self) -> None:
        """End the connection, and any call that another thread is in."""
        self._closed.set()
        self._channel.close()

    def __enter__(self: _Client) -> _Client:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _was_reset(self, response: pb.ResetResponse) -> None:
        """A role may take note of its own reset."""

    def _call(self, method: Callable[..., Any], request: object, **options: Any) -> Any:
        """Start any kind of call, with the default deadline unless `timeout` is given."""
        if self._closed.is_set():
            raise ClientError("this client is closed")
        try:
            return method(request, metadata=self._headers, **{"timeout": self.timeout, **options})
        except grpc.RpcError as error:
            raise self._explain(error) from None
        except ValueError:
            if self._closed.is_set():  # By another thread, since the check above.
                raise ClientError("this client is closed") from None
            raise

    def _explain(self, error: Any) -> ClientError:
        """Our error for gRPC's; or, with None, for a stream that the sidecar ended."""
        if error is None:
            return UnavailableError(f"the sidecar at {self.address} has shut down")
        code, details = error.code(), error.details() or ""
        reason = dict(error.trailing_metadata() or ()).get(REASON_TRAILER)
        if reason:
            return (BusyError if reason == "busy" else RefusedError)(reason, details)
        if code in (grpc.StatusCode.UNAUTHENTICATED, grpc.StatusCode.PERMISSION_DENIED):
            return AccessDeniedError(details)
        if code == grpc.StatusCode.DEADLINE_EXCEEDED:
            return DeadlineError(f"the sidecar at {self.address} did not answer in time")
        if code == grpc.StatusCode.RESOURCE_EXHAUSTED:
            if "larger than max" in details:
                return RefusedError(
                    "too_large", f"a message may hold {MAX_MESSAGE_BYTES >> 20} MiB"
                )
            return BusyError("busy", details)
        # Older gRPC reports a connection that broke in mid-call as UNKNOWN.
        broken = code == grpc.StatusCode.UNKNOWN and details.startswith("Stream removed")
        if broken or code in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED):
            cause = details.removesuffix(": OK").rpartition(": ")[2]  # TLS errors end in an OK.
            return UnavailableError(
                f"no sidecar answers at {self.address} ({cause}): is `freespeed serve` running "
                "there, and do both sides agree on TLS?"
            )
        return ClientError(f"the call to {self.address} failed with {code.name}: {details}")
