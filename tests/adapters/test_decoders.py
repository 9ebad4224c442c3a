"""Whatever the bytes, a decoder returns a message or raises our error, and never unpickles."""

import contextlib
import json
import pickle

import json_numpy
import msgpack
import msgpack_numpy
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from openpi_client import msgpack_numpy as openpi
from vla_eval.protocol.image_codec import encode_image
from vla_eval.protocol.numpy_codec import encode_ndarray

from freespeed.adapters import (
    PolicyServerError,
    gr00t_codec,
    lerobot_codec,
    oft,
    openpi_codec,
    vla_eval_codec,
)
from tests.adapters.common import CHUNK, IMAGE, fails
from tests.adapters.servers.gr00t import load_npy, save_npy

seeded = settings(
    max_examples=100,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)


def lerobot_message(record):
    ids = dict.fromkeys(["instance_id", "session_id", "request_id"], "a")
    return msgpack.packb({**ids, "message_type": "action", "generation": 0, "body": {"a": record}})


def vla_eval_message(record):
    return msgpack.packb({"type": "action", "payload": {"a": record}, "seq": 1})


def as_json(record):
    return json.dumps([record], default=repr).encode()


def as_msgpack(record):
    return msgpack.packb({"a": record})


LEROBOT_RECORD = {
    "__lerobot_type__": "tensor",
    "endianness": "little",
    "dtype": "float32",
    "shape": CHUNK.shape,
    "data": CHUNK.tobytes(),
}
# For each encoding: its decoder, a valid array record, and how a record becomes a message.
FORMATS = {
    "openpi": (openpi_codec.decode, openpi.pack_array(CHUNK), as_msgpack),
    "npy": (gr00t_codec.decode, save_npy(CHUNK), as_msgpack),
    "msgpack-numpy": (gr00t_codec.decode, msgpack_numpy.encode(CHUNK), as_msgpack),
    "lerobot": (lerobot_codec.decode, LEROBOT_RECORD, lerobot_message),
    "vla-eval": (vla_eval_codec.decode, encode_ndarray(CHUNK), vla_eval_message),
    "png": (vla_eval_codec.decode, encode_image(IMAGE[:4, :4], "png"), vla_eval_message),
    "json-numpy": (oft.decode, json_numpy.default(CHUNK), as_json),
}
every_format = pytest.mark.parametrize(("decode", "record", "wrap"), FORMATS.values(), ids=FORMATS)

values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**64 - 1)
    | st.floats()
    | st.binary(max_size=48)
    | st.sampled_from(["O", "|O", "V48", "<U1", "<c8", "f4,f4", "(2,)f4", "<f8", "rgb", "\n"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("ab"), inner, max_size=2),
    max_leaves=5,
)


@every_format
@seeded
@given(data=st.data())
def test_a_damaged_message_raises_only_our_error(decode, record, wrap, data):
    decode(wrap(record))
    key = data.draw(st.sampled_from(list(record)))
    spliced = bytearray(wrap(record))
    start = data.draw(st.integers(0, len(spliced)))
    spliced[start : start + data.draw(st.integers(0, 4))] = data.draw(st.binary(max_size=4))
    for payload in (
        wrap({**record, key: data.draw(values)}),
        wrap({name: value for name, value in record.items() if name != key}),
        bytes(spliced),
        data.draw(st.binary(max_size=32)),
    ):
        with contextlib.suppress(PolicyServerError):
            decode(payload)


@seeded
@given(
    arrays.arrays(
        arrays.boolean_dtypes() | arrays.integer_dtypes() | arrays.floating_dtypes(),
        arrays.array_shapes(min_dims=1, min_side=0, max_side=3),
    )
)
def test_gr00t_arrays_agree_with_msgpack_numpy_and_npy(array):
    array = array.T
    for copy in (
        gr00t_codec.decode(msgpack_numpy.packb(array)),
        gr00t_codec.decode(msgpack.packb(save_npy(array))),
        msgpack_numpy.unpackb(gr00t_codec.encode(array, as_npy=False)),
        msgpack.unpackb(gr00t_codec.encode(array, as_npy=True), object_hook=load_npy),
    ):
        np.testing.assert_array_equal(copy, array, strict=True)


@pytest.mark.parametrize("encode", [msgpack_numpy.encode, save_npy])
@pytest.mark.parametrize("array", [np.array([{}], object), np.zeros(2, "f4,i4"), np.zeros(1, "c8")])
def test_pickled_structured_and_complex_arrays_are_refused(encode, array, monkeypatch):
    payload = msgpack.packb(encode(array))
    for name in ("load", "loads"):
        monkeypatch.setattr(pickle, name, lambda *a, **k: pytest.fail("unpickled"))
    with fails("malformed", "refused"):
        gr00t_codec.decode(payload)


@pytest.mark.parametrize("name", ["openpi", "msgpack-numpy", "lerobot", "json-numpy", "vla-eval"])
@pytest.mark.parametrize(
    ("fields", "value", "match"),
    [
        (("dtype", "type"), "|O", "refused"),
        (("dtype", "type"), "|V4", "refused"),
        (("shape",), [4, 2], "must have 32 bytes"),
        (("shape",), [2**40, 2**40], "must have"),
        (("shape",), [-1, 3], "shape must be"),
    ],
)
def test_an_array_must_be_numbers_that_fill_its_shape(name, fields, value, match):
    decode, record, wrap = FORMATS[name]
    keys = [key for field in fields for key in (field, field.encode()) if key in record]
    with fails("malformed", match):
        decode(wrap({**record, **dict.fromkeys(keys, value)}))


def test_an_npy_header_cannot_ask_for_memory():
    record = save_npy(CHUNK)
    record["as_npy"] = record["as_npy"].replace(b"(4, 3), }" + b" " * 11, b"(400000000000, 3), }")
    with fails("malformed", "must have 4800000000000 bytes"):
        gr00t_codec.decode(msgpack.packb(record))


@every_format
def test_nesting_is_bounded(decode, record, wrap):
    for _ in range(20):
        record = [record]
    with fails("malformed", "nested more than 16"):
        decode(wrap(record))
    for opener in (b"\x91", b"["):
        with fails("malformed"):
            decode(opener * 100_000)


def test_size_and_the_number_of_values_are_bounded():
    with fails("malformed", "larger than 32 MiB"):
        openpi_codec.decode(bytes(33 * 2**20))
    with fails("malformed", "more than 131072 values"):
        openpi_codec.decode(msgpack.packb({"a": [[[]] * 1000] * 1000}))
