"""The one conversion of a chunk's values.

GR00T and OFT send 0 for closed and 1 for open, and leave it to their clients to make that −1 and
+1, whichever way round the robot has them. Unconverted, no change would be guarded, and in LIBERO
"open" would close the gripper.
"""

import numpy as np
from numpy.typing import NDArray

from freespeed.adapters.base import ActionLayout
from freespeed.adapters.wire import malformed
from freespeed.errors import FreeSpeedError
from freespeed.motion.profile import Profile


class Gripper:
    """The URL's `gripper` option. If the server is `doubtful`, a signed profile requires it."""

    def __init__(self, option: str | None, layout: ActionLayout, *, doubtful: bool) -> None:
        if option not in (None, "libero", "unchanged"):
            raise FreeSpeedError("the policy URL's 'gripper' must be one of: libero, unchanged")
        self._unsaid = doubtful and option is None
        self._converts = option == "libero"
        self._columns = list(layout.groups.get("gripper", ()))
        self._open = -1.0

    def follow(self, profile: Profile) -> None:
        """Convert to the side that `profile` calls open. Refuses one that may not fit."""
        groups = [group for group in profile.groups if group.thresholds == (0.0,)]
        signed = {column for group in groups for column in group.columns}
        own = [group for group in groups if set(group.columns) & set(self._columns)] or groups
        if any(group.open == "high" for group in own):
            self._open = 1.0
        if self._unsaid and signed:
            unknown = "" if own[0].open else ' (if +1 is open, set open = "high" in the profile)'
            raise FreeSpeedError(
                "the profile's gripper is -1 or +1, but this kind of server often sends 0 closed, "
                "1 open: add ?gripper=libero to the policy URL to make that "
                f"{-self._open:+g} closed, {self._open:+g} open{unknown}, "
                "or ?gripper=unchanged if the server sends what the profile says"
            )
        if self._converts and not (self._columns and signed.issuperset(self._columns)):
            raise FreeSpeedError(
                "gripper=libero needs a profile whose group 'gripper' is binary with the "
                "threshold 0, as in libero"
            )

    def convert(self, chunk: NDArray[np.float64]) -> NDArray[np.float64]:
        """`chunk`, converted in place if the URL asks for that."""
        if self._converts:
            values = chunk[:, self._columns]
            if (values < -0.5).any():
                raise malformed(f"gripper=libero expects 0 to 1, but a value is {values.min():g}")
            chunk[:, self._columns] = np.where(values > 0.5, self._open, -self._open)
        return chunk
