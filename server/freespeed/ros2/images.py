"""Camera messages, as the arrays that a policy sees. Imports no ROS."""

import io
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

# Each encoding's channels, and which of them are red, green and blue.
_COLOURS = {
    "rgb8": (3, slice(0, 3)),
    "rgba8": (4, slice(0, 3)),
    "bgr8": (3, slice(2, None, -1)),
    "bgra8": (4, slice(2, None, -1)),
    "mono8": (1, [0, 0, 0]),
}


def raw_pixels(message: Any) -> NDArray[np.uint8]:
    """The RGB rows of an `Image`, or a ValueError."""
    if message.encoding not in _COLOURS:
        raise ValueError(f"its encoding {message.encoding!r:.40} is none of {', '.join(_COLOURS)}")
    channels, rgb = _COLOURS[message.encoding]
    height, width, step = message.height, message.width, message.step
    data = np.frombuffer(message.data, np.uint8)
    if not (0 < width * channels <= step and 0 < height * step == len(data)):
        raise ValueError(f"{len(data)} bytes are not {height} rows of {width} pixels, {step} apart")
    rows = data.reshape(height, step)[:, : width * channels]
    pixels: NDArray[np.uint8] = rows.reshape(height, width, channels)[..., rgb]  # type: ignore[index]
    return pixels


def compressed_pixels(message: Any) -> NDArray[np.uint8]:
    """The RGB rows of a `CompressedImage`, or a ValueError."""
    try:
        return np.asarray(Image.open(io.BytesIO(message.data), "r", ("JPEG", "PNG")).convert("RGB"))
    except (OSError, SyntaxError, Image.DecompressionBombError):
        raise ValueError("it is no whole JPEG or PNG") from None


def fitted(pixels: NDArray[np.uint8], height: int, width: int) -> NDArray[np.uint8]:
    """`pixels` at that size. Black bars keep the proportions, as in openpi's own clients."""
    picture = Image.fromarray(pixels)
    return np.asarray(ImageOps.pad(picture, (width, height), Image.Resampling.BILINEAR))
