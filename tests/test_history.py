"""Frames lie one source step apart, whatever the rate."""

import numpy as np
import pytest

from freespeed import load_profile
from freespeed.errors import FreeSpeedError
from freespeed.evaluation.episode import run_episode
from freespeed_client import ClientError, Command, DriverClient, History, OperatorClient
from tests.adapters.common import Policy, client_of, fails
from tests.adapters.servers.gr00t import Gr00tServer
from tests.adapters.test_serving import GROUPS


def seen_at(position):
    return {
        "state": np.array([position, -2 * position], np.float32),
        "camera": {"rgb": np.full((4, 4, 3), round(10 * position), np.uint8)},
        "depth": np.full((16, 16), float(position)),
        "prompt": f"at {position}",
    }


def command(position, episode=1, hold=False):
    return Command(None, hold, "", 1, episode, position, 0.0, 1.0, 0.2)


def test_numbers_are_interpolated_and_images_are_the_nearest():
    history = History(3)
    for position in (0, 3, 6):
        frames = history.add(seen_at(position), command(position))
    wanted = np.array([[4, -8], [5, -10], [6, -12]], np.float32)
    np.testing.assert_allclose(frames["state"], wanted, strict=True)
    assert frames["camera"]["rgb"][:, 0, 0, 0].tolist() == [30, 60, 60]
    assert frames["depth"][:, 0, 0].tolist() == [3, 6, 6]
    assert frames["prompt"] == "at 6"


@pytest.mark.parametrize("stride", [0.001, 0.3, 1, 2.7])
def test_frames_may_lie_anywhere_and_few_observations_are_kept(stride):
    history = History((-4, 0))
    for position in np.arange(0, 12, stride):
        history.note(np.array([position]), position)
    assert history.stacked()[:, 0] == pytest.approx([position - 4, position])
    assert len(history._recent.times) < 25


def test_at_1x_the_frames_are_the_observations_themselves_though_their_buffer_is_reused():
    history, buffer = History(2), np.zeros(2)
    for position, value in enumerate(values := np.random.default_rng(0).normal(size=(5, 2))):
        buffer[:] = value
        frames = history.add(buffer, position)
    assert np.array_equal(frames, values[-2:])


@pytest.mark.parametrize("after", [None, command(9, episode=2), 0.5])
def test_a_new_episode_clears_it(after):
    history = History(2)
    history.note([1.0], command(8))
    assert history.add([5.0], after).tolist() == [[5], [5]]


def test_a_robot_that_is_held_is_seen_to_stand_still():
    history = History(2)
    history.note([0.0], command(0))
    history.note([1.0], command(1))
    assert history.add([1.0], command(1, hold=True)).tolist() == [[1], [1]]


def test_a_fast_drivers_hold_counts_for_its_share_of_a_source_step():
    history = History(2, tick=0.25)
    history.note([0.0], command(0))
    history.note([1.0], command(1))
    assert history.add([1.0], command(1, hold=True)).tolist() == [[0.25], [1]]
    with pytest.raises(ClientError, match="tick must be a number above 0"):
        History(2, tick=0)


@pytest.mark.parametrize("frames", [0, -1, 10**12, 2.0, "2", (), (0, 1), (-101, 0), (0.5,)])
def test_frames_that_cannot_be_had_are_refused(frames):
    with pytest.raises(ClientError, match="frames must be a count from 1 to 101"):
        History(frames)


def test_a_shape_that_changes_is_named():
    history = History(2)
    history.note({"state": [0.0]}, 0)
    with pytest.raises(ClientError, match="'state' has changed its shape"):
        history.add({"state": [0.0, 1.0]}, 1)


class Rail:
    """Goes exactly where it is told."""

    def reset(self, seed):
        self.x = 0.0
        return np.array([self.x]), {}

    def step(self, action):
        self.x += action[0]
        return np.array([self.x]), 0, False, False, {"is_success": self.x > 5}


@pytest.mark.parametrize(("rate", "latency"), [(0.3, 0), (3.0, 0), (1.5, 100)])
def test_eval_shows_a_policy_the_speed_of_1x(rate, latency):
    policy = Policy(np.tile([0.1, 0, 0, 0, 0, 0, 1], (24, 1)))
    policy.history = 2
    run_episode(Rail(), policy, load_profile("libero-wide"), "guarded", rate, 0, 400, latency)
    speeds = [float(np.diff(frames[:, 0])[0]) for frames in policy.seen]
    assert speeds[0] == 0
    assert speeds[1:] == pytest.approx([0.1] * max(3, len(speeds) - 1))
    policy.history = 0
    with pytest.raises(FreeSpeedError, match="the policy's history: frames must be"):
        run_episode(Rail(), policy, load_profile("libero-wide"), "guarded", rate, 0, 400)


def test_a_gr00t_server_gets_the_frames_that_its_config_asks_for(serve, stack):
    policy = Policy(np.tile([0.1, 0, 0, 0, 0, 0, 1], (10, 1)))
    wanted = {"video": [-4, 0], "state": [-2, -1, 0]}
    server = stack.enter_context(Gr00tServer(policy, groups=GROUPS, delta_indices=wanted))
    url = f"{server.url}?gripper=unchanged&rename=joints:state.arm"
    served = serve("--profile", "libero-wide", "--rule", "vanilla", "--policy", url)
    stack.enter_context(OperatorClient(served.address)).set_rate(2)
    driver = stack.enter_context(DriverClient(served.address, clock="driver", lockstep=True))

    def drive(start, steps):
        x = start
        for _ in range(steps):
            image = np.full((4, 4, 3), round(10 * x), np.uint8)
            seen = {"video.front": image, "joints": np.array([x]), "prompt": "go"}
            x += driver.step(observation=seen).action[0]
        last = policy.seen[-1]
        return last["state"]["arm"].ravel(), last["video"]["front"][0, :, 0, 0, 0].tolist()

    states, images = drive(0.0, 11)
    assert states == pytest.approx([1.8, 1.9, 2.0])
    assert images == [16, 20]
    driver.reset()
    states, images = drive(7.0, 1)
    assert (states.tolist(), images) == ([7, 7, 7], [70, 70])


def test_a_gr00t_server_that_wants_the_future_is_refused():
    with (
        Gr00tServer(Policy(), delta_indices={"state": [0, 1]}) as server,
        client_of(server.url) as client,
        fails("malformed", "delta_indices: frames must be"),
    ):
        client.connect()


def test_a_rotation_that_is_spelt_anew_is_not_interpolated_through_another():
    turn, history = np.array([0.5, 0.5, -0.5, 0.5]), History(2)
    history.note(np.r_[0.0, 3.13, turn, 0.05], 0)
    frames = history.add(np.r_[3.0, -3.13, -turn, 6.25], 3)
    assert frames[0] == pytest.approx([2, -3.13, *-turn, 6.25])
