"""The gRPC service that a driver takes for a sidecar."""

import contextlib
import math
import secrets
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc

from freespeed.driver_check.stream import BrokenError, Stream
from freespeed.engine.engine import Engine
from freespeed.motion.checks import check_state
from freespeed.motion.profile import Profile
from freespeed.motion.refusal import Reason, RefusalError
from freespeed.motion.space import Row
from freespeed.service import quotas, wire
from freespeed.service.addresses import Address, AddressError
from freespeed.service.driver_stream import Responses, Updates
from freespeed.service.servicer import Context, await_hello, refuse
from freespeed.sidecar import SERVICE
from freespeed_client import RefusedError
from freespeed_client.arrays import check_observation
from freespeed_client.connection import MAX_MESSAGE_BYTES
from freespeed_client.v1 import speed_control_pb2 as pb
from freespeed_client.v1 import speed_control_pb2_grpc as pb_grpc

# Not 0, so that a driver that counts commands by itself stands out.
_FIRST_SEQUENCE = 1000
_OPTIONS = (
    ("grpc.so_reuseport", 0),
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    ("grpc.http2.max_ping_strikes", 0),
)


class GoneError(BrokenError):
    """There is no driver to try any more rules on."""


class StandIn(pb_grpc.SpeedControlServicer):
    """Serves the first driver that says hello, and no other. It sends no command by itself."""

    def __init__(self, profile: Profile, hz: float | None, timeout: float) -> None:
        """`hz` is for a driver that names none; `timeout` is how long a driver may take."""
        self._engine, self._timeout = Engine(profile), timeout
        self._hz = wire.driver(pb.Hello(clock=pb.CLOCK_DRIVER, hz=hz), profile.hz).hz
        self.space = self._engine.space
        self.instance, self.episode = secrets.token_hex(8), 1
        self.rate = self.resume_rate = 1.0
        self.reachable = self.resettable = True
        self.braking: list[pb.BrakingLimit] = []
        """For the next session. With none, a driver stops at once, which keeps the checks short."""
        self.states: list[Row] = []
        """Each measured state so far."""
        self.flaw = ""
        """Why a sidecar would have refused a state or an observation."""
        self._stream: Stream | None = None
        self._restarted = False
        self._refused = ""
        self._changed = threading.Condition()

    @contextlib.contextmanager
    def serving(self, address: Address) -> Iterator[Address]:
        """Listen, and give the address with its port."""
        if not address.loopback:
            raise AddressError(f"{address} is not loopback, and the check has no tokens or TLS")
        address.listen("the check").close()  # gRPC's own error does not name the cause.
        server = grpc.server(ThreadPoolExecutor(16), options=_OPTIONS)
        pb_grpc.add_SpeedControlServicer_to_server(self, server)
        healthy = health.HealthServicer()
        healthy.set(SERVICE, health_pb2.HealthCheckResponse.SERVING)
        health_pb2_grpc.add_HealthServicer_to_server(healthy, server)
        port = server.add_insecure_port(str(address))
        server.start()
        try:
            yield address._replace(port=port)
        finally:
            if self._stream:
                self._stream.end()
            server.stop(0.2).wait()

    def await_driver(self) -> None:
        """Wait for the first hello, good or bad, however long it takes."""
        with self._changed:
            # A signal that the system hands to another thread does not end an endless wait.
            while not self._changed.wait_for(lambda: self._stream or self._refused, 0.2):
                pass

    def stream(self) -> Stream:
        """The driver's open stream, once it has one."""
        with self._changed:
            if (old := self._stream) is None:
                raise GoneError(self._refused)
            if not self._changed.wait_for(
                lambda: self._stream and not self._stream.ended, self._timeout
            ):
                raise GoneError(
                    f"its stream ended {old.describe()}, and it opened no other within "
                    f"{self._timeout:g} s{self._refused and f' ({self._refused})'}"
                )
            assert self._stream
            return self._stream

    def restart(self) -> None:
        """End the stream, and be another sidecar from then on."""
        with self._changed:
            self.instance, self.episode, self._restarted = secrets.token_hex(8), 1, True
            if self._stream:
                self._stream.end()

    def StreamCommands(self, updates: Updates, context: Context) -> Responses:
        try:
            stream, session = self._admit(await_hello(updates, context))
        except RefusalError as refusal:
            with self._changed:
                self._refused = refusal.message
                self._changed.notify_all()
            refuse(context, refusal)
        if session:
            threading.Thread(target=self._listen, args=(updates, stream), daemon=True).start()
            yield pb.StreamCommandsResponse(session=session)
            for command in iter(stream.outbox.get, None):
                yield pb.StreamCommandsResponse(command=command)
        if stream.cut or not session:
            context.abort(grpc.StatusCode.UNAVAILABLE, "check-driver has cut the link")

    def GetStatus(self, request: pb.GetStatusRequest, context: Context) -> pb.GetStatusResponse:
        status = wire.status(self._engine.status(0.0), wire.fixed_status(self._engine, "guarded"))
        status.episode = self.episode
        return pb.GetStatusResponse(status=status)

    def Reset(self, request: pb.ResetRequest, context: Context) -> pb.ResetResponse:
        if not self.resettable:
            why = "check-driver takes no reset once it has begun to move the robot"
            refuse(context, RefusalError(Reason.BUSY, why))
        self.episode += 1
        return pb.ResetResponse(episode=self.episode)

    def _admit(self, hello: pb.Hello | None) -> tuple[Stream, pb.Session | None]:
        """A new stream, with its session unless the link is down."""
        if hello is None:
            why = f"a stream had no hello within {quotas.HELLO_SECONDS:g} s"
            raise RefusalError(Reason.BAD_REQUEST, why)
        terms = wire.driver(hello, self._hz)
        with self._changed:
            sequence = _FIRST_SEQUENCE
            if old := self._stream:
                if hello.driver_id != old.hello.driver_id:
                    raise RefusalError(Reason.BUSY, "a hello with another driver_id was refused")
                if not (hello.driver_id or old.ended):
                    raise RefusalError(Reason.BUSY, "another driver is connected")
                old.end()
                sequence = 0 if self._restarted else old.sequence
            stream = Stream(hello, terms, sequence, self._timeout)
            if not self.reachable:
                return stream, None
            session = wire.session(self._engine, terms, self.instance)
            session.sequence = sequence
            del session.braking[:]
            session.braking.extend(self.braking)
            session.rate, session.resume_rate = self.rate, self.resume_rate
            self._stream, self._restarted, self._refused = stream, False, ""
            self._changed.notify_all()
            return stream, session

    def _listen(self, updates: Updates, stream: Stream) -> None:
        with contextlib.suppress(grpc.RpcError):
            for update in updates:
                try:
                    self._take(update)
                except (RefusalError, RefusedError) as refusal:
                    self.flaw = refusal.message
                stream.hear(update.ack)
        stream.end()

    def _take(self, update: pb.StreamCommandsRequest) -> None:
        if state := wire.row(update.state):
            if self.space.targets:
                check_state(self.space, state)
            if len(state) == self.space.width:
                self.states.append([value if math.isfinite(value) else math.nan for value in state])
        check_observation(update.observation)
