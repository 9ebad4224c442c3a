"""From the paths that a user gives to sources, and the profile at their rate."""

import math
from collections.abc import Sequence
from pathlib import Path

from freespeed.calibration.flights import flight_sources
from freespeed.calibration.sources import Source, episode_source
from freespeed.data.episodes import SAME_RATE, Choice, conformed, read_episodes
from freespeed.motion.profile import Profile
from freespeed.motion.profile_files import validate_profile
from freespeed.motion.space import Space


def read_sources(
    paths: Sequence[Path], profile: Profile, choice: Choice
) -> tuple[Profile, list[Source]]:
    """A source for each episode. The profile takes the rate that they all declare, if any."""
    flights = [path for path in paths if _is_flight_recording(path)]
    tables = [path for path in paths if path not in flights]
    episodes = [episode for path in tables for episode in read_episodes(path, profile, choice)]
    rates = {e.hz if e.declared and not e.commands else None for e in episodes}
    hz = rates.pop() if len(rates) == 1 and not (flights or choice.resample) else None
    if hz and not math.isclose(hz, profile.hz, rel_tol=SAME_RATE):
        profile = _at_rate(profile, hz)
    space = Space(profile)
    sources = [episode_source(conformed(episode, space, choice), space) for episode in episodes]
    return profile, sources + flight_sources(flights, space, choice.episode)


def _is_flight_recording(path: Path) -> bool:
    """Whether it is an MCAP file whose header names another profile than `ros2`."""
    if path.suffix.lower() != ".mcap" or not path.is_file():
        return False
    with path.open("rb") as file:
        return not file.read(25).endswith(b"\4\0\0\0ros2")


def _at_rate(profile: Profile, hz: float) -> Profile:
    """`profile` for a policy with `hz` rows a second, and a robot that gets no faster by it."""
    fields, share = {**profile.fields(), "hz": hz}, profile.hz / hz
    fields.pop("response", None)  # It holds for one policy period.
    for group, own in zip(profile.groups, fields["groups"], strict=True):
        if group.top_step and share < 1:
            step = 1.0 if group.mode == "velocity" else share
            own["max_step"] = (group.max_step or group.top_step).times(step).fields()
            own["max_change"] = (group.max_change or group.top_step).times(step * share).fields()
    return validate_profile(fields, profile.name)
