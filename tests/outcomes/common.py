"""Episodes that no robot has to run."""

from types import SimpleNamespace


def add(log, rate, *outcomes, seconds=None, mark="", caps=None):
    """Log episodes of a task that takes 8 s at 1×. Returns the last."""
    watch = SimpleNamespace(rate=rate, seconds=seconds or 8 / rate, mark=mark, caps=caps or {})
    return [log.add(watch, outcome) for outcome in outcomes][-1]


def successes(count):
    return ["success"] * count
