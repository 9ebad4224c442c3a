"""The picture that `freespeed replay --plot` draws."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from freespeed.motion.profile import Group, Profile
from freespeed.motion.space import Array
from freespeed.recording.timeline import Moment

_MOST_GROUPS = 12
_MOST_NAMES = 10


def draw(runs: Sequence[Sequence[Moment]], profile: Profile, path: Path) -> None:
    """Save the rate and the stride, what binds, and each group's commands and measured state."""
    moments, groups = _end_to_end(runs), profile.groups[:_MOST_GROUPS]
    figure = Figure(figsize=(11, 4 + 1.8 * len(groups)), layout="constrained")
    speed, binding, *panels = axes = figure.subplots(2 + len(groups), sharex=True)
    figure.suptitle(f"{profile.name}: commands are solid, the state is dotted", parse_math=False)
    seconds = np.array([moment.seconds for moment in moments])
    speed.step(seconds, [moment.stride for moment in moments], where="post", label="stride")
    speed.step(seconds, [m.rate for m in moments], "--", where="post", color="gray", label="rate")
    speed.set(ylabel="stride", ylim=(0, None))
    speed.legend(loc="upper left", bbox_to_anchor=(1, 1))
    _draw_causes(binding, moments)
    unknown = [np.nan] * profile.width
    actions = np.array([moment.action or unknown for moment in moments])
    states = np.array([moment.state or unknown for moment in moments])
    for panel, group in zip(panels, groups, strict=True):
        _draw_group(panel, group, seconds, actions, states)
    starts = [next(own).seconds for _, own in groupby(moments, lambda moment: moment.episode)]
    for panel in axes:
        panel.vlines(starts[1:], 0, 1, "black", lw=0.5, transform=panel.get_xaxis_transform())
    axes[-1].set(xlabel="seconds")
    figure.savefig(path, dpi=120)


def _end_to_end(runs: Sequence[Sequence[Moment]]) -> list[Moment]:
    moments: list[Moment] = []
    for run in filter(None, runs):
        shift = (moments[-1].seconds + moments[-1].tick if moments else 0.0) - run[0].seconds
        moments += [moment._replace(seconds=moment.seconds + shift) for moment in run]
    return moments


def _draw_causes(panel: Axes, moments: Sequence[Moment]) -> None:
    spans: dict[str, list[tuple[float, float]]] = {}
    for cause, group in groupby(moments, lambda moment: moment.cause):
        own = list(group)
        length = own[-1].seconds + own[-1].tick - own[0].seconds
        spans.setdefault(cause, []).append((own[0].seconds, length))
    for moment in (moment for moment in moments[1:] if moment.waited > moment.tick):
        late = (moment.seconds - moment.waited, moment.waited)
        spans.setdefault(moment.waited_for, []).append(late)
    spans.pop("", None)
    for row, bars in enumerate(spans.values()):
        panel.broken_barh(bars, (row - 0.4, 0.8), color=f"C{row}")
    panel.set_yticks(range(len(spans)), list(spans), parse_math=False)


def _draw_group(panel: Axes, group: Group, seconds: Array, actions: Array, states: Array) -> None:
    lines = panel.plot(seconds, actions[:, group.columns], linewidth=1)
    known = np.isfinite(states[:, group.columns]).all(1)
    if known.any():
        # The state of increments is a place, which has another scale than their steps.
        other = panel.twinx() if group.moves and not group.targets else panel
        for line, column in zip(lines, group.columns, strict=True):
            other.plot(seconds[known], states[known, column], ":", color=line.get_color())
    panel.set_ylabel(group.name, parse_math=False)
    if 1 < len(lines) <= _MOST_NAMES:
        names = [name.replace("$", r"\$") for name in group.column_names]
        panel.legend(lines, names, loc="upper left", bbox_to_anchor=(1.05, 1), fontsize="x-small")
