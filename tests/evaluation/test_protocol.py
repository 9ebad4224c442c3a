import json
import sys
from dataclasses import replace
from pathlib import Path

import pytest

import freespeed
from freespeed.errors import FreeSpeedError
from freespeed.evaluation import Cell, Task, evaluate, identity
from freespeed.evaluation.learning import WARM_UP_SEEDS

RAIL = Task("rail:env", "rail:policy", "increments.toml")
CELLS = [Cell("vanilla", 2, 3)]


@pytest.fixture
def added(project):
    """Evaluates, and returns the rows and the episodes that it had to run."""
    results = project / "results.jsonl"
    results.touch()

    def added(task=RAIL, cells=CELLS, **options):
        before = len(results.read_text().splitlines())
        rows = evaluate(task, cells, results=results, **options)
        return rows, [json.loads(line) for line in results.read_text().splitlines()[before:]]

    return added


def test_cells_share_their_seeds_with_one_reference(added):
    cells = [Cell("vanilla", 1, 2), Cell("guarded", 0.5, 2), Cell("ungated", 2, 1)]
    rows, lines = added(cells=cells, seed=7)
    assert [(row.episodes, row.realized_rate) for row in rows] == [(2, 1), (2, 0.5), (1, 2)]
    assert sorted((line["seed"], line["rate"]) for line in lines) == [
        *[(7, 0.5), (7, 1), (7, 2)],
        *[(8, 0.5), (8, 1)],
        *[(seed, 0.5) for seed in WARM_UP_SEEDS],
    ]


def test_the_budget_grows_past_a_time_limit(added, caplog):
    task = replace(RAIL, env="rail:limited_env")
    (slow, lost), lines = added(
        task, [Cell("vanilla", 0.2, 1), Cell("constant:factor=0.1", 0.5, 1)]
    )
    assert (slow.success, slow.realized_rate, lost.success) == (1, 0.2, 0)
    assert lines[-1]["episode"]["steps"] == 30 / 0.5
    assert not caplog.text


def test_a_limit_that_cannot_be_lifted_is_reported(added, caplog):
    (row,), _ = added(replace(RAIL, env="rail:impatient_env"), [Cell("vanilla", 0.2, 2)])
    assert (row.success, row.truncated) == (0, 2)
    assert "cut 2 of 4 episodes short" in caplog.text


def test_a_reference_that_never_succeeds_proves_nothing(added, caplog):
    (row,), _ = added(replace(RAIL, max_steps=20))
    assert (row.success, row.preserves_success) == (1, None)
    assert "never succeeded at 1× in 20 steps" in caplog.text


def test_an_episode_with_a_distance_that_is_not_finite_is_kept(added, project):
    _, lines = added()
    for line in lines:
        line["episode"]["distances"] = [float("nan"), float("inf")]
    (project / "results.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    assert added()[1] == []


def test_only_missing_episodes_are_run(added):
    task = replace(RAIL, policy="rail:noisy_policy")
    rows, lines = added(task)
    assert len(lines) == 6
    assert added(task) == (rows, [])
    more = [Cell("vanilla", 2.0, 4), Cell("guarded", 2, 1)]
    rows, lines = added(task, more)
    assert len(lines) == 3 + len(WARM_UP_SEEDS)
    assert rows == evaluate(task, more)


@pytest.mark.parametrize(("kept", "again"), [(3, 6), (-20, 1), (-1, 0)])
def test_a_torn_line_is_harmless(added, project, kept, again):
    rows, _ = added()
    results = project / "results.jsonl"
    results.write_bytes(results.read_bytes()[:kept])
    resumed, lines = added()
    assert (resumed, len(lines)) == (rows, again)
    assert added() == (rows, [])


@pytest.mark.parametrize(
    "change",
    [{"env": "rail:limited_env", "max_steps": 400}, {"max_steps": 99}, {"settle_steps": 1}],
)
def test_another_task_reuses_nothing(added, change):
    added()
    assert len(added(replace(RAIL, **change))[1]) == 6


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [("weights.txt", "1", "0.5"), ("increments.toml", "4.0", "3.0"), ("rail.py", "3.5", "1.25")],
)
def test_an_edited_file_reuses_nothing(added, project, file, old, new):
    (project / "weights.txt").write_text("1")
    task = replace(RAIL, policy="rail:trained_policy")
    added(task)
    (project / file).write_text((project / file).read_text().replace(old, new))
    del sys.modules["rail"]
    assert len(added(task)[1]) == 6


@pytest.mark.parametrize(
    ("name", "again"),
    [
        ("motion/rules/caps.py", 6),
        ("anywhere/else/new.py", 6),
        ("engine/constants.toml", 6),
        ("engine/__pycache__/engine.cpython-311.pyc", 0),
    ],
)
def test_an_edit_anywhere_in_freespeed_reuses_nothing(added, project, monkeypatch, name, again):
    assert Path(freespeed.__file__).parent == identity._PACKAGE
    monkeypatch.setattr(identity, "_PACKAGE", project / "package")
    file = project / "package" / name
    file.parent.mkdir(parents=True)
    file.write_text("reach = 1")
    added()
    assert added()[1] == []
    file.write_text("reach = 2")
    assert len(added()[1]) == again


def test_rule_options_and_latency_keep_episodes_apart(added):
    added(cells=[Cell("freespeed", 2, 1)])
    assert len(added(cells=[Cell("freespeed:smooth=1.5", 2, 1)])[1]) == 1
    assert len(added(cells=[Cell("freespeed", 2, 1, latency=100)])[1]) == 2


def test_a_policy_that_never_repeats_resumes_only_by_tag(added, caplog):
    task = replace(RAIL, policy="rail:unseeded_policy")
    assert [len(added(task, tag=tag)[1]) for tag in (None, None, "a", "a", "b")] == [6, 6, 6, 0, 6]
    assert "--tag" in caplog.text


def test_another_file_is_not_written_to(project):
    before = (project / "rail.py").read_bytes()
    with pytest.raises(FreeSpeedError, match="not a results file"):
        evaluate(RAIL, CELLS, results="rail.py")
    assert (project / "rail.py").read_bytes() == before


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"env": "rail"}, "not module:factory"),
        ({"env": "nowhere:env"}, "No module named 'nowhere'"),
        ({"env": "rail:nothing"}, "no attribute 'nothing'"),
        ({"env": "rail:policy"}, "not a Gymnasium environment"),
        ({"policy": "rail:env"}, "not a callable policy"),
        ({"policy": "rail:trained_policy"}, "making the policy .*weights.txt"),
        ({"policy": "rail:wide_policy"}, "does not fit the profile"),
        ({"policy": "rail:broken_policy"}, r"rail.py:\d+: KeyError: 'image'"),
        ({"profile": "libero"}, "has 7 columns"),
        ({"max_steps": 0}, "max-steps"),
        ({"settle_steps": -1}, "settle-steps"),
    ],
)
def test_a_bad_task_is_named(project, change, message):
    with pytest.raises(FreeSpeedError, match=message):
        evaluate(replace(RAIL, **change), CELLS)
