"""Yaw angles of the hand and the object, shared by the scripted operator and the policies."""

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

QUARTER_TURN = np.pi / 2


def hand_yaw(rotation: Array) -> float:
    """The hand's turn about the vertical; at 0 its fingers close along the world's y axis."""
    return float(np.arctan2(-rotation[0, 0], rotation[1, 0]))


def upright_hand(yaw: float) -> Array:
    """The rotation of a hand that points straight down, turned by `yaw`."""
    sin, cos = np.sin(yaw), np.cos(yaw)
    return np.array([[-sin, cos, 0], [cos, sin, 0], [0, 0, -1]])


def grasp_yaw(rotation: Array, to_neighbour: Array) -> float:
    """The hand yaw that squares up to a cube and keeps the fingers off a close neighbour."""
    yaw = np.arctan2(rotation[1, 0], rotation[0, 0]) % QUARTER_TURN
    choices = np.array([yaw, yaw - QUARTER_TURN])
    if np.linalg.norm(to_neighbour[:2]) > 0.11:
        costs = np.abs(choices)
    else:
        costs = np.abs(np.cos(choices) * to_neighbour[1] - np.sin(choices) * to_neighbour[0])
    return float(choices[np.argmin(costs)])
