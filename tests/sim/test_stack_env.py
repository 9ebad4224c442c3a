import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from freespeed.errors import FreeSpeedError
from freespeed.sim import make_env
from freespeed.sim.demonstrator import Demonstrator, demonstrate
from freespeed.sim.task import CUBE_WIDTH, OPEN_WIDTH, SUCCESS_STEPS, is_stacked


def action(z=0.0, yaw=0.0, gripper=-1.0):
    return np.array([0, 0, z, 0, 0, yaw, gripper])


def repeat(env, row, count):
    return [env.step(row)[0] for _ in range(count)]


def scripted_until(env, condition, seed=0):
    observation, _ = env.reset(seed=seed)
    demonstrator = Demonstrator(np.random.default_rng(seed))
    for _ in range(200):
        observation, *_ = env.step(demonstrator(observation))
        if condition(observation):
            return observation
    pytest.fail("the demonstration never reached the wanted state")


def place_cube_on_block(env, yaw):
    env.reset(seed=0)
    env.data.joint("block").qpos = 0.15, 0, 0.0275, 1, 0, 0, 0
    env.data.joint("cube").qpos = 0.15, 0, 0.0775, np.cos(yaw / 2), 0, 0, np.sin(yaw / 2)


@pytest.mark.filterwarnings("ignore:.*WARN")
def test_follows_the_gymnasium_contract():
    check_env(make_env())


def test_a_seed_repeats_exactly_whatever_ran_before():
    def stacked(env, seed):
        return np.concatenate(list(scripted_until(env, is_stacked, seed).values()))

    env = make_env()
    first = stacked(env, 3)
    assert not np.array_equal(stacked(env, 4), first)
    np.testing.assert_array_equal(stacked(env, 3), first)


def test_the_arm_lags_and_the_fingers_take_time():
    env = make_env()
    start, _ = env.reset(seed=0)
    seen = repeat(env, action(z=-0.5, yaw=0.2, gripper=1), 7)
    moves = np.diff([each["hand"] for each in [start, *seen]], axis=0)[:, 2:]
    np.testing.assert_allclose(moves[-1] / [-0.5 * 0.05, 0.2 * 0.5], 0.25, atol=0.05)
    assert (moves[0] / moves[-1] < 0.7).all()
    assert seen[3]["gripper"][0] > CUBE_WIDTH > seen[6]["gripper"][0]


def test_a_held_arm_keeps_its_cube_until_the_fingers_open():
    env = make_env()
    scripted_until(env, lambda observation: observation["cube"][2] > 0.08)
    held = repeat(env, action(gripper=1), 600)
    np.testing.assert_allclose(held[-1]["hand"], held[20]["hand"], atol=1e-4)
    np.testing.assert_allclose(held[-1]["cube"], held[20]["cube"], atol=0.004)
    dropped = repeat(env, action(), 20)[-1]
    assert dropped["gripper"][0] == pytest.approx(OPEN_WIDTH, abs=0.002)
    assert dropped["cube"][2] == pytest.approx(CUBE_WIDTH / 2, abs=0.002)


def test_lifting_before_the_fingers_have_closed_leaves_the_cube():
    env = make_env()
    scripted_until(env, lambda observation: observation["gripper"][1] > 0)
    lifted = repeat(env, action(z=2, gripper=1), 10)[-1]
    assert lifted["hand"][2] > 0.15
    assert lifted["cube"][2] < 0.03


@pytest.mark.parametrize(("yaw", "counts"), [(0.1, True), (np.pi / 2, True), (0.3, False)])
def test_success_needs_a_square_stack_that_lasts(yaw, counts):
    env = make_env()
    place_cube_on_block(env, yaw)
    steps = [env.step(action()) for _ in range(SUCCESS_STEPS + 1)]
    assert [step[2] for step in steps] == [False] * SUCCESS_STEPS + [counts]
    assert steps[-1][4]["is_success"] is counts


def test_a_stack_in_the_fingers_is_no_success():
    env = make_env()
    scripted_until(
        env, lambda observation: is_stacked(observation) and observation["gripper"][1] < 0
    )
    steps = [env.step(action(gripper=1)) for _ in range(3 * SUCCESS_STEPS)]
    assert is_stacked(steps[-1][0])
    assert not any(step[2] for step in steps)


@pytest.mark.parametrize("bad", [np.zeros(6), np.zeros((1, 7)), action(z=np.nan)])
def test_a_bad_action_is_refused(bad):
    env = make_env()
    env.reset(seed=0)
    with pytest.raises(FreeSpeedError, match="7 finite numbers"):
        env.step(bad)


def test_demonstrations_end_stacked_despite_shoves():
    env = make_env()
    for seed in range(3):
        observation, chunk = list(demonstrate(env, seed))[-1]
        assert is_stacked(observation)
        assert chunk.shape == (24, 7)


def test_the_picture_shows_the_cube_move_onto_the_block():
    def centre(picture, strong, weak):
        pixels = picture.astype(int)
        found = (pixels[..., strong] > 2 * pixels[..., weak]) & (pixels[..., strong] > 165)
        return np.argwhere(found).mean(axis=0)

    env = make_env()
    env.reset(seed=0)
    before = env.render()
    scripted_until(env, lambda seen: is_stacked(seen) and seen["hand"][2] > 0.14)
    after = env.render()
    assert (after.shape, after.dtype) == ((280, 320, 3), np.uint8)
    block = centre(after, 2, 0)
    assert centre(before, 0, 2)[1] < block[1] - 40
    np.testing.assert_allclose(centre(after, 0, 2) - block, [-22, 0], atol=8)
