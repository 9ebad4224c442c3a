"""The unscored episodes in which the engine learns the robot."""

import json
from dataclasses import replace

import numpy as np
import pytest

from freespeed.errors import FreeSpeedError
from freespeed.evaluation import Cell, Task, evaluate, table
from freespeed.evaluation.cells import MAX_EPISODES
from freespeed.evaluation.learning import WARM_UP_SEEDS, in_words
from freespeed.evaluation.runner import MAX_SEED
from tests.evaluation import cart

CART = Task(f"{cart.__name__}:env", f"{cart.__name__}:policy", "cart.toml", 80)
FAST = Cell("guarded", 2, 2, latency=100)


@pytest.fixture
def lines(project):
    """Evaluates, and returns the rows and all the lines of the results file."""
    (project / "cart.toml").write_text(cart.PROFILE)

    def lines(*cells, file="results.jsonl", task=CART, **options):
        rows = evaluate(task, cells, results=file, **options)
        return rows, list(map(json.loads, (project / file).read_text().splitlines()))

    return lines


def by_name(found):
    return {(line["key"], line["seed"]): line["episode"] for line in found}


def test_scored_episodes_begin_with_what_was_learnt_and_the_table_says_what(lines):
    (warm, cold), found = lines(*(Cell("guarded", 4, 1, warm_ups=count) for count in (3, 0)))
    assert [line["seed"] for line in found if line.get("warm_up")] == [*WARM_UP_SEEDS]
    assert warm.real_time_rate > 1.1 * cold.real_time_rate
    assert (warm.episodes, cold.learnt) == (1, {})
    assert warm.learnt["cart"]["lag"] == pytest.approx(cart.LAG, rel=0.1)
    assert "cart: it follows its commands with a lag of 0.2" in table([warm, cold])


def test_an_episode_repeats_in_any_order_and_process_and_after_a_resume(lines, project):
    rows, found = lines(FAST)
    lines(replace(FAST, episodes=1), file="later.jsonl", seed=1)
    assert by_name(lines(FAST, file="later.jsonl")[1]) == by_name(found)
    assert by_name(lines(FAST, file="two.jsonl", processes=2)[1]) == by_name(found)
    (project / "cut.jsonl").write_text("".join(json.dumps(line) + "\n" for line in found[:2]))
    assert lines(FAST, file="cut.jsonl") == (rows, found)


def test_each_warm_up_episode_goes_on_from_the_last(lines):
    warm_ups = [line["episode"] for line in lines(FAST)[1] if line.get("warm_up")]
    first, second, third = (len(episode["learnt"][0]["lags"]) for episode in warm_ups)
    assert first < second < third


def test_there_is_none_where_it_cannot_help(lines, project):
    lines(Cell("guarded", 1, 1), Cell("vanilla", 2, 1), Cell("vanilla", 2, 1, warm_ups=0))
    (project / "cart.toml").write_text("learn = false" + cart.PROFILE)
    (row,), found = lines(Cell("guarded", 2, 1))
    assert (row.learnt, [line["seed"] for line in found]) == ({}, [0] * 5)


def test_no_seed_of_a_warm_up_can_be_scored():
    assert WARM_UP_SEEDS[0] >= MAX_SEED + MAX_EPISODES


@pytest.mark.parametrize("count", [-1, 4, 1.5])
def test_a_cell_takes_up_to_three(count):
    with pytest.raises(FreeSpeedError, match="warm_ups must be 0 to 3"):
        Cell("guarded", 2, warm_ups=count)


def test_the_policy_is_reset_and_its_frames_are_forgotten_before_each_episode(lines, monkeypatch):
    class Policy:
        history, plan = 2, staticmethod(cart.policy())

        def reset(self, seed):
            seen[seed] = []
            self.frames = seen[seed]

        def __call__(self, frames):
            self.frames.append(frames)
            return self.plan(frames[-1])

    seen = {}
    monkeypatch.setattr(cart, "policy", Policy)
    lines(FAST, tag="frames")
    assert list(seen) == [*WARM_UP_SEEDS, 0, 1]
    assert all(np.array_equal(*frames[0]) for frames in seen.values())


@pytest.mark.parametrize(
    ("fault", "cause"), [(lambda: 1 / 0, "ZeroDivision"), (list, "reset must")]
)
def test_a_fault_in_a_warm_up_names_it(lines, monkeypatch, fault, cause):
    def reset(self, *, seed):
        return fault() if seed == WARM_UP_SEEDS[1] else sound(self, seed=seed)

    sound = cart.Cart.reset
    monkeypatch.setattr(cart.Cart, "reset", reset)
    with pytest.raises(FreeSpeedError, match=f"^warm-up episode 2 of guarded at rate 2 .*{cause}"):
        lines(FAST)


def test_the_notes_count_only_scored_episodes(lines, caplog):
    lines(
        Cell("guarded", 0.2, 1), task=Task("rail:impatient_env", "rail:policy", "increments.toml")
    )
    assert "cut 1 of 2 episodes short" in caplog.text


def test_every_figure_has_its_words():
    arm = {"lag": 0.2, "delay": 0.05, "top_speed": (1.5, 0.0)}
    assert in_words({"arm": arm, "base": {"lag": 0.0, "delay": 0.0}}) == [
        "arm: it follows its commands with a lag of 0.2 s, after a delay of 0.05 s; "
        "its columns' top speeds, in units a second, are 1.5, unknown",
        "base: it follows its commands with no lag",
    ]
