"""With a plain profile, every way in learns the robot, and then gets further in the same time."""

import numpy as np
import pytest
from gymnasium.spaces import Box
from openpi_client.websocket_client_policy import WebsocketClientPolicy

from freespeed import Retimer, load_profile
from freespeed.lerobot.dial import Dial
from freespeed.ros2.settings import read_settings
from freespeed.ros2.wiring import Wiring
from freespeed.service.config import ANY_PORT
from freespeed_client import OperatorClient
from freespeed_client.robots import drive_env, drive_robot
from tests.adapters.servers.openpi import OpenpiServer
from tests.chore import LAG, METRES, TRAVEL_TIME, Chore, changed, figures
from tests.engine.robots import Servo
from tests.proxy.harness import Harness
from tests.service.common import lockstep

RATE, TICKS = 3, 160


class Ways:
    """Each method does the `chore` for TICKS in one way. Afterwards there is a `status`."""

    def __init__(self, stack, sidecar, profile):
        self._stack, self._sidecar, self.chore = stack, sidecar, Chore(profile)

    def plan(self, _):
        return self.chore.plan(self.status().source_position)

    def serve(self, **options):
        url = self._stack.enter_context(OpenpiServer(self.plan)).url
        running = self._sidecar(self.chore.profile, policy=url, rate=RATE, **options)
        self.status = self._stack.enter_context(OperatorClient(running.address)).status
        return running

    def driver(self):
        with lockstep(self.serve().address) as driver:
            self.chore.drive(lambda state: driver.step(state, {"x": state}), TICKS)

    def retimer(self, measure=lambda state: state):
        retimer = Retimer(self.plan, self.chore.profile, RATE)
        self.status = retimer.status
        self.chore.drive(lambda state: retimer.step(0, measure(state)), TICKS)

    def lerobot(self):
        dial = Dial(lambda seen: self.plan(seen)[None], self.chore.profile, rate=RATE)
        self.status = dial.retimer.status
        for _ in range(TICKS):
            self.chore.send(dial.step(0, self.chore.state()[None])[0])

    def ros2(self):
        """The node's wiring, to a gripper with a unit of its own. `tests/ros2` has the node."""
        arm, hand = self.chore.profile.groups
        given = {f"groups.{hand.name}.scale": -0.8, f"groups.{hand.name}.offset": 0.8}
        given[f"groups.{arm.name}.scale"] = 1 if arm.targets else METRES
        wiring = Wiring(self.chore.profile, read_settings(given), self.chore.profile.hz)

        def measure(state):
            positions = [*state[:-1], 0.8 - 0.8 * state[-1]]
            return wiring.state(dict(zip(self.chore.profile.column_names, positions, strict=True)))

        self.retimer(measure)

    def gymnasium(self):
        chore = self.chore

        class Env:
            action_space = Box(-np.inf, np.inf, (chore.profile.width,), np.float64)

            def reset(self, seed):
                return chore.state(), {}

            def step(self, action):
                chore.send(action)
                return chore.state(), 0, False, False, {}

        drive_env(Env(), self.serve().address, max_steps=TICKS, state=lambda state: state)

    def observe(self):
        """As the stock client of that robot does."""
        state = self.chore.state()
        return {
            "ur5": {"state": state},
            "libero": {"state": self.chore.libero_state()},
            "droid-velocity": {
                "observation/joint_position": state[:-1],
                "observation/gripper_position": state[-1:],
            },
        }[self.chore.profile.name]

    def openpi(self, **options):
        running = self.serve(proxy=ANY_PORT, proxy_steps=3, **options)
        client = WebsocketClientPolicy(f"ws://{running.proxy_address}")
        self._stack.callback(client._ws.close)
        while self.chore.ticks < TICKS:
            for action in client.infer(self.observe())["actions"]:
                self.chore.send(action)

    def vla_eval(self, **options):
        running = self.serve(proxy=ANY_PORT, proxy_protocol="vla-eval", **options)
        with Harness(f"ws://{running.proxy_address}") as harness:
            for _ in range(TICKS):
                self.chore.send(harness.act(**self.observe()))


def assert_learnt(status):
    found = figures(status)
    assert status.response == "agrees"
    assert found["lag"] + found["delay"] == pytest.approx(LAG, abs=0.04)
    assert 0.9 * TRAVEL_TIME <= found["travel_time"] <= 2.1 * TRAVEL_TIME
    assert "top_speed" not in found


