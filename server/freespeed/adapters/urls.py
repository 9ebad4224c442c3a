"""Turns a policy URL into a client. A URL may hold a secret, so no error repeats it whole."""

import hashlib
import inspect
import pkgutil
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from urllib.parse import SplitResult, parse_qsl, urlsplit

from freespeed.adapters.base import MAX_TIMEOUT, ActionLayout, PolicyServer
from freespeed.adapters.endpoint import Endpoint
from freespeed.adapters.gripper import Gripper
from freespeed.adapters.watchdog import Watchdog
from freespeed.errors import FreeSpeedError, require

DEFAULT_TIMEOUT = 5.0
FIRST_TIMEOUT = 120.0


@dataclass(frozen=True)
class _Scheme:
    extra: str
    """With `_` for `-`, also the name of the adapter's module, which has a class `Client`."""
    port: int
    options: tuple[str, ...] = ()
    tls: bool = False
    unsigned_gripper: bool = False
    """Whether its LIBERO checkpoints send 0 for closed and 1 for open."""


_SCHEMES = {
    "openpi": _Scheme("openpi", 8000, ("nest",)),
    "openpis": _Scheme("openpi", 443, ("nest", "ca"), tls=True),
    "gr00t": _Scheme("gr00t", 5555, ("actions", "version", "wrapper"), unsigned_gripper=True),
    "lerobot": _Scheme("lerobot", 7447, ("mode",)),
    "vla-eval": _Scheme("vla-eval", 8000, ("cameras",)),
    "vla-evals": _Scheme("vla-eval", 443, ("cameras", "ca"), tls=True),
    "http": _Scheme("oft", 8777, unsigned_gripper=True),
    "https": _Scheme("oft", 443, ("ca",), tls=True, unsigned_gripper=True),
}


def open_policy(
    url: str, layout: ActionLayout, *, api_key: str | None = None, timeout: float = DEFAULT_TIMEOUT
) -> Watchdog:
    """Check `url` and build its client, without connecting. Bad input raises `FreeSpeedError`.

    `timeout` is the seconds that an inference may take, except the first after each `connect`,
    which has the URL's `first_timeout`. The client raises only `PolicyServerError`, is closed
    after one, and returns only finite float64 chunks of the layout's width.
    """
    if api_key and not re.fullmatch(r"[!-~]+", api_key):
        raise FreeSpeedError("the policy's API key must be printable ASCII with no spaces")
    parts, options = _split(url)
    timeout = _seconds(timeout, "the policy timeout")
    first_timeout = _seconds(options.pop("first_timeout", FIRST_TIMEOUT), "'first_timeout'")
    rename = _renames(options.pop("rename")) if "rename" in options else {}
    doubtful = parts.scheme in _SCHEMES and _SCHEMES[parts.scheme].unsigned_gripper
    gripper = Gripper(options.pop("gripper", None), layout, doubtful=doubtful)
    build = _own_client if parts.scheme == "python" else _built_in_client
    return Watchdog(
        build(parts, options, layout, api_key or None),
        name=f"{parts.scheme}://{parts.netloc}",
        width=layout.width,
        timeout=timeout,
        first_timeout=first_timeout,
        rename=rename,
        secret=api_key,
        gripper=gripper,
    )


def public_name(url: str) -> str:
    """A name that anyone may read. A digest stands for the path and the options."""
    parts, _ = _split(url)
    server = f"{parts.scheme}://{parts.netloc}"
    return url if url == server else f"{server}@{hashlib.sha256(url.encode()).hexdigest()[:8]}"


def _split(url: str) -> tuple[SplitResult, dict[str, str]]:
    try:
        parts = urlsplit(url)
    except ValueError:
        raise FreeSpeedError("the policy URL's host is not valid") from None
    schemes = [*_SCHEMES, "python"]
    if parts.scheme not in schemes:
        choices = ", ".join(f"{scheme}://" for scheme in schemes)
        raise FreeSpeedError(f"the policy URL must start with one of {choices}")
    if "@" in parts.netloc:
        raise FreeSpeedError(
            "the policy URL may not hold a user or password: set FREESPEED_POLICY_API_KEY"
        )
    pairs = parse_qsl(parts.query, keep_blank_values=True)
    options = dict(pairs)
    if len(options) < len(pairs) or not all(options.values()):
        raise FreeSpeedError("each option in the policy URL must be given once, as name=value")
    return parts, options


def _seconds(value: str | float, what: str) -> float:
    try:
        if 0 < float(value) <= MAX_TIMEOUT:
            return float(value)
    except ValueError:
        pass
    raise FreeSpeedError(f"{what} must be a number of seconds above 0, at most {MAX_TIMEOUT:g}")


def _renames(text: str) -> dict[str, str]:
    if not re.fullmatch(r"[^:,]+:[^:,]+(,[^:,]+:[^:,]+)*", text):
        raise FreeSpeedError("the policy URL's 'rename' must be like old:new,old:new")
    pairs = [pair.split(":") for pair in text.split(",")]
    renames = dict(pairs)
    if len(set(renames.values())) < len(pairs):
        raise FreeSpeedError("the policy URL's 'rename' names one key twice")
    return renames


def _check_options(scheme: str, options: Mapping[str, str], known: Collection[str]) -> None:
    for option in options:
        if option not in known:
            choices = ", ".join(sorted([*known, "first_timeout", "gripper", "rename"]))
            raise FreeSpeedError(f"{scheme}:// has no option {option!r}; it has {choices}")


def _built_in_client(
    parts: SplitResult, options: Mapping[str, str], layout: ActionLayout, api_key: str | None
) -> PolicyServer:
    scheme = _SCHEMES[parts.scheme]
    _check_options(parts.scheme, options, scheme.options)
    if not parts.hostname or not re.fullmatch(r"[\w.:%-]+", parts.hostname):
        raise FreeSpeedError(f"the policy URL needs a host, as in {parts.scheme}://localhost")
    try:
        port = scheme.port if parts.port is None else parts.port
    except ValueError:
        port = 0
    if port == 0:
        raise FreeSpeedError("the policy URL's port must be a number from 1 to 65535")
    endpoint = Endpoint(parts.hostname, port, parts.path.strip("/"), scheme.tls, options, api_key)
    module = require(f"freespeed.adapters.{scheme.extra.replace('-', '_')}", scheme.extra)
    client: PolicyServer = module.Client(endpoint, layout)
    return client


def _own_client(
    parts: SplitResult, options: Mapping[str, str], layout: ActionLayout, api_key: str | None
) -> PolicyServer:
    """Call `factory(layout, **options)`, with `api_key` as well if there is one."""
    name = parts.netloc
    if parts.path or not re.fullmatch(r"[\w.]+:[\w.]+", name):
        raise FreeSpeedError("a policy of your own is named as python://module:factory")
    try:
        factory = pkgutil.resolve_name(name)
        _, *parameters = inspect.signature(factory).parameters
        _check_options("python", options, set(parameters) - {"api_key"})
        client: PolicyServer = factory(
            layout, **options, **({"api_key": api_key} if api_key else {})
        )
    except FreeSpeedError:
        raise
    except Exception as error:
        cause = " ".join(f"{type(error).__name__}: {error}".split())
        cause = cause.replace(api_key, "***") if api_key else cause
        raise FreeSpeedError(f"cannot build a policy with {name}(layout): {cause}") from None
    for method in ("connect", "infer", "reset", "close"):
        if not callable(getattr(client, method, None)):
            raise FreeSpeedError(f"{name} returned an object with no {method}() method")
    return client
