"""The container's health check: `python -m freespeed.service.probe` exits with 0 or 1.

It reads the sidecar's own FREESPEED_LISTEN and FREESPEED_TLS_CERT, and needs no secret. It runs
beside the tick every few seconds, so it imports as little as it can.
"""

import os
import socket
import ssl
import sys

from freespeed.service.addresses import Address, AddressError

_TIMEOUT_SECONDS = 3.0
_OWN_HOST = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def probe(listen: Address, tls: bool) -> str | None:
    """What is wrong with the sidecar that listens there, if anything."""
    address = listen._replace(host=_OWN_HOST.get(listen.host, listen.host))
    return _shake_hands(address) if tls else _ask(address)


def _ask(address: Address) -> str | None:
    import grpc
    from grpc_health.v1 import health_pb2, health_pb2_grpc

    with grpc.insecure_channel(str(address), [("grpc.enable_http_proxy", 0)]) as channel:
        check = health_pb2_grpc.HealthStub(channel).Check
        try:
            reply = check(health_pb2.HealthCheckRequest(), timeout=_TIMEOUT_SECONDS)
        except grpc.RpcError as error:
            return f"no sidecar answers at {address}: {error.details()}"
    serving = reply.status == health_pb2.HealthCheckResponse.SERVING
    return None if serving else f"the sidecar at {address} is shutting down"


def _shake_hands(address: Address) -> str | None:
    """A call would need the authority, the certificate's name and perhaps a client's key.

    A TLS 1.3 handshake needs none of them, and a frozen or dead process cannot complete one.
    Nothing is sent after it, so the certificate need not be verified.
    """
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    context.set_alpn_protocols(["h2"])
    try:
        with socket.create_connection(address, _TIMEOUT_SECONDS) as connection:
            context.wrap_socket(connection).close()
    except OSError as error:
        return f"no sidecar answers TLS at {address}: {error}"
    return None


def main() -> None:
    """Probe the sidecar that this environment configures."""
    try:
        listen = Address.parse(os.environ.get("FREESPEED_LISTEN", ""))
    except AddressError as error:
        sys.exit(f"error: FREESPEED_LISTEN: {error}")
    if problem := probe(listen, bool(os.environ.get("FREESPEED_TLS_CERT"))):
        sys.exit(f"error: {problem}")


if __name__ == "__main__":
    main()
