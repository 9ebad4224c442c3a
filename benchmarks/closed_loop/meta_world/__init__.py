"""Sixteen tasks of Meta-World (Yu et al.), each with a small frozen policy."""

NAMES = (
    "assembly",
    "bin-picking",
    "box-close",
    "button-press-topdown",
    "coffee-pull",
    "dial-turn",
    "door-open",
    "drawer-open",
    "hammer",
    "peg-insert-side",
    "pick-place",
    "plate-slide",
    "push",
    "shelf-place",
    "stick-pull",
    "sweep-into",
)
