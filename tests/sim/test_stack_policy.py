import subprocess
import sys

import numpy as np
import pytest

from freespeed.errors import FreeSpeedError
from freespeed.sim import make_env, make_policy
from freespeed.sim.flow import FlowPolicy
from freespeed.sim.policy import WEIGHTS, StackPolicy
from freespeed.sim.task import HORIZON


def succeeds(env, policy, seed):
    observation, _ = env.reset(seed=seed)
    policy.reset(seed)
    for _ in range(25):
        for row in policy(observation)[:HORIZON]:
            observation, _, terminated, _, _ = env.step(row)
            if terminated:
                return True
    return False


def test_the_shipped_policy_stacks_the_cube():
    env, policy = make_env(), make_policy()
    assert sum(succeeds(env, policy, seed) for seed in range(40)) >= 38
    assert WEIGHTS.stat().st_size <= 2_000_000


def test_chunks_are_sampled_from_the_seed():
    observation, _ = make_env().reset(seed=0)
    policy = make_policy()
    policy.reset(5)
    chunk = policy(observation)
    assert chunk.shape == (24, 7)
    assert set(chunk[:, 6]) <= {-1.0, 1.0}
    assert not np.array_equal(policy(observation), chunk)
    policy.reset(5)
    np.testing.assert_array_equal(policy(observation), chunk)


def test_an_unfamiliar_state_is_far_from_the_training_vectors():
    observation, _ = make_env().reset(seed=0)
    policy = make_policy()

    def distance(seen):
        offsets = policy.training_conditioning - policy.conditioning(seen)
        return np.linalg.norm(offsets, axis=1).min()

    assert distance({**observation, "tilt": np.array([0.5, 0.5])}) > 3 * distance(observation)


def test_a_conditioning_vector_of_the_wrong_size_is_refused():
    with pytest.raises(FreeSpeedError, match=r"not \(2,\)"):
        FlowPolicy(WEIGHTS)([0.0, 1.0])


def test_inference_imports_no_simulator_and_no_torch():
    script = "import sys, freespeed.sim; freespeed.sim.make_policy(); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"torch", "mujoco", "gymnasium", "PIL"} & set(modules)


def test_a_fitted_flow_follows_its_conditioning_and_keeps_both_modes(tmp_path):
    pytest.importorskip("torch", reason="training needs the 'train' extra")
    from freespeed.sim.fit import fit_flow

    rng = np.random.default_rng(0)
    vectors = rng.uniform(10, 20, (2000, 1))
    chunks = np.hstack([vectors, rng.choice([-1, 1], (2000, 1))])[:, None]
    fit_flow(vectors, chunks, tmp_path / "flow.npz", seed=0, steps=2000, width=48, depth=3)
    policy = FlowPolicy(tmp_path / "flow.npz")
    samples = np.array([policy([12.0])[0] for _ in range(100)])
    assert np.median(samples[:, 0]) == pytest.approx(12, abs=0.3)
    assert (samples[:, 1] > 0.7).sum() > 25
    assert (samples[:, 1] < -0.7).sum() > 25


def test_the_training_script_writes_weights_that_load(tmp_path):
    pytest.importorskip("torch", reason="training needs the 'train' extra")
    from freespeed.sim.train import train

    train(tmp_path / "stack.npz", episodes=2, steps=40)
    observation, _ = make_env().reset(seed=0)
    assert np.isfinite(StackPolicy(tmp_path / "stack.npz")(observation)).all()
