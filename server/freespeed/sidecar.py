"""Puts a sidecar together, starts it and stops it."""

import threading
import time
from contextlib import ExitStack

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from freespeed.engine.driver import Driver
from freespeed.engine.engine import Engine
from freespeed.engine.limits import Limits
from freespeed.errors import require
from freespeed.service.addresses import Address
from freespeed.service.config import Config
from freespeed.service.gate import Gate
from freespeed.service.hub import Hub
from freespeed.service.learnt_file import LearntFile
from freespeed.service.logs import log
from freespeed.service.scrapes import serve_metrics
from freespeed.service.servicer import Servicer
from freespeed.service.state_file import StateFile, path_for
from freespeed.service.stored_log import StoredLog
from freespeed.service.stored_state import NOTHING
from freespeed.service.tick_schedule import TickSchedule
from freespeed_client.connection import MAX_MESSAGE_BYTES
from freespeed_client.v1 import speed_control_pb2 as pb
from freespeed_client.v1.speed_control_pb2_grpc import add_SpeedControlServicer_to_server

SERVICE = pb.DESCRIPTOR.services_by_name["SpeedControl"].full_name

_WATCH_SECONDS = 0.1
_STOP_SECONDS = 0.45
_OPTIONS = (
    # Else a second sidecar on the same port would share the calls with the first.
    ("grpc.so_reuseport", 0),
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    ("grpc.enable_channelz", 0),  # Nothing reads its counts, which cost time on every message.
    # A frozen or cut-off peer gives up its stream, so that its successor is not refused.
    ("grpc.keepalive_time_ms", 1000),
    ("grpc.keepalive_timeout_ms", 2000),
    ("grpc.http2.ping_timeout_ms", 2000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.http2.min_ping_interval_without_data_ms", 500),
    ("grpc.http2.max_ping_strikes", 0),
)


def open_hub(config: Config, parts: ExitStack) -> Hub:
    """A hub with no port: an engine, recorded until `parts` closes, and its episode log."""
    schedule, given = TickSchedule(), (config.profile, config.rule, config.rate, config.settings)
    if config.record is None:
        engine = Engine(*given)
    else:
        recorder = require("freespeed.recording.recorder", "record")
        files = (config.record, config.record_max_mb, config.record_keep)
        engine = parts.enter_context(recorder.recorded_engine(*given, schedule, *files))
    return Hub(engine, schedule, config.episodes or StoredLog(config.profile, config.rule))


class Sidecar:
    """A running sidecar, from construction until `stop` or the end of a `with` block."""

    def __init__(self, config: Config) -> None:
        self._config = config
        Driver(config.driver_hz)
        Limits().requiring(config.required_limits)
        for address in (config.listen, config.proxy):
            if address:
                config.access.check_listener(address)
        with ExitStack() as parts:
            self.hub = hub = open_hub(config, parts)
            runner = self.metrics_address = self.proxy_address = None
            if config.policy is not None:
                from freespeed.service.policy_runner import PolicyRunner

                runner = PolicyRunner(hub, config)
                parts.callback(runner.stop)
            if config.metrics:
                metrics = serve_metrics(config.metrics, hub.metrics.registry)
                self.metrics_address = str(parts.enter_context(metrics))
            if config.proxy:
                proxy = require("freespeed.proxy.server", config.proxy_protocol)
                self.proxy_address = str(parts.enter_context(proxy.serve(hub, config, runner)))
            # Last, so that a sidecar that is healthy has all its ports open.
            self.address = self._serve_grpc(parts)
            parts.callback(hub.shut_down, _STOP_SECONDS)
            parts.callback(self._health.enter_graceful_shutdown)
            threading.Thread(target=self._watch, name="watch", daemon=True).start()
            if runner:
                runner.start()
            self._parts = parts.pop_all()
        log.info(
            "serving",
            address=self.address,
            metrics=self.metrics_address,
            proxy=self.proxy_address,
            profile=config.profile.name,
            rule=config.rule,
            rate=hub.engine.rates.asked,
            allowed_rate=hub.engine.rate,
            state_dir=config.state_dir and str(config.state_dir),
        )

    def stop(self) -> None:
        """Ramp to a stop, send a last hold and close every port: in a second, plus any braking."""
        self._parts.close()

    def __enter__(self) -> "Sidecar":
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def _serve_grpc(self, parts: ExitStack) -> str:
        config, access = self._config, self._config.access
        gate = Gate(access, self.hub, config.operator_only)
        # Threads, not grpc.aio: they pace more tightly (docs/performance.md).
        server = grpc.server(gate.refusals, interceptors=[gate], options=_OPTIONS)
        self._health = health.HealthServicer()
        self._health.set(SERVICE, health_pb2.HealthCheckResponse.SERVING)
        health_pb2_grpc.add_HealthServicer_to_server(self._health, server)
        names = (SERVICE, health.SERVICE_NAME, reflection.SERVICE_NAME)
        reflection.enable_server_reflection(names, server)
        config.listen.listen("gRPC").close()  # gRPC's own error does not name the cause.
        if credentials := access.grpc_credentials():
            port = server.add_secure_port(str(config.listen), credentials)
        else:
            port = server.add_insecure_port(str(config.listen))
        # The port is ours now, and so is the state file of that name. No call has been taken yet.
        address = config.listen._replace(port=port)
        state = self._recall(address, parts)
        add_SpeedControlServicer_to_server(Servicer(self.hub, config, state), server)
        server.start()
        parts.callback(lambda: server.stop(0.1).wait(0.2))
        return str(address)

    def _recall(self, address: Address, parts: ExitStack) -> StateFile:
        """Take up what the last sidecar at `address` stored, and the limits that are required."""
        config = self._config
        state = StateFile(config.state_dir and path_for(config.state_dir, address))
        parts.callback(state.close)
        if state.stored != NOTHING or config.required_limits:
            with self.hub.lock:
                self.hub.handle(state.stored.recall(config.required_limits))
        if state.path and config.profile.learns:
            parts.callback(LearntFile(state.path, self.hub).close)
        if state.path and not config.episodes:
            self.hub.episodes.store_in(state.path.with_suffix(".episodes.jsonl"), claim=False)
            parts.callback(self.hub.episodes.close)
        return state

    def _watch(self) -> None:
        while not self.hub.closed.is_set():
            self.hub.watch()
            time.sleep(_WATCH_SECONDS)
