"""Everything that a sidecar is started with."""

from dataclasses import dataclass, field
from pathlib import Path

from freespeed.engine.state import Settings
from freespeed.motion.profile import Profile
from freespeed.service.access import Access
from freespeed.service.addresses import Address
from freespeed.service.stored_log import StoredLog

ANY_PORT = Address("127.0.0.1", 0)


@dataclass(frozen=True)
class Config:
    """`freespeed serve --help` explains each option."""

    profile: Profile
    rule: str = "guarded"
    rate: float = 1.0
    hz: float | None = None
    settings: Settings = field(default_factory=Settings)
    listen: Address = ANY_PORT
    metrics: Address | None = None
    access: Access = field(default_factory=Access)
    policy: str | None = field(default=None, repr=False)
    policy_api_key: str | None = field(default=None, repr=False)
    policy_timeout: float = 5.0
    proxy: Address | None = None
    proxy_protocol: str = "openpi"
    proxy_steps: int | None = None
    proxy_rows: int | None = None
    proxy_state: tuple[str, ...] = ()
    required_limits: tuple[str, ...] = ()
    state_dir: Path | None = None
    """None keeps no state, and takes up none."""
    episodes: StoredLog | None = None
    """The caller's own episode log, in place of the one in `state_dir`."""
    record: Path | None = None
    record_max_mb: float = 256.0
    record_keep: int = 8
    operator_only: bool = False
    """Whether the policy and the driver are in this process, so that the port takes neither."""

    @property
    def driver_hz(self) -> float:
        """Ticks a second for a driver that does not say."""
        return self.profile.hz if self.hz is None else self.hz
