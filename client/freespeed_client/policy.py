"""The policy's side: chunks in."""

import logging
import queue
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import grpc
from numpy.typing import ArrayLike

from freespeed_client.arrays import read_observation, to_rows, write_actions
from freespeed_client.connection import ACCEPTED_HEADER, DEFAULT_ADDRESS, Client, Tls
from freespeed_client.errors import ClientError, UnavailableError, is_lasting
from freespeed_client.fields import read_fields
from freespeed_client.v1 import speed_control_pb2 as pb

_log = logging.getLogger("freespeed_client")
_RETRY_SECONDS = 0.2

Infer = Callable[[dict[str, Any]], ArrayLike]


@dataclass(frozen=True)
class Receipt:
    """What became of a chunk. The proto's `SubmitChunkResponse` explains each field."""

    inconsistency: float
    replaced: bool
    episode: int
    discarded: str
    covered: float
    source_position: float


class _Planning(NamedTuple):
    """What a loop that waits had last heard before it made its next observation."""

    since: float
    epoch: int | None


class PolicyClient(Client):
    """Sends chunks, either when it likes (`submit`) or when the sidecar asks (`serve`).

    `Client` has its arguments and errors.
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
        super().__init__(address, token=token, tls=tls, timeout=timeout, user=user)
        self._instance, self._reached = "", False
        self._begin_planning(None)

    def submit(
        self,
        actions: ArrayLike,
        *,
        wait: bool = False,
        timeout: float | None = None,
        episode: int | None = None,
        age: float = 0.0,
        origin: ArrayLike | None = None,
        continues: bool = False,
        skip: float = 0.0,
    ) -> Receipt:
        """Queue one chunk, and return what became of it.

        In a loop with `wait`, a chunk that is too old or was planned before a pause or a reset is
        dropped, and the receipt's `discarded` says so. Once the sidecar has been reached, such a
        loop also outlasts its restart, unless it has a `timeout` or `continues` a recording.

        Args:
            actions: The chunk, of shape (rows, columns), with a row for each source step.
            wait: Return only when the sidecar wants the next chunk.
            timeout: The deadline in seconds; by default the client's, or none with `wait`.
            episode: Have the chunk refused in any other episode.
            age: The seconds since its observation. With `wait`, they count by default from the last
                answer, or from when this client was made.
            origin: For offsets, the measured state that they count from, of shape (columns,); by
                default the latest.
            continues: Whether it goes on from the chunk before it, as in a recording.
            skip: The source steps at its start that the robot has covered already.

        Raises:
            RefusedError: The chunk is bad; or, without `wait`, it is too old or the robot is
                paused.
        """
        since, epoch = self._planning()
        if wait and not (age or continues):
            age = time.monotonic() - since
        request = pb.SubmitChunkRequest(
            wait=wait,
            continues=continues,
            episode=episode,
            epoch=epoch if wait else None,
            instance=self._instance if wait and epoch else "",
            age=age,
            skip=skip,
            origin=None if origin is None else to_rows(origin, "the origin").ravel().tolist(),
        )
        write_actions(to_rows(actions), request)
        if timeout is None and not wait:
            timeout = self.timeout
        patient = timeout is None and not continues
        if patient and not self._reached:
            self.status()  # A wrong address is an error, not a wait.
            self._reached = True
        while True:
            try:
                reply = self._call(self._stub.SubmitChunk, request, timeout=timeout)
                break
            except UnavailableError:
                if not patient or self._closed.wait(_RETRY_SECONDS):
                    raise
                # No sidecar has epoch 0. Some of the chunk may have run, so it must not run again.
                request.epoch = 0
        self._instance = reply.instance
        self._begin_planning(reply.epoch if wait else None)
        return read_fields(Receipt, reply)

    def serve(self, infer: Infer, *, on_episode: Callable[[], object] | None = None) -> None:
        """Answer each request with `infer(observation)`, until this client is closed.

        A refused chunk is logged as a warning. If the sidecar is lost after the start, this waits
        for it to come back.

        Args:
            infer: A function from the driver's observation, arrays and strings by name, to a chunk
                of shape (rows, columns). Row 0 is at the moment of the observation.
            on_episode: Called before the first request of each episode.

        Raises:
            BusyError: Another policy is connected.
        """
        started = False
        try:
            while not self._closed.is_set():
                inbox = self._answer(infer, on_episode)
                started |= inbox.accepted
                error = self._explain(inbox.error)
                if self._closed.is_set() or not started or is_lasting(error):
                    raise error
                level = logging.WARNING if inbox.accepted else logging.DEBUG
                _log.log(level, "waiting for the sidecar to come back: %s", error)
                self._closed.wait(_RETRY_SECONDS)
        except ClientError:
            if not self._closed.is_set():
                raise

    def _answer(self, infer: Infer, on_episode: Callable[[], object] | None) -> "_Inbox":
        """Serve one stream. Returns its inbox, which says how it ended."""
        replies: queue.SimpleQueue[pb.StreamChunksRequest | None] = queue.SimpleQueue()
        call = self._call(self._stub.StreamChunks, iter(replies.get, None), timeout=None)
        try:
            inbox, episode = _Inbox(call), None
            while request := inbox.latest():
                if on_episode and request.episode != episode:
                    on_episode()
                episode = request.episode
                reply = pb.StreamChunksRequest(request_id=request.id)
                write_actions(to_rows(infer(read_observation(request.observation))), reply)
                replies.put(reply)
            return inbox
        finally:
            replies.put(None)
            call.cancel()

    def _begin_planning(self, epoch: int | None) -> None:
        self._last_answer = _Planning(time.monotonic(), epoch)
        self._after_reset = threading.local()

    def _planning(self) -> _Planning:
        return getattr(self._after_reset, "planning", self._last_answer)

    def _was_reset(self, response: pb.ResetResponse) -> None:
        # A thread plans anew after its own reset. Any other interruption still drops a chunk.
        epoch = self._planning().epoch
        if epoch is None or epoch + 1 == response.epoch:
            epoch = response.epoch
        self._after_reset.planning = _Planning(time.monotonic(), epoch)


class _Inbox:
    """Reads a stream while the policy thinks, and keeps only the newest request."""

    def __init__(self, call: Any) -> None:
        self.accepted = ACCEPTED_HEADER in (call.initial_metadata() or ())
        self._changed = threading.Condition()
        self._request: pb.ChunkRequest | None = None
        self._ended = False
        self.error: grpc.RpcError | None = None
        threading.Thread(target=self._read, args=(call,), daemon=True).start()

    def latest(self) -> pb.ChunkRequest | None:
        """Wait for a request; None once the stream has ended."""
        with self._changed:
            self._changed.wait_for(lambda: self._request or self._ended)
            request, self._request = self._request, None
            return None if self._ended else request

    def _read(self, call: Any) -> None:
        problem = ""
        try:
            for message in call:
                if message.HasField("request"):
                    with self._changed:
                        self._request = message.request
                        self._changed.notify()
                elif message.refusal.message != problem:
                    problem = message.refusal.message
                    _log.warning("the sidecar refused a chunk: %s", problem)
        except grpc.RpcError as error:
            self.error = error
        with self._changed:
            self._ended = True
            self._changed.notify()
