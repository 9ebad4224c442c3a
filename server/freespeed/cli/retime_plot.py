"""The picture that `freespeed retime --plot` draws."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from freespeed.engine.offline import RetimedRecording
from freespeed.motion.profile import Profile


def draw(result: RetimedRecording, profile: Profile, rate: float, rule: str, path: Path) -> None:
    """Save inconsistency, stride and grippers over time."""
    grippers = profile.gripper_columns
    figure = Figure(figsize=(9, 6), layout="constrained")
    axes = figure.subplots(3 if grippers else 2, sharex=True)
    figure.suptitle(f"{profile.name}: {rule} at {rate:g}×", parse_math=False)
    seconds = np.arange(len(result.actions)) / profile.hz
    axes[0].step(seconds, result.inconsistency, where="post", color="tab:red")
    axes[0].set(ylabel="inconsistency", ylim=(0, None))
    axes[1].step(seconds, result.strides, where="post", label="stride")
    axes[1].axhline(rate, color="gray", linestyle="--", label="rate")
    axes[1].set(ylabel="stride", ylim=(0, None))
    axes[1].legend(loc="lower right", ncols=2)
    if grippers:
        lines = axes[2].step(seconds, result.actions[:, grippers], where="post")
        axes[2].set(ylabel="gripper")
        axes[2].legend(lines, [profile.column_names[c].replace("$", r"\$") for c in grippers])
    axes[-1].set(xlabel="seconds")
    figure.savefig(path, dpi=120)
