"""`freespeed console`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from freespeed.cli.connection import Connection, connecting
from freespeed.cli.options import setting
from freespeed.cli.signals import stop_on_signal, wait_for
from freespeed.service.access import Access, read_token
from freespeed_client import OperatorClient

_option = partial(setting, scope="console-")


@connecting
def console(
    connection: Connection,
    listen: Annotated[str, _option("listen", "HOST:PORT", "For browsers.")] = "127.0.0.1:8080",
    console_token_file: Annotated[
        Path | None,
        _option(
            "console-token-file",
            "FILE",
            "The token that the page asks for; or set FREESPEED_CONSOLE_TOKEN.",
        ),
    ] = None,
    tls_cert: Annotated[Path | None, _option("tls-cert", "FILE", "Serve HTTPS (PEM).")] = None,
    tls_key: Annotated[Path | None, _option("tls-key", "FILE", "That certificate's key.")] = None,
    plaintext: Annotated[
        bool, _option("plaintext", None, "Allow that token without TLS, on a private network.")
    ] = False,
) -> None:
    """Serve the operator's page: the rate, a pause button, outcomes and live charts.

    Beyond loopback it needs a token of its own, and TLS or --plaintext. The options from --address
    on say how the console reaches the sidecar.
    """
    stop = stop_on_signal()

    from freespeed.console.relay import CALL_SECONDS
    from freespeed.console.server import Console
    from freespeed.service import addresses
    from freespeed.service.logs import logging_to_stderr

    token = read_token(console_token_file, "FREESPEED_CONSOLE_TOKEN")
    access = Access({"operator": token} if token else {}, tls_cert, tls_key, None, plaintext)
    address, way_in = connection.address, connection.credentials()
    with (
        logging_to_stderr("info"),
        OperatorClient(address, user="console", timeout=CALL_SECONDS, **way_in) as operator,
        Console(operator, addresses.Address.parse(listen), access) as running,
    ):
        typer.echo(f"The console for the sidecar at {address} is at {running.url}")
        wait_for(stop)
