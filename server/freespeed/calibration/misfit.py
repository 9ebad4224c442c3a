"""How a fit of the robot's following is judged."""

from freespeed.motion.space import Array

AT_REST = 0.005
"""Of top_step. A group whose steps are smaller shows only noise."""
CONTACT = 0.1
"""The share of the rows, those that fit worst, that is taken for contact and left out."""
LEAST_EXPLAINED = 0.6


def explained_by(errors: Array, moves: Array) -> float:
    """The share of the squared `moves` that a model with those `errors` accounts for."""
    return max(0.0, 1 - float((errors**2).sum() / ((moves**2).sum() + 1e-300)))
