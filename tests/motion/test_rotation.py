"""The rotation forms, against SciPy."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from freespeed.motion.rotation import ORDERS, Form
from tests.engine.worlds import decode, encode

FORMS = [(form, order) for form, orders in ORDERS.items() for order in orders]


@pytest.mark.parametrize(("name", "order"), FORMS)
def test_both_ways(name, order):
    group, form = SimpleNamespace(form=name, order=order, unit=1, mode=""), Form(name, order, 1)
    # Quarter and half turns put Euler angles in gimbal lock.
    turns = Rotation.concatenate([Rotation.random(50, 1), Rotation.create_group("O")])
    for turn, values in zip(turns, encode(group, turns, 1).tolist(), strict=True):
        q = form.decode(values)
        assert (Rotation.from_quat(np.roll(q, -1)) * turn.inv()).magnitude() < 1e-7
        assert (
            form.encode(q, values) == pytest.approx(values, abs=1e-6)
            or np.isclose([turn.magnitude(), *np.abs(values)], np.pi).any()
        )
        assert (decode(group, np.array([form.encode(q)]), 1) * turn.inv()).magnitude()[0] < 1e-6


def test_a_spelling_outside_the_usual_range_is_kept():
    for form, values in (
        (Form("euler", "xyz", 1), [4.0, 2.0, -7.0]),
        (Form("rotvec", None, 1), [0, 4.0, 0]),
    ):
        assert form.encode(form.decode(values), values) == pytest.approx(values)
