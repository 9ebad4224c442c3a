"""Rates as people type them, on our command line or on LeRobot's."""

from freespeed.errors import FreeSpeedError


def parse_rate(text: str) -> float:
    """A rate as people type it: 2, 2x, 0.5 or 50%."""
    number = text.strip().lower()
    try:
        if number.endswith("%"):
            return float(number[:-1]) / 100
        return float(number.removesuffix("x").removesuffix("×"))
    except ValueError:
        raise FreeSpeedError(f"{text!r} is not a rate: write it as 2, 2x, 0.5 or 50%") from None
