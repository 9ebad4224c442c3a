"""FreeSpeed: a speed dial for robot policies that nobody has to retrain."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from freespeed.engine.offline import Retimed, retime
    from freespeed.motion.profile import Profile
    from freespeed.motion.profile_files import load_profile
    from freespeed.motion.refusal import RefusalError
    from freespeed.retimer import Retimer

__all__ = ["Profile", "RefusalError", "Retimed", "Retimer", "load_profile", "retime"]

# Imported on first use, so that `freespeed pause` does not wait for numpy.
_MODULES = {
    "Profile": "freespeed.motion.profile",
    "RefusalError": "freespeed.motion.refusal",
    "Retimed": "freespeed.engine.offline",
    "Retimer": "freespeed.retimer",
    "load_profile": "freespeed.motion.profile_files",
    "retime": "freespeed.engine.offline",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module 'freespeed' has no attribute {name!r}")
    value = globals()[name] = getattr(importlib.import_module(_MODULES[name]), name)
    return value
