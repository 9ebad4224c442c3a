"""The picture that `freespeed eval --plot` draws."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure

from freespeed.errors import FreeSpeedError
from freespeed.evaluation.statistics import Row, by_rule

_MARKERS = "osD^vP*"


def check_path(path: Path) -> None:
    """Refuse, before any episode is run, a place where the picture cannot go."""
    if path.suffix[1:].lower() not in FigureCanvasBase.get_supported_filetypes():
        raise FreeSpeedError(f"cannot draw {path}: end its name in .png, .svg or .pdf")
    if not path.parent.is_dir():
        raise FreeSpeedError(f"cannot draw {path}: there is no folder {path.parent}")


def draw(rows: Sequence[Row], path: Path) -> None:
    """Save success and speed against the commanded rate. Random-rate rows have no place on it."""
    rows = [row for row in rows if row.rate is not None]
    rates = sorted({row.rate for row in rows if row.rate is not None})
    figure = Figure(figsize=(10, 4.4), layout="constrained")
    success, speed = figure.subplots(1, 2, sharex=True)
    for index, (title, group) in enumerate(by_rule(rows).items()):
        group.sort(key=lambda row: row.rate or 0.0)
        x = np.array([row.rate for row in group], dtype=float)
        style = {"color": f"C{index}", "marker": _MARKERS[index % len(_MARKERS)], "markersize": 4}
        success.plot(x, [100 * row.success for row in group], label=title, **style)
        low, high = 100 * np.array([row.success_interval for row in group]).T
        success.fill_between(x, low, high, color=style["color"], alpha=0.12, linewidth=0)
        speed.plot(x, np.array([row.real_time_rate for row in group], dtype=float), **style)
    guide = {"color": "gray", "linestyle": "--", "linewidth": 1, "zorder": 1}
    success.axhline(100 * rows[0].reference_success, label="unchanged policy at 1×", **guide)
    success.set(ylabel="success, % (95% interval)", ylim=(-3, 103))
    speed.plot(rates, rates, label="as commanded", **{**guide, "linestyle": ":"})
    measure = "real-time rate" if any(row.latency for row in rows) else "realized rate"
    speed.set(ylabel=measure, xscale="log", yscale="log")
    labels = [f"{rate:g}×" for rate in rates]
    speed.set_yticks(rates, labels)
    for axes in (success, speed):
        axes.set_xticks(rates, labels)
        axes.set(xlabel="commanded rate")
        axes.minorticks_off()
        axes.grid(alpha=0.25)
    figure.legend(loc="outside lower center", ncols=4, frameon=False)
    try:
        figure.savefig(path, dpi=120)
    except OSError as error:
        raise FreeSpeedError(f"cannot draw {path}: {error.strerror}") from None
