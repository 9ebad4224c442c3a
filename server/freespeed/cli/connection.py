"""How a command reaches a sidecar: the options that every client shares."""

import functools
import inspect
import logging
import os
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from freespeed.cli.options import setting
from freespeed.service.access import read_token
from freespeed_client import DEFAULT_ADDRESS, OperatorClient, Tls


class Connection(NamedTuple):
    """Each field is an option."""

    address: Annotated[str, setting("address", "HOST:PORT", "The sidecar.")] = DEFAULT_ADDRESS
    token_file: Annotated[
        Path | None, setting("token-file", "FILE", "A file with the token; or set FREESPEED_TOKEN.")
    ] = None
    ca: Annotated[
        Path | None, setting("ca", "FILE", "Use TLS, and trust this authority (PEM).")
    ] = None
    cert: Annotated[
        Path | None, setting("cert", "FILE", "Our own certificate, for mutual TLS (PEM).")
    ] = None
    key: Annotated[Path | None, setting("key", "FILE", "The key of that certificate (PEM).")] = None

    def credentials(self) -> dict[str, Any]:
        """The keyword arguments with which any client gets in."""
        files = self.ca, self.cert, self.key
        return {"token": read_token(self.token_file), "tls": Tls(*files) if any(files) else None}

    def operator(self) -> OperatorClient:
        """An operator's client in the user's name. The command prints its warnings itself."""
        logging.getLogger("freespeed_client").setLevel(logging.ERROR)
        return OperatorClient(self.address, user=os.environ.get("USER"), **self.credentials())


def connecting(command: Callable[..., None]) -> Callable[..., None]:
    """Spell out a command's first parameter, a `Connection`, as options after its own.

    An option that the command declares itself stays its own.
    """
    _, *own = inspect.signature(command).parameters.values()
    shared = dict(inspect.signature(Connection).parameters)
    for parameter in own:
        shared.pop(parameter.name, None)

    @functools.wraps(command)
    def run(**given: Any) -> None:
        connection = Connection(**{name: given.pop(name) for name in shared})
        command(connection, **given)

    parameters = [*own, *shared.values()]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run
