"""What a report says about the data itself."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from freespeed.calibration.sources import Source

_MOST_NOTES = 3


def amount(sources: Sequence[Source]) -> str:
    """How much data there is."""
    steps = sum(len(stretch.rows) for source in sources for stretch in source.stretches)
    return f"{steps} source steps in {len(sources)} episode{'s' * (len(sources) != 1)}"


def findings(sources: Sequence[Source]) -> list[str]:
    """Lines on their measured state, and on a rate that their times contradict."""
    notes = [
        f"measured state: {about}"
        + (f" (in {count} of {len(sources)} episodes)" if count < len(sources) else "")
        for about, count in Counter(s.about_states for s in sources).most_common(_MOST_NOTES)
    ]
    if contradicted := [source.contradiction for source in sources if source.contradiction]:
        declared, timed = np.median(contradicted, axis=0)
        notes.append(
            f"rate: the data declares {declared:g} rows a second, but the timestamps of "
            f"{len(contradicted)} of {len(sources)} episodes say {timed:.3g}. The declared rate "
            f"is used; if the timestamps are right, add --hz {timed:.3g}"
        )
    return notes
