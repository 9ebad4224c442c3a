"""A WebSocket that is read by the thread that wants the message.

`websockets` does the protocol. Its ready-made connections read on one thread while another writes.
Over TLS, about one in a hundred of them then hangs as it opens (websockets 17.4), and the hand-over
makes a request through the proxy cost the sidecar about a fifth more.
"""

import logging
import socket
import ssl
import time
from collections import deque
from contextlib import suppress

from websockets import CloseCode, ConnectionClosedError, State
from websockets.frames import DATA_OPCODES, Frame, Opcode
from websockets.http11 import Request, Response
from websockets.protocol import Protocol

UNHEARD = logging.Logger("websockets", logging.CRITICAL)
"""The library's own log has a traceback for each stray connection, and headers with tokens."""

_READ_BYTES = 1 << 19  # A usual request at once.
_WRITE_SECONDS = 15.0
_CLOSE_SECONDS = 1.0
_READ_AHEAD = 2


class WebSocket:
    """Either end, for one thread at a time. Pings are answered only during a call.

    A deadline is on `time.monotonic`, and raises TimeoutError. A connection that has ended, for
    whatever cause, raises ConnectionClosed.
    """

    def __init__(self, connection: socket.socket, protocol: Protocol) -> None:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        self._socket, self._protocol = connection, protocol
        self._messages: deque[bytes | str] = deque()
        self._opening: Request | Response | None = None
        self._buffer = memoryview(bytearray(_READ_BYTES))
        self._parts, self._is_text = bytearray(), False
        self.heard_at = time.monotonic()
        """When the peer last sent anything."""

    def handshake(self, deadline: float) -> Request | Response:
        """Send this side's part of it, if there is one yet, and return the peer's."""
        self.flush()
        while self._opening is None:
            if self._protocol.handshake_exc:
                raise self._protocol.handshake_exc
            self._read_by(deadline)
        return self._opening

    def send(self, message: bytes | str, deadline: float | None = None) -> None:
        self._check_open()
        if isinstance(message, str):
            self._protocol.send_text(message.encode())
        else:
            self._protocol.send_binary(message)
        self.flush(deadline)

    def receive(self, deadline: float) -> bytes | str:
        while not self._messages:
            self._check_open()
            self._read_by(deadline)
        return self._messages.popleft()

    def ping(self) -> None:
        self._check_open()
        self._protocol.send_ping(b"")
        self.flush()

    def attend(self) -> None:
        """Answer the pings that have come, and notice a close, without waiting."""
        if len(self._messages) < _READ_AHEAD:
            self._read(0.0)
        self._check_open()

    def flush(self, deadline: float | None = None) -> None:
        """Write what the protocol has to say. Without a `deadline`, a stuck peer counts as lost."""
        for data in self._protocol.data_to_send():
            try:
                self._socket.settimeout(_WRITE_SECONDS if deadline is None else _left(deadline))
                if data:
                    self._socket.sendall(data)
                else:
                    self._socket.shutdown(socket.SHUT_WR)
            except OSError as error:
                self._protocol.receive_eof()
                if deadline is not None and isinstance(error, TimeoutError):
                    raise
                return

    def close(self, code: CloseCode = CloseCode.NORMAL_CLOSURE, reason: str = "") -> None:
        """Give the peer a moment to read what was sent, which a reset would take from it."""
        deadline = time.monotonic() + _CLOSE_SECONDS
        with self._socket, suppress(TimeoutError):
            if self._protocol.state is State.OPEN:
                self._protocol.send_close(code, reason.encode()[:123].decode(errors="ignore"))
            self.flush(deadline)
            while self._protocol.close_expected():
                self._read_by(deadline)
                self._messages.clear()

    def _check_open(self) -> None:
        protocol = self._protocol
        if protocol.state is not State.OPEN:
            got, sent = protocol.close_rcvd, protocol.close_sent
            raise ConnectionClosedError(got, sent, protocol.close_rcvd_then_sent)

    def _read_by(self, deadline: float) -> None:
        self._read(_left(deadline))

    def _read(self, timeout: float) -> None:
        protocol = self._protocol
        if protocol.state is State.CLOSED:
            return
        try:
            self._socket.settimeout(timeout)
            size = self._socket.recv_into(self._buffer)
        except (TimeoutError, BlockingIOError, ssl.SSLWantReadError):
            return
        except OSError:
            size = 0
        if size:
            self.heard_at = time.monotonic()
            protocol.receive_data(self._buffer[:size])  # type: ignore[arg-type]  # It copies them.
        else:
            protocol.receive_eof()
        for event in protocol.events_received():
            if not isinstance(event, Frame):
                self._opening = event
            elif event.opcode in DATA_OPCODES:
                self._assemble(event)
        self.flush()

    def _assemble(self, frame: Frame) -> None:
        data = frame.data
        if frame.opcode is not Opcode.CONT:
            self._is_text = frame.opcode is Opcode.TEXT
        if self._parts or not frame.fin:
            self._parts += data
            data = self._parts
        if frame.fin:
            self._messages.append(str(data, errors="replace") if self._is_text else bytes(data))
            self._parts = bytearray()


def _left(deadline: float) -> float:
    if (seconds := deadline - time.monotonic()) <= 0:
        raise TimeoutError("timed out")
    return seconds
