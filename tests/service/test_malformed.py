"""Our own decoders either take their input or refuse it by name."""

import contextlib

import grpc
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from freespeed.service.addresses import Address, AddressError
from freespeed_client import RefusedError
from freespeed_client.arrays import check_observation, read_observation, to_rows, write_observation
from freespeed_client.v1 import speed_control_pb2 as pb
from tests.service.common import BareDriver, channel_to, onward, stub_for

TENSORS = st.builds(
    pb.Tensor,
    dtype=st.sampled_from(["|u1", "<f4", ">i2", "|b1", "|O", "<U1", "<f1", "|u1\n"]) | st.text(),
    shape=st.lists(st.sampled_from([0, 1, 2, 2**32 - 1]), max_size=10),
    data=st.sampled_from([0, 1, 2, 4, 8]).map(bytes),
)
VALUES = st.builds(pb.Value, tensor=TENSORS) | st.builds(pb.Value, text=st.none() | st.text())
OBSERVATIONS = st.builds(pb.Observation, values=st.dictionaries(st.text(), VALUES, max_size=2))
ANYTHING = st.recursive(
    st.none() | st.floats() | st.integers() | st.text() | st.binary() | st.complex_numbers(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=2),
    max_leaves=6,
)
NUMBERS = st.lists(st.floats(), max_size=15) | st.lists(st.floats(-1, 1), min_size=7, max_size=7)


@settings(max_examples=300)
@given(OBSERVATIONS)
def test_an_observation_that_passes_the_check_can_be_read(message):
    try:
        check_observation(message)
    except RefusedError:
        with pytest.raises(RefusedError):
            read_observation(message)
    else:
        assert set(read_observation(message)) == set(message.values)


@given(
    arrays.arrays(
        arrays.boolean_dtypes() | arrays.integer_dtypes() | arrays.floating_dtypes(),
        arrays.array_shapes(min_dims=0, min_side=0),
    )
)
def test_an_array_comes_back_as_it_was(array):
    message = pb.Observation()
    write_observation({"a": array.T}, message)
    np.testing.assert_array_equal(read_observation(message)["a"], array.T, strict=True)


@given(ANYTHING)
def test_any_python_value_is_taken_or_refused(value):
    with contextlib.suppress(RefusedError):
        assert to_rows(value).ndim == 2
    with contextlib.suppress(RefusedError):
        write_observation({"a": value}, message := pb.Observation())
        assert set(read_observation(message)) == {"a"}


@given(st.text() | st.from_regex(r"[\[\]:a1.]{0,6}:\d{1,6}"))
def test_any_text_is_an_address_or_refused(text):
    with contextlib.suppress(AddressError):
        assert 0 <= Address.parse(text).port < 65536


def test_malformed_calls_are_refused_and_no_bad_command_comes_out(cell, stack):
    c = cell("ur5")
    stub, driver = stub_for(stack, c.address), BareDriver(stack, c.address)
    chunks = st.builds(
        pb.SubmitChunkRequest,
        actions=NUMBERS | st.just(onward(0, rows=2).ravel().tolist()),
        width=st.sampled_from([7, 7, 0, 1, 2**32 - 1]),
        age=st.just(0) | st.floats(),
        skip=st.just(0) | st.floats(),
        origin=st.none() | NUMBERS,
        continues=st.booleans(),
    )
    raw = channel_to(stack, c.address).unary_unary("/freespeed.v1.SpeedControl/SubmitChunk")

    @given(chunks, st.floats(), st.just([0] * 7) | NUMBERS, OBSERVATIONS, st.binary())
    def call(chunk, rate, state, observation, noise):
        for method, request in (
            (stub.SubmitChunk, chunk),
            (stub.SetRate, pb.SetRateRequest(rate=rate or 1)),
            (raw, noise),
        ):
            code = method.future(request, timeout=30).code()
            assert code != grpc.StatusCode.UNKNOWN
            assert method is raw or code != grpc.StatusCode.INTERNAL
        assert np.isfinite(driver.step(state=state, observation=observation).action).all()

    call()
    assert c.hub.engine.totals.source_steps > 0
