"""`freespeed serve`."""

import os
import sys
from enum import Enum
from pathlib import Path
from typing import Annotated, Any

from freespeed.cli.loading import for_good, without
from freespeed.cli.options import HORIZON_HELP, PROFILE_HELP, RULE_HELP, parse_rate, setting
from freespeed.cli.signals import stop_on_signal, wait_for
from freespeed.errors import FreeSpeedError
from freespeed_client import DEFAULT_ADDRESS

# By default a busy thread keeps the interpreter for 5 ms, which is a whole tick at 200 Hz.
_SWITCH_SECONDS = 0.0002


class _Level(str, Enum):
    DEBUG = "debug"
    INFO = "info"
    WARNING = "warning"
    ERROR = "error"


class _Protocol(str, Enum):
    OPENPI = "openpi"
    VLA_EVAL = "vla-eval"


def _token_file(role: str, may: str) -> Any:
    text = f"A token that may {may}; or set FREESPEED_{role.upper()}_TOKEN."
    return setting(f"{role}-token-file", "FILE", text)


def serve(
    profile: Annotated[str, setting("profile", "NAME|FILE", PROFILE_HELP)],
    rule: Annotated[str, setting("rule", "RULE", RULE_HELP)] = "guarded",
    rate: Annotated[
        str | None, setting("rate", "RATE", "The rate at the start; 0 is paused. [default: 1]")
    ] = None,
    max_rate: Annotated[str, setting("max-rate", "RATE", "Refuse any rate above this.")] = "4",
    require_limit: Annotated[
        list[str] | None,
        setting("require-limit", "NAME", "Allow no motion unless this limit is set. May repeat."),
    ] = None,
    state_dir: Annotated[
        str | None,
        setting(
            "state-dir",
            "DIR",
            "Where a pause, the rate, the limits, what is learnt and the episode log outlast "
            "a restart; or 'off'. [default: $XDG_STATE_HOME/freespeed]",
        ),
    ] = None,
    hz: Annotated[
        float | None, setting("hz", "N", "The driver's ticks a second. [default: the policy's]")
    ] = None,
    horizon: Annotated[int | None, setting("horizon", "ROWS", HORIZON_HELP)] = None,
    max_age: Annotated[
        float, setting("max-age", "TIME", "Refuse a chunk whose observation is older, as in 500ms.")
    ] = 5.0,
    listen: Annotated[str, setting("listen", "HOST:PORT", "For gRPC.")] = DEFAULT_ADDRESS,
    metrics: Annotated[
        str, setting("metrics", "HOST:PORT", "For Prometheus, open to all; or 'off'.")
    ] = "127.0.0.1:9464",
    policy: Annotated[
        str | None,
        setting(
            "policy",
            "URL",
            "Be the client of this policy server: openpi://, gr00t://, lerobot://, vla-eval://, "
            "http:// or python://. Its API key comes from FREESPEED_POLICY_API_KEY.",
        ),
    ] = None,
    policy_timeout: Annotated[
        float, setting("policy-timeout", "TIME", "When that server counts as hung.")
    ] = 5.0,
    proxy: Annotated[
        str | None, setting("proxy", "HOST:PORT", "Pose as a policy server for a stock client.")
    ] = None,
    proxy_protocol: Annotated[
        _Protocol, setting("proxy-protocol", None, "What that client speaks.")
    ] = _Protocol.OPENPI,
    proxy_steps: Annotated[
        int | None,
        setting("proxy-steps", "N", "The rows of a reply that openpi's executes; the horizon."),
    ] = None,
    proxy_rows: Annotated[
        int | None, setting("proxy-rows", "N", "Pad each reply with holds to this many rows.")
    ] = None,
    proxy_state: Annotated[
        str, setting("proxy-state", "KEY,...", "The observation keys with the measured state.")
    ] = "",
    record: Annotated[
        Path | None, setting("record", "FILE.mcap", "Keep a flight recording.")
    ] = None,
    record_max_mb: Annotated[
        float, setting("record-max-mb", "MB", "Start another file at this size.")
    ] = 256.0,
    record_keep: Annotated[int, setting("record-keep", "N", "How many such files to keep.")] = 8,
    token_file: Annotated[
        Path | None, setting("token-file", "FILE", "A token for all roles; or set FREESPEED_TOKEN.")
    ] = None,
    policy_token_file: Annotated[Path | None, _token_file("policy", "send chunks")] = None,
    driver_token_file: Annotated[Path | None, _token_file("driver", "take commands")] = None,
    operator_token_file: Annotated[Path | None, _token_file("operator", "set the rate")] = None,
    limit_token_file: Annotated[Path | None, _token_file("limit", "only set limits")] = None,
    viewer_token_file: Annotated[Path | None, _token_file("viewer", "only look")] = None,
    tls_cert: Annotated[Path | None, setting("tls-cert", "FILE", "Serve TLS (PEM).")] = None,
    tls_key: Annotated[Path | None, setting("tls-key", "FILE", "That certificate's key.")] = None,
    tls_client_ca: Annotated[
        Path | None, setting("tls-client-ca", "FILE", "Require certificates from this authority.")
    ] = None,
    plaintext: Annotated[
        bool, setting("plaintext", None, "Allow tokens without TLS, on a private network.")
    ] = False,
    log_level: Annotated[_Level, setting("log-level", None, "What to log.")] = _Level.INFO,
) -> None:
    """Run the sidecar between a policy and a robot driver, until SIGTERM or Ctrl-C.

    Beyond loopback it needs a token, and TLS or --plaintext.
    """
    stop = stop_on_signal()

    # structlog would load rich, for tracebacks that show local variables, and so tokens.
    with for_good(), without("rich"):
        from freespeed.engine.state import Settings
        from freespeed.motion.profile_fields import MAX_ROWS
        from freespeed.motion.profile_files import load_profile
        from freespeed.motion.rules import make_rule
        from freespeed.service.access import Access, read_tokens
        from freespeed.service.addresses import Address
        from freespeed.service.config import Config
        from freespeed.service.logs import logging_to_stderr
        from freespeed.service.state_file import default_folder
        from freespeed.sidecar import Sidecar

    if proxy_protocol is _Protocol.OPENPI and (proxy is None) != (proxy_steps is None):
        raise FreeSpeedError(
            "--proxy and --proxy-steps go together: give both, or --proxy-protocol vla-eval"
        )
    if proxy_protocol is _Protocol.VLA_EVAL and proxy is None:
        raise FreeSpeedError("--proxy-protocol needs --proxy HOST:PORT")
    tokens = read_tokens(
        all=token_file,
        policy=policy_token_file,
        driver=driver_token_file,
        operator=operator_token_file,
        limit=limit_token_file,
        viewer=viewer_token_file,
    )
    loaded = load_profile(profile, horizon=horizon)
    # Without us, the client would ask the policy after that many rows. A rule that rewrites
    # whole chunks needs more of them to fill a reply.
    if horizon is None and 0 < (proxy_steps or 0) <= MAX_ROWS and make_rule(rule, loaded).live:
        loaded = load_profile(loaded, horizon=proxy_steps)
    config = Config(
        profile=loaded,
        rule=rule,
        rate=min(1.0, parse_rate(max_rate)) if rate is None else parse_rate(rate),
        hz=hz,
        settings=Settings(parse_rate(max_rate), max_age),
        listen=Address.parse(listen),
        metrics=None if metrics == "off" else Address.parse(metrics),
        access=Access(tokens, tls_cert, tls_key, tls_client_ca, plaintext),
        policy=policy,
        policy_api_key=os.environ.get("FREESPEED_POLICY_API_KEY") or None,
        policy_timeout=policy_timeout,
        proxy=None if proxy is None else Address.parse(proxy),
        proxy_protocol=proxy_protocol.value,
        proxy_steps=proxy_steps,
        proxy_rows=proxy_rows,
        proxy_state=tuple(key.strip() for key in proxy_state.split(",") if key.strip()),
        required_limits=tuple(require_limit or ()),
        state_dir=None if state_dir == "off" else Path(state_dir or default_folder()).expanduser(),
        record=record,
        record_max_mb=record_max_mb,
        record_keep=record_keep,
    )
    sys.setswitchinterval(_SWITCH_SECONDS)
    with logging_to_stderr(log_level.value), Sidecar(config):
        wait_for(stop)
