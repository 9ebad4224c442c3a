"""A software renderer for a scene of boxes, so that pictures need no display and no GL."""

from itertools import product

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from freespeed.sim.task import Vector

_WIDTH, _HEIGHT, _SUPERSAMPLING = 320, 280, 3
_PIXELS_PER_METRE = 445
_LOOK_AT = np.array([0.0, 0.02, 0.17])
_AZIMUTH, _ELEVATION = 0.38, 0.38
_BACKGROUND = (244, 246, 250)
_LIGHT = np.array([-0.25, -0.5, 0.83])
_SHADOW_HEIGHT = 0.25  # nothing that reaches above this casts a shadow

# The camera is orthographic. These are its directions in the world.
_RIGHT = np.array([np.cos(_AZIMUTH), np.sin(_AZIMUTH), 0])
_TO_CAMERA = np.append(np.cos(_ELEVATION) * np.array([_RIGHT[1], -_RIGHT[0]]), np.sin(_ELEVATION))
_DOWN = np.cross(_RIGHT, _TO_CAMERA)

_CORNERS = np.array(list(product((-1, 1), repeat=3)))
# The corners of the faces whose normals are +x, +y, +z, −x, −y and −z.
_FACES = np.array(
    [[4, 5, 7, 6], [2, 3, 7, 6], [1, 3, 7, 5], [0, 1, 3, 2], [0, 1, 5, 4], [0, 2, 6, 4]]
)


def draw_scene(
    centres: Vector, rotations: Vector, half_sizes: Vector, colours: Vector
) -> NDArray[np.uint8]:
    """Draw N boxes as an RGB array. The first is the table, whose top is at height 0."""
    axes = rotations.transpose(0, 2, 1)
    edges = axes * half_sizes[:, :, None]
    corners = centres[:, None] + _CORNERS @ edges
    image = Image.new("RGB", (_WIDTH * _SUPERSAMPLING, _HEIGHT * _SUPERSAMPLING), _BACKGROUND)
    canvas = ImageDraw.Draw(image)

    _draw_box(canvas, corners[0], axes[0], colours[0])
    for box in corners[1:]:
        if box[:, 2].min() >= -0.01 and box[:, 2].max() < _SHADOW_HEIGHT:
            shadow = (box - box[:, 2:] * np.array([-0.12, -0.2, 1])).clip(*corners[0, [0, -1]])
            for face in _project(shadow)[_FACES]:
                canvas.polygon(face.ravel().tolist(), fill=_rgb(colours[0] * 0.82))
    for index in _back_to_front(centres[1:], axes[1:], edges[1:]):
        _draw_box(canvas, corners[index + 1], axes[index + 1], colours[index + 1])
    return np.array(image.reduce(_SUPERSAMPLING))


def _project(points: Vector) -> Vector:
    pixels = (points - _LOOK_AT) @ np.stack([_RIGHT, _DOWN], axis=1) * _PIXELS_PER_METRE
    return np.asarray((pixels + np.array([_WIDTH, _HEIGHT]) / 2) * _SUPERSAMPLING)


def _rgb(colour: Vector) -> tuple[int, ...]:
    return tuple((255 * colour.clip(0, 1)).astype(int).tolist())


def _draw_box(canvas: ImageDraw.ImageDraw, corners: Vector, axes: Vector, colour: Vector) -> None:
    for face, normal in zip(_project(corners)[_FACES], [*axes, *-axes], strict=True):
        if normal @ _TO_CAMERA > 0:
            shaded = colour * (0.76 + 0.29 * normal @ _LIGHT)
            outline = [*face.ravel().tolist(), *face[0].tolist()]
            canvas.polygon(outline, fill=_rgb(shaded))
            canvas.line(outline, fill=_rgb(colour * 0.6), width=2)


def _separation(centres: Vector, edges: Vector, directions: Vector) -> tuple[Vector, Vector]:
    """For each pair of boxes, their widest gap along either's `directions`, and that direction.

    The direction points from the first box to the second. A negative gap is an overlap.
    """
    tried = np.concatenate(np.broadcast_arrays(directions[:, None], directions[None]), axis=2)
    apart = np.einsum("abdx,abx->abd", tried, centres[None] - centres[:, None])
    first = np.abs(np.einsum("abdx,aex->abde", tried, edges)).sum(axis=3)
    second = np.abs(np.einsum("abdx,bex->abde", tried, edges)).sum(axis=3)
    gaps = np.abs(apart) - first - second
    a, b = np.indices(gaps.shape[:2])
    widest = a, b, gaps.argmax(axis=2)
    return gaps[widest], tried[widest] * np.sign(apart[widest])[..., None]


def _back_to_front(centres: Vector, axes: Vector, edges: Vector) -> list[int]:
    """Order boxes so that each is painted after those that it hides.

    Sorting by the depth of centres fails for long boxes and for fingers around a cube. Of two
    boxes that overlap on screen, the one on the camera's side of the plane between them is nearer.
    """
    screen_gap, _ = _separation(centres, edges, np.cross(axes, _TO_CAMERA))
    _, direction = _separation(centres, edges, axes)
    hides = (screen_gap < 0) & (direction @ _TO_CAMERA < 0)
    left = list(range(len(centres)))
    order = []
    while left:
        order.append(left.pop(int(hides[np.ix_(left, left)].sum(axis=1).argmin())))
    return order
