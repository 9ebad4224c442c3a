"""Who may do what: tokens, roles and TLS."""

import hmac
import os
import ssl
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import grpc

from freespeed.errors import FreeSpeedError
from freespeed.service.addresses import Address
from freespeed_client.connection import USER_HEADER

ALL = "all"
ROLES = ("policy", "driver", "operator", "limit", "viewer")
MIN_TOKEN_LENGTH = 16


class AccessError(FreeSpeedError):
    """Settings under which the sidecar must not start."""


@dataclass(frozen=True)
class Access:
    """`tokens` maps a role, or "all", to its token. With none, every caller may do everything."""

    tokens: Mapping[str, str] = field(default_factory=dict, repr=False)
    cert: Path | None = None
    key: Path | None = None
    client_ca: Path | None = None
    plaintext: bool = False
    """Whether tokens may cross a private network without TLS."""

    def __post_init__(self) -> None:
        for role, token in self.tokens.items():
            if len(token) < MIN_TOKEN_LENGTH or not all("!" <= char <= "~" for char in token):
                raise AccessError(
                    f"the token for {role} must be one word of at least {MIN_TOKEN_LENGTH} ASCII "
                    "characters; `openssl rand -hex 32` makes one"
                )
        if (self.cert is None) != (self.key is None) or (self.client_ca and not self.cert):
            raise AccessError("TLS needs both --tls-cert and --tls-key")
        if self.cert and self.plaintext:
            raise AccessError("--plaintext and --tls-cert contradict each other: give one")
        self.ssl_context()

    def check_listener(self, address: Address) -> None:
        """Refuse to listen beyond loopback without protection."""
        if address.loopback:
            return
        if not self.tokens:
            raise AccessError(
                f"{address} is not loopback, so it needs a token: "
                "set FREESPEED_TOKEN or --token-file"
            )
        if not (self.cert or self.plaintext):
            raise AccessError(
                f"{address} is not loopback, so it needs TLS (--tls-cert, --tls-key), "
                "or --plaintext on a private container network"
            )

    def roles(self, token: str) -> set[str]:
        """What the bearer of `token` may be. Every token is compared, each in constant time."""
        if not self.tokens:
            return set(ROLES)
        given = token.encode(errors="replace")
        roles = {r for r, own in self.tokens.items() if hmac.compare_digest(own.encode(), given)}
        return set(ROLES) if ALL in roles else roles

    def read_only(self, context: grpc.ServicerContext) -> bool:
        """Whether a caller may not set the rate."""
        return "operator" not in self.roles(bearer(context.invocation_metadata()))

    def who(self, context: grpc.ServicerContext) -> dict[str, str]:
        """A caller, for the log. `user` is the caller's own claim; the rest is checked."""
        who = {"peer": context.peer()}
        if self.tokens:
            roles = self.roles(bearer(context.invocation_metadata()))
            who["role"] = ALL if len(roles) == len(ROLES) else "+".join(sorted(roles))
        if user := user_of(context):
            who["user"] = user
        if self.client_ca:
            names = context.peer_identities() or ()
            who["certificate"] = b",".join(names).decode(errors="replace")
        return who

    def ssl_context(self) -> ssl.SSLContext | None:
        """The TLS settings for a port that is not gRPC's; None without TLS."""
        if self.cert is None:
            return None
        try:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(self.cert, self.key, password="")
            if self.client_ca:
                context.load_verify_locations(self.client_ca)
                context.verify_mode = ssl.CERT_REQUIRED
        except OSError as error:
            files = ", ".join(str(file) for file in (self.cert, self.key, self.client_ca) if file)
            raise AccessError(f"cannot use the TLS files {files}: {error.strerror}") from None
        return context

    def grpc_credentials(self) -> grpc.ServerCredentials | None:
        """The same settings for gRPC."""
        if self.cert is None or self.key is None:
            return None
        return grpc.ssl_server_credentials(
            [(self.key.read_bytes(), self.cert.read_bytes())],
            self.client_ca.read_bytes() if self.client_ca else None,
            require_client_auth=self.client_ca is not None,
        )


def read_token(file: Path | None, variable: str = "FREESPEED_TOKEN") -> str | None:
    """The token in `file`, or else in the environment. Never an option: `ps` would show it."""
    if file is None:
        return os.environ.get(variable, "").strip() or None
    try:
        token = file.read_text(encoding="utf-8-sig").strip()
    except (OSError, UnicodeDecodeError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8 text"
        raise FreeSpeedError(f"cannot read the token file {file}: {cause}") from None
    if not token:
        raise FreeSpeedError(f"the token file {file} is empty")
    return token


def read_tokens(**files: Path | None) -> dict[str, str]:
    """The token of each role that has one: in its file, or else where the environment says."""
    tokens = {}
    for role in (ALL, *ROLES):
        variable = "FREESPEED_TOKEN" if role == ALL else f"FREESPEED_{role.upper()}_TOKEN"
        file = files.get(role) or os.environ.get(f"{variable}_FILE")
        if token := read_token(Path(file) if file else None, variable):
            tokens[role] = token
    return tokens


def user_of(context: grpc.ServicerContext) -> str:
    """The name that a caller gives itself, or ""."""
    user = dict(context.invocation_metadata()).get(USER_HEADER)
    return user[:100].decode(errors="replace") if isinstance(user, bytes) else ""


def bearer(headers: Iterable[tuple[str, str | bytes]]) -> str:
    """The token in a call's headers, or ""."""
    return str(dict(headers).get("authorization", "")).removeprefix("Bearer ")
