"""A profile's lag or response, through each stock client, on an arm that lags."""

import numpy as np
import pytest

from freespeed.motion.profile_files import load_profile, validate_profile
from tests.chore import changed
from tests.proxy.harness import Harness
from tests.service.common import lagging

LAG = 0.15
ANGLES = np.arange(400) * 0.12
CIRCLE = 0.1 * np.column_stack([np.sin(ANGLES), 1 - np.cos(ANGLES)])
METRES = 0.05


class Servo:
    """Two critically damped axes, integrated in small steps."""

    def __init__(self):
        self.place, self.speed, self.target = np.zeros((3, 2))
        self.path = []

    def tick(self):
        for _ in range(20):
            pull = (self.target - self.place) / (LAG / 2) ** 2 - 2 * self.speed / (LAG / 2)
            self.speed = self.speed + pull / 400
            self.place = self.place + self.speed / 400
        self.path.append(self.place)


@pytest.fixture(params=["openpi", "vla-eval"])
def connect(request, rig, stack):
    """Gives the proxy, and a function from a state to the actions for it."""

    def start(policy, profile, rate):
        if request.param == "openpi":
            proxy = rig(policy, profile, 5, rate=rate)
            client = proxy.client()
            return proxy, lambda state: client.infer({"state": state})["actions"]
        proxy = rig(policy, profile, None, rate=rate, proxy_protocol="vla-eval")
        harness = stack.enter_context(Harness(f"ws://{proxy.address}"))
        return proxy, lambda state: [harness.act(state=state)]

    return start


def circling(connect, lag, rate):
    """The arm's path under joint targets that go round a circle, and the status's `response`."""

    def policy(observation):
        done = round(operator.status().source_position)
        return np.pad(CIRCLE[done + 1 : done + 51], [(0, 0), (0, 5)])

    proxy, act = connect(policy, changed(lagging(lag, horizon=30), learn=False), rate)
    arm, operator = Servo(), proxy.operator()
    while len(arm.path) < 90:
        for action in act(np.pad(arm.place, (0, 5))):
            arm.target = action[:2]
            arm.tick()
    status = operator.status()
    assert status.source_position > 0.7 * rate * 90
    return np.array(arm.path[30:]), status.response


def test_a_right_lag_keeps_the_arm_nearer_its_path_at_3x(connect):
    def radius(lag, rate, response):
        path, said = circling(connect, lag, rate)
        assert said == response
        return np.linalg.norm(path - [0, 0.1], axis=1)

    usual = radius(None, 1, "none").mean()
    plain, led = (np.abs(radius(*how) - usual) for how in [(None, 3, "none"), (LAG, 3, "agrees")])
    assert led.mean() < plain.mean() / 5


def test_twice_the_true_lag_disagrees(connect):
    assert circling(connect, 2 * LAG, 3)[1] == "disagrees"


@pytest.mark.parametrize(
    ("width", "lag", "response"),
    [(8, LAG, "agrees"), (3, LAG, "agrees"), (8, 3 * LAG, "disagrees")],
)
def test_a_state_of_any_width_checks_a_response_to_increments(connect, width, lag, response):
    """The arm keeps a share of its last move, and so trails by LAG."""
    kept, modelled = (seconds * 20 / (1 + seconds * 20) for seconds in (LAG, lag))
    a, b0, b1 = (np.eye(3) * x for x in (modelled, METRES * (1 - modelled), 0))
    fitted = {"hz": 20, "groups": ["position"], "a": a.tolist(), "b0": b0.tolist()}
    fields = {**load_profile("libero").fields(), "response": {**fitted, "b1": b1.tolist()}}

    def policy(observation):
        done = round(operator.status().source_position)
        return np.pad(np.diff(CIRCLE[done : done + 21], axis=0) / METRES, [(0, 0), (0, 5)])

    proxy, act = connect(policy, validate_profile(fields, "lagging"), 2)
    operator, ticks = proxy.operator(), 0
    place, move = np.zeros((2, 3))
    while ticks < 90:
        for action in act(np.r_[place, 3.0, 0, 0, 0.04, -0.04][:width]):
            move = kept * move + (1 - kept) * METRES * action[:3]
            place, ticks = place + move, ticks + 1
    assert (operator.status().response, operator.status().episode) == (response, 2)
