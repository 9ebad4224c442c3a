"""`freespeed explain` on a running sidecar."""

import json

import pytest

from freespeed.errors import FreeSpeedError
from freespeed.explain import keeper
from freespeed.explain.forecast import forecast
from freespeed.explain.track import Track
from freespeed.recording.reader import read_runs
from freespeed.recording.track import last_track
from freespeed.service.access import Access
from freespeed_client import AccessDeniedError, OperatorClient, PolicyClient
from tests.arms import Arm, Onward
from tests.service.common import lockstep, straight
from tests.support import error_of, in_background, run


def test_a_sidecar_and_its_recording_give_the_same_forecast(sidecar, stack, tmp_path):
    running, arm = sidecar("ur5", record=tmp_path / "flight.mcap"), Arm(7, 20, lag=0.1, wall=1.0)
    assert "run an episode first" in error_of(run("explain", "--address", running.address))
    operator = stack.enter_context(OperatorClient(running.address))
    in_background(stack.enter_context(PolicyClient(running.address)).serve, Onward(0.02))
    with lockstep(running.address, state=arm.state, observation=arm.observe) as driver:
        for _ in range(70):
            arm.send(driver.step().action)
    operator.reset()
    operator.limit("door", 0.5)
    live = Track.from_json(operator.track())
    found = json.loads(run("explain", "--address", running.address, "--json").stdout)
    assert found["notes"][-1] == "For now, the limit 'door' allows 0.5x."
    assert "contact" in [loss["cause"] for loss in found["losses"]]
    running.stop()
    recorded = last_track(read_runs([tmp_path / "flight.mcap"]))
    assert (recorded.motion, recorded.profile) == (live.motion, live.profile)
    assert found["rates"]["4"] == round(forecast(recorded, 4).rate, 2)


@pytest.mark.parametrize(
    ("bound", "value"), [("_KEPT_CHUNKS", 4), ("_KEPT_NUMBERS", 280), ("_KEPT_SECONDS", 0.95)]
)
def test_a_sidecar_keeps_only_its_last_chunks(sidecar, stack, monkeypatch, bound, value):
    monkeypatch.setattr(keeper, bound, value)
    running = sidecar()
    policy = stack.enter_context(PolicyClient(running.address))
    with lockstep(running.address) as driver:
        for _ in range(8):
            policy.submit(straight())
            for _ in range(10):
                driver.step()
    track = Track.from_json(stack.enter_context(OperatorClient(running.address)).track())
    assert [len(passage.contact) for passage in track.motion.passages] in ([30], [40])


def test_a_viewer_may_ask_and_a_limit_may_not(sidecar, stack):
    address = sidecar(access=Access({"viewer": "v" * 16, "limit": "l" * 16})).address
    assert stack.enter_context(OperatorClient(address, token="v" * 16)).track() == "null"
    with pytest.raises(AccessDeniedError):
        stack.enter_context(OperatorClient(address, token="l" * 16)).track()


def test_a_track_of_another_release_is_refused():
    with pytest.raises(FreeSpeedError, match="of another release"):
        Track.from_json('{"motion": 1}')
