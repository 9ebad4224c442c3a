"""The commands of a run as they went out, each with its time and the measured state."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from freespeed.recording.reader import Run


class Moment(NamedTuple):
    """One command."""

    episode: int
    seconds: float
    """Since the run's first command. In lockstep, time passes only with commands."""
    tick: float
    """The seconds that the command is for."""
    waited: float
    """Those by which it came later than the command before it ended; negative if earlier."""
    waited_for: str
    """The driver: `no_driver` if it was gone, and else `driver_late`."""
    sequence: int
    rate: float
    """What the operator asked for; in a pause, what was asked before it."""
    stride: float
    hold: str
    limited_by: str
    action: Sequence[float]
    """Empty if nothing was to be sent."""
    state: Sequence[float]
    """What the driver reported since the command before; empty if nothing."""

    @property
    def cause(self) -> str:
        """What binds; empty if nothing does."""
        return self.hold or self.limited_by


def timeline(run: Run) -> Iterator[Moment]:
    """Each command of `run`. The time of missing entries is left out."""
    seconds, lockstep, gone = 0.0, False, False
    due: float | None = None
    state: Sequence[float] = ()
    for kind, entry in run.taken():
        match kind:
            case "gap":
                due, state = None, ()
            case "connect_driver":
                lockstep = entry.connect_driver.lockstep
            case "reset" if entry.reset.checkpoint.HasField("driver"):
                lockstep = entry.reset.checkpoint.driver.lockstep
            case "disconnect_driver":
                gone, state = True, ()
            case "observe" if len(entry.observe.state.values) == run.profile.width:
                state = entry.observe.state.values[:]
            case "tick":
                command, tick = entry.tick.command, 1 / entry.tick.hz
                waited = 0.0 if lockstep or due is None else entry.time - due
                yield Moment(
                    episode=command.episode,
                    seconds=seconds + waited,
                    tick=tick,
                    waited=waited,
                    waited_for="no_driver" if gone else "driver_late",
                    sequence=command.sequence,
                    rate=command.resume_rate,
                    stride=command.stride,
                    hold=command.hold_reason,
                    limited_by="" if entry.tick.limited_by == "none" else entry.tick.limited_by,
                    action=command.action[:],
                    state=state,
                )
                seconds += waited + tick
                due, gone, state = entry.time + tick, False, ()
