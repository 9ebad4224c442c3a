"""Which parts of a fit are kept: none that slow the forecast down."""

from collections.abc import Sequence

from freespeed.calibration.following import Noted
from freespeed.calibration.forecast import speed_ups
from freespeed.calibration.sources import Source
from freespeed.motion.profile import Profile
from freespeed.motion.profile_files import validate_profile

_CHANGES = {
    "top_step": ("top_step",),
    "the lag and the delay": ("lag", "delay"),
    "guarded_lambda": ("guarded_lambda",),
}
"""The fields of each. Thresholds, travel times and top speeds must bind, and are not on trial."""
_RATES = (1.5, 2.0, 4.0)
_NOISE = 0.003
"""A speed-up that falls by less than this share is the same."""


def keep_gains(given: Profile, fitted: Profile, sources: list[Source]) -> Noted:
    """`fitted`, with the values of `given` wherever its own would lower the speed-up."""
    # A response that the data contradicts is no fallback, however fast it would be.
    changes = {name: own for name, own in _CHANGES.items() if not ("lag" in own and given.modelled)}
    left_out = [field for fields in changes.values() for field in fields]
    profile, notes = _mixed(fitted, given, left_out), []
    best = speed_ups(profile, sources, _RATES)
    for name, fields in changes.items():
        if (tried := _mixed(profile, fitted, fields)) == profile:
            continue
        found = speed_ups(tried, sources, _RATES)
        worst = min(_RATES, key=lambda rate: found[rate] / best[rate])
        if found[worst] >= (1 - _NOISE) * best[worst]:
            profile, best = tried, found
        else:
            notes.append(
                f"not written: {name}, which would lower the speed-up at {worst:g}x from "
                f"{best[worst]:.2f} to {found[worst]:.2f}"
            )
    return Noted(profile, notes)


def _mixed(profile: Profile, other: Profile, names: Sequence[str]) -> Profile:
    """`profile`, with the fields of those names as they are in `other`."""
    own, theirs = profile.fields(), other.fields()
    tables = ([each, each["tuning"], *each["groups"]] for each in (own, theirs))
    for table, source in zip(*tables, strict=True):
        for name in names:
            table.pop(name, None)
        table.update({name: source[name] for name in names if name in source})
    return validate_profile(own, profile.name)
