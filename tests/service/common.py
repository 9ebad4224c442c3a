"""Chunks, and clients that speak the bare protocol."""

import queue
import socket
from contextlib import contextmanager

import grpc
import numpy as np

from freespeed.motion.profile_files import load_profile, validate_profile
from freespeed_client import DriverClient, PolicyClient
from freespeed_client.v1 import speed_control_pb2 as pb
from freespeed_client.v1.speed_control_pb2_grpc import SpeedControlStub


def straight(rows=10, step=0.1, gripper=-1.0):
    """Increments along x, for `libero`."""
    return np.tile([step, 0, 0, 0, 0, 0, gripper], (rows, 1))


def onward(start, rows=25, step=0.01):
    """Targets that turn the first joint on from `start`, for `ur5`."""
    chunk = np.zeros((rows, 7))
    chunk[:, 0] = start + step * np.arange(1, rows + 1)
    return chunk


def lockstep(address, **options):
    return DriverClient(address, clock="driver", lockstep=True, timeout=30, **options)


def lagging(lag, horizon=None):
    """`ur5`, said to have that lag."""
    fields = load_profile("ur5", horizon=horizon).fields()
    fields["groups"][0]["lag"] = lag
    return validate_profile(fields, "lagging")


def follow_at_once(address):
    """Be a `ur5` that has no lag, and its policy, for three seconds of swinging."""
    state, chunk = np.zeros(7), np.zeros((60, 7))
    chunk[:, 0] = 0.1 * (1 - np.cos(np.arange(60) / 3))
    with lockstep(address, state=lambda: state) as driver, PolicyClient(address) as policy:
        for rows in np.split(chunk, 3):
            policy.submit(rows)
            for _ in rows:
                state = driver.step().action


def channel_to(stack, address):
    # A connection of its own: a shared one would inherit the back-off from a sidecar that died.
    options = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1)]
    channel = stack.enter_context(grpc.insecure_channel(address, options))
    grpc.channel_ready_future(channel).result(30)
    return channel


def stub_for(stack, address):
    return SpeedControlStub(channel_to(stack, address))


class Stream:
    """A two-way call."""

    def __init__(self, stack, method):
        self._outbox = queue.SimpleQueue()
        self.call = method(iter(self._outbox.get, None), timeout=60)
        self.send = self._outbox.put
        stack.callback(self.send, None)
        stack.callback(self.call.cancel)

    def read(self):
        return next(self.call)


class BareDriver(Stream):
    """A driver without the client's safeguards."""

    def __init__(self, stack, address, clock=pb.CLOCK_DRIVER, **hello):
        super().__init__(stack, stub_for(stack, address).StreamCommands)
        self.tell(hello=pb.Hello(clock=clock, **hello))
        self.session = self.read().session

    def tell(self, **update):
        self.send(pb.StreamCommandsRequest(**update))

    def step(self, **update):
        self.tell(**update)
        return self.read().command


class BarePolicy(Stream):
    def __init__(self, stack, address):
        super().__init__(stack, stub_for(stack, address).StreamChunks)
        self.call.initial_metadata()

    def reply(self, request, rows):
        self.send(
            pb.StreamChunksRequest(
                request_id=request.id, actions=rows.ravel().tolist(), width=rows.shape[1]
            )
        )


@contextmanager
def reserved_port(listening=False):
    """A loopback address that is ours, with no sidecar behind it."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        if listening:
            held.listen()
        yield f"127.0.0.1:{held.getsockname()[1]}"
