"""Options of the rule `guarded` that release 0.2.0 had, and that stored profiles may name."""

import logging
from collections.abc import Mapping
from typing import Any

_RETIRED = {
    "before": "the arm is always at 1× when a gripper acts",
    "early": "a gripper never acts before its row, where a pause would leave it",
    "measured": "the measured state now keeps the response up to date, and shows contact",
    "window": "a turn is always judged over 0.1 s",
}

logger = logging.getLogger(__name__)


def without_retired(options: Mapping[str, Any], source: str) -> dict[str, Any]:
    """`options` without those, each with a warning that says what became of it in `source`."""
    for name in sorted(_RETIRED.keys() & options.keys()):
        logger.warning("%s: the option %s is no longer used: %s", source, name, _RETIRED[name])
    return {name: value for name, value in options.items() if name not in _RETIRED}
