"""vla-eval's messages, in both directions: a server can use this as well as a client."""

import io
import math
import time
from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray
from PIL import JpegImagePlugin, PngImagePlugin

from freespeed.adapters.packing import pack, unpack
from freespeed.adapters.wire import Record, check_size, malformed, parse, read_array

PROTOCOL_VERSION = 1
INSTRUCTION = "task_description"
EPISODE_START = "episode_start"
"""A type of message. Also the key under which the proxy hands its payload to the adapter."""

_IMAGE_FILES = {"png": PngImagePlugin.PngImageFile, "jpeg": JpegImagePlugin.JpegImageFile}


class Message(msgspec.Struct):
    type: str
    payload: dict[str, Any]
    seq: int


def encode(type_: str, payload: Mapping[str, object], seq: int) -> bytes:
    """Encode a message. Images go as any other array does, which costs no compression."""
    return pack({"type": type_, "payload": payload, "seq": seq, "timestamp": time.time()}, _record)


def decode(frame: bytes) -> Message:
    """Decode one binary frame. Arrays are read-only."""
    pixel_bytes = 0

    def revive(record: Record) -> Any:
        nonlocal pixel_bytes
        if "__image__" in record and record["format"] != "raw":
            # A few kilobytes of PNG can stand for gigabytes.
            pixel_bytes += math.prod(shape := _image_shape(record["shape"]))
            check_size(pixel_bytes)
            return _decompress(record["format"], record["data"], shape)
        if "__image__" in record or "__ndarray__" in record:
            return read_array(record["data"], record["dtype"], record["shape"])
        return record

    return parse(Message, unpack(frame, revive), "the message")


def check_version(hello: Message) -> None:
    """Refuse a peer whose `hello` names another version of the protocol."""
    if (version := hello.payload.get("protocol_version", PROTOCOL_VERSION)) != PROTOCOL_VERSION:
        raise malformed(f"vla-eval's protocol {version!r:.20} is not known; {PROTOCOL_VERSION} is")


def _record(array: NDArray[Any]) -> Record:
    data = array.ravel().data
    return {"__ndarray__": True, "data": data, "dtype": array.dtype.str, "shape": array.shape}


def _image_shape(shape: object) -> tuple[int, int, int]:
    height, width, channels = msgspec.convert(shape, tuple[int, int, int])
    if min(height, width, channels) < 1:
        raise malformed(f"an image cannot have the shape {shape}")
    return height, width, channels


def _decompress(format_: str, data: bytes, shape: tuple[int, int, int]) -> NDArray[np.uint8]:
    if format_ not in _IMAGE_FILES:
        raise malformed(f"an image must be png, jpeg or raw, not {format_!r:.20}")
    with _IMAGE_FILES[format_](io.BytesIO(data)) as image:
        if image.mode not in ("L", "RGB", "RGBA"):
            raise malformed(f"an image must be grey, RGB or RGBA, not {image.mode}")
        if (image.height, image.width, len(image.mode)) != shape:
            raise malformed(f"an image's file does not have the shape {shape}")
        return np.asarray(image).reshape(shape)
