"""The banner's words for a series of statuses."""

from dataclasses import replace
from itertools import groupby

import pytest

from freespeed.console.banner import Banner
from freespeed.motion.rules.envelope import LimitedBy
from freespeed_client import Status
from freespeed_client.v1 import speed_control_pb2 as pb

MOVING = pb.Status(
    state="moving",
    limited_by="none",
    commanded_rate=1,
    allowed_rate=1,
    realized_rate=0.5,
    driver_connected=True,
    policy_connected=True,
    driver_hz=30,
    driver_measured_hz=30,
)
WAITS = {"limited_by": "policy_latency", "policy_wait": 1.2}


def banners(changes):
    """The title and explanation for each of these changes to a status, ten a second."""
    banner, status = Banner(), Status.from_message(MOVING)
    return [banner.describe(i / 10, replace(status, **x))[1:] for i, x in enumerate(changes)]


def test_it_stays_long_enough_to_read_but_shows_a_pause_at_once():
    causes = [{"limited_by": cause} for cause in ("turn", "gripper") for _ in range(3)] * 50
    said = banners([*causes, {"commanded_rate": 0, "state": "paused"}])
    lengths = [len(list(same)) for _, same in groupby(said)]
    assert min(lengths[1:-2]) >= 39
    assert said[-1][0] == "Paused"


@pytest.mark.parametrize(
    ("samples", "words"),
    [
        (
            [{"limited_by": "slow_driver", "driver_measured_hz": 15.04}] * 60,
            "the driver takes only 15 of 30 commands a second",
        ),
        (
            [WAITS | {"policy_latency": 0.3}] * 60,
            "waiting for the policy, whose replies take 300 ms",
        ),
        (
            ([WAITS] * 8 + [WAITS | {"state": "holding", "hold_reason": "starved"}] * 12) * 3,
            "waiting for the policy, 1200 ms for a chunk",
        ),
    ],
)
def test_it_names_a_slow_driver_and_a_slow_policy_with_the_figure(samples, words):
    assert set(banners(samples)[12:]) == {("Moving", f"Slower than asked: {words}.")}


def test_it_has_words_for_every_cause():
    causes = {cause.value for cause in LimitedBy} - {"limit"}
    assert len({banners([{"limited_by": cause}] * 20)[-1] for cause in causes}) == len(causes)


@pytest.mark.parametrize(
    "gap",
    [
        {"state": "no_driver", "driver_connected": False},
        {"state": "holding", "hold_reason": "awaiting_first_chunk"},
        {"driver_measured_hz": 0},
    ],
    ids=["a reconnect", "a reset", "a reconnect between two looks"],
)
def test_a_robot_that_sets_out_again_at_the_full_rate_is_not_called_slow(gap):
    full, rising = {"realized_rate": 1}, [{"realized_rate": i / 10} for i in range(10)]
    said = banners([full] * 60 + [gap | {"realized_rate": 0}] * 8 + rising + [full] * 50)
    assert not [words for _, words in said if words.startswith("Slower")]
    assert said[-1] == ("Moving", "At the commanded rate.")
