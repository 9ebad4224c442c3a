"""The closed-loop benchmark's runner, tables and policies, without its simulators."""

import numpy as np
import pytest

from benchmarks.closed_loop import meta_world, parts, rows, run
from benchmarks.closed_loop.meta_world.policies import Policy as MetaWorldPolicy
from benchmarks.closed_loop.pusht_pixels.policy import Policy as PixelPolicy
from benchmarks.closed_loop.tables import tables
from freespeed.evaluation import Cell, Task
from freespeed.evaluation.random_factor import seeded_rule
from freespeed.motion.profile_files import load_profile
from tests.evaluation import cart


def save(folder, part, task, success, real_time_rate, rate=4.0, rates=None):
    row = {"task": task, "label": "", "rate": rate, "latency": 100.0, "reference_success": 1.0}
    row |= {"success": success, "real_time_rate": real_time_rate}
    rows.save(folder, part, task, [row], rates)


@pytest.fixture
def cart_as_can(tmp_path, monkeypatch):
    """The task `can` is a cart that needs no simulator, and results/ is an empty folder."""
    (tmp_path / "cart.toml").write_text(cart.PROFILE)
    (tmp_path / "results").mkdir()
    task = Task(f"{cart.__name__}:env", f"{cart.__name__}:policy", tmp_path / "cart.toml", 200)
    monkeypatch.setitem(parts.TASKS, "can", task)
    monkeypatch.setattr(run, "RESULTS", tmp_path / "results")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("part", parts.PARTS.values(), ids=parts.PARTS)
def test_every_trial_has_a_rule_that_fits_its_profile(part):
    for name in part.tasks:
        for trial in part.trials(name):
            seeded_rule(trial.cell.rule, trial.profile or load_profile(parts.task_of(name).profile))


def test_an_ablation_can_change_the_profile(monkeypatch):
    shorter = parts.Ablation(2.0, change=lambda fields: fields | {"horizon": 6})
    monkeypatch.setattr(parts, "ABLATIONS", {"The horizon": shorter})
    whole, changed = parts.PARTS["ablations"].trials("push")
    assert whole.cell == changed.cell
    assert (whole.profile, changed.profile.horizon) == (None, 6)


@pytest.mark.usefixtures("cart_as_can")
def test_the_reference_does_not_wait_for_replies(tmp_path):
    trial = parts.Trial(Cell("vanilla", 1.0, 2, latency=200.0))
    (row,) = run.measure("can", [trial], 0, 1, tmp_path / "episodes.jsonl")
    assert row["success"] == 1
    assert row["real_time_rate"] < 0.9


@pytest.mark.usefixtures("cart_as_can")
def test_a_trial_run_prints_its_tables_and_saves_none(capsys):
    run.main(["--parts", "real_time", "--tasks", "can", "--episodes", "1", "--processes", "1"])
    assert "| `can` | 100 |" in capsys.readouterr().out
    assert not list(run.RESULTS.iterdir())


def test_saving_replaces_only_the_rows_of_that_task_and_those_rates(tmp_path):
    save(tmp_path, "real_time", "push", 0.1, 1.0)
    save(tmp_path, "real_time", "can", 0.2, 1.0)
    save(tmp_path, "real_time", "can", 0.3, 1.0, rate=2.0, rates=[2.0])
    assert [row["success"] for row in rows.read(tmp_path, "real_time")] == [0.2, 0.3, 0.1]
    save(tmp_path, "real_time", "can", 0.4, 1.0)
    assert [row["success"] for row in rows.read(tmp_path, "real_time")] == [0.4, 0.1]


def test_the_mean_leaves_out_pixels_and_says_when_a_task_has_no_rate(tmp_path):
    save(tmp_path, "real_time", "can", 1.0, 2.0)
    save(tmp_path, "real_time", "push", 0.8, 1.0)
    save(tmp_path, "real_time", "hammer", 0.0, None)
    save(tmp_path, "real_time", "pusht_pixels", 0.5, 3.0)
    assert tables(tmp_path).splitlines()[-4:] == [
        "| Mean of 3 | 100.0 | 60.0, 1.50 (of 2) |",
        "| Most points lost |  | 100, `hammer` |",
        "| Lowest rate |  | none, `hammer` |",
        "| `pusht_pixels` | 100 | 50, 3.00 |",
    ]


def test_the_saved_results_can_be_printed():
    assert "| `freespeed` |" in tables(run.RESULTS)


@pytest.mark.parametrize("name", meta_world.NAMES)
def test_each_meta_world_policy_has_its_weights(name):
    chunk = MetaWorldPolicy(name)(np.zeros(13, np.float32))
    assert chunk.shape == (24, 4)
    assert np.isfinite(chunk).all()


def test_the_pixel_policy_repeats_by_seed_and_depends_on_the_frame():
    policy, chunks = PixelPolicy(), []
    for left in (20, 20, 60):
        pixels = np.full((96, 96, 3), 255, np.uint8)
        pixels[40:46, left : left + 22] = 140
        policy.reset(0)
        chunks.append(policy({"pixels": pixels, "agent_pos": np.array([256.0, 400.0])}))
    assert chunks[0].shape == (16, 2)
    assert np.array_equal(chunks[0], chunks[1])
    assert not np.allclose(chunks[0], chunks[2], atol=1)