@pytest.mark.parametrize(
    ("way", "profile"),
    [
        *(
            (way, profile)
            for way in ("driver", "retimer", "lerobot", "openpi", "vla_eval")
            for profile in ("ur5", "libero")
        ),
        ("gymnasium", "libero"),
        ("openpi", "droid-velocity"),
        ("ros2", "ur5"),
        ("ros2", "droid-velocity"),
    ],
)
def test_it_learns_and_gets_faster(stack, sidecar, way, profile):
    def status(learn):
        getattr(ways := Ways(stack, sidecar, changed(profile, learn=learn)), way)()
        return ways.status()

    plain, learning = status(False), status(True)
    assert (plain.figures, plain.response) == ((), "none")
    assert_learnt(learning)
    assert learning.source_position > 1.05 * plain.source_position


@pytest.mark.parametrize("way", ["openpi", "vla_eval"])
@pytest.mark.parametrize("width", [7, 8])
def test_a_state_that_may_be_joints_teaches_nothing_of_a_hands_increments(
    stack, sidecar, way, width
):
    """These joints happen to move with the hand, and the last one turns when the fingers close."""
    ways = Ways(stack, sidecar, "libero")
    ways.observe = lambda: {"state": np.r_[ways.chore.state(), 0.04][:width]}
    getattr(ways, way)()
    assert (ways.status().figures, ways.status().response) == ((), "none")


@pytest.mark.parametrize(("width", "names"), [(7, ["travel_time"]), (9, [])])
def test_a_named_state_is_learnt_from_and_its_fingers_only_if_it_has_the_actions_width(
    stack, sidecar, width, names
):
    ways = Ways(stack, sidecar, "libero")
    ways.observe = lambda: {"hand": np.r_[ways.chore.state(), 0, 0][:width]}
    ways.vla_eval(proxy_state=("hand",))
    assert list(figures(ways.status())) == ["lag", "delay", *names]


def test_a_flaw_in_a_state_that_nobody_asked_for_fails_no_vla_eval_episode(stack, sidecar):
    ways = Ways(stack, sidecar, "libero")
    ways.observe = lambda: {"state": np.full(8, np.nan)}
    ways.vla_eval()
    assert ways.status().source_position > TICKS


@pytest.mark.parametrize(("suffix", "response"), [(".pos", "agrees"), (".delta", "none")])
def test_a_lerobot_robot_that_takes_increments_teaches_by_its_positions(
    stack, sidecar, suffix, response
):
    ways = Ways(stack, sidecar, "libero")
    names, chore = [f"{column}{suffix}" for column in range(7)], ways.chore

    class Robot:
        action_features = observation_features = dict.fromkeys(names, float)

        def get_observation(self):
            return dict(zip(names, chore.state(), strict=True))

        def send_action(self, action):
            chore.send([action[name] for name in names])

    def until(command):
        return ways.status().response != "none" or chore.ticks > (40 if response == "none" else 400)

    drive_robot(Robot(), ways.serve().address, until=until)
    assert ways.status().response == response


@pytest.mark.parametrize("rate", [2, 3, 4])
@pytest.mark.parametrize("lag", [None, 0.25])
def test_an_arm_that_runs_on_during_a_slow_predict_never_passes_the_goal(rate, lag):
    """It reaches there and back, so that it has learnt its lag for the later reaches."""
    fields = load_profile("ur5").fields()
    fields["groups"][0]["lag"] = lag
    arm, goal = Servo(np.zeros(7), 0.25), 0.0

    def predict(seen):
        for _ in range(6):  # 0.3 s, in which no command comes.
            arm.run(0.05)
        reach = 0.04 * np.arange(1, 26)
        chunk = np.zeros((25, 7))
        chunk[:, 0] = seen[0] + np.clip(goal - seen[0], -reach, reach)
        return chunk

    retimer = Retimer(predict, changed("ur5", groups=fields["groups"]), rate)
    for goal in (1.5, 0.0) * 3:
        for _ in range(70):
            arm.take(retimer.step(arm.pose, arm.pose).action)
            arm.run(0.05)
        assert arm.pose[0] == pytest.approx(goal, abs=0.01)
    places = np.array(arm.poses)[:, 0]
    assert -1e-9 <= places.min() <= places.max() <= 1.5 + 1e-9
