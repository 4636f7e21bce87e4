import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

import fairrec_gym
from fairrec_gym.world.visible import shrunk_means
from tests.examples.learning import LEARNABLE, STEPS, printed_return, return_to_beat, suite_score
from tests.logs import SYNTHETIC

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]


@pytest.fixture
def last_return(monkeypatch, capsys):
    def run(script, *arguments):
        monkeypatch.setattr(sys, "argv", [script, *map(str, arguments)])
        runpy.run_path(str(ROOT / "examples" / f"{script}.py"), run_name="__main__")
        return printed_return(capsys.readouterr().out)

    return run


def test_a2fairs_example_earns_more_than_it_does_untrained(last_return):
    env_id = "FairRec-Synthetic-Popularity-v1"
    assert last_return("a2fair", env_id, 20_000) > last_return("a2fair", env_id, 0) + 0.2


@pytest.mark.parametrize("script", ["ppo_single_file", pytest.param("torchrl_ppo", marks=pytest.mark.extras)])
def test_an_entrant_learns_in_the_suite(script):
    def score(steps):
        return suite_score(f"examples.{script}:train", "Engagement", steps)

    assert score(STEPS) > 0.3 > score(1)


@pytest.mark.parametrize("script", ["stock_sb3", pytest.param("tianshou_ppo", marks=pytest.mark.extras)])
def test_a_library_learns_to_beat_a_random_candidate(script, last_return):
    assert last_return(script, LEARNABLE, STEPS) > return_to_beat() > last_return(script, LEARNABLE, 0)


def test_stock_ppo_launches_better_than_at_random(last_return):
    env_id = "FairRec-Synthetic-Launch-v0"
    random = fairrec_gym.train("random", env_id, live_items=8, horizon=1, visits=128).evaluate()
    assert (
        last_return("launch", env_id, 40_000)
        > random.summary["return"] + 0.02
        > last_return("launch", env_id, 0)
    )


def test_the_example_agent_earns_more_than_it_does_untrained(last_return):
    untrained = fairrec_gym.train("mf", SYNTHETIC).evaluate().summary["return"]  # Its biases start at 0.
    assert last_return("my_agent") > untrained + 0.1


def test_ease_beats_the_item_means_that_it_starts_from(last_return):
    env_id = "FairRec-Synthetic-Popularity-v1"
    means = fairrec_gym.train("fairco", env_id, options={"predictor": ItemMeans})
    assert last_return("ease") > means.evaluate().summary["return"] + 0.05


class ItemMeans(fairrec_gym.Predictor):
    def scores(self, users):
        return np.tile(shrunk_means(self.visible), (len(users), 1))


def test_the_recurrent_policy_earns_more_than_it_does_untrained(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")
    from recurrent_policy import Recurrent

    trained = fairrec_gym.train(Recurrent, LEARNABLE, steps=8000, horizon=5).evaluate()
    untrained = fairrec_gym.evaluate(Recurrent(fairrec_gym.visible(LEARNABLE, horizon=5)), LEARNABLE)
    assert trained.summary["return"] > untrained.summary["return"] + 0.5


@pytest.mark.extras
def test_the_tuned_bandit_earns_more_than_it_does_untrained(last_return):
    from fairrec_gym.baselines.bandits import ItemBandit

    env_id = "FairRec-Synthetic-Popularity-v1"
    untrained = fairrec_gym.evaluate(ItemBandit(fairrec_gym.visible(env_id)), env_id).summary["return"]
    assert last_return("tune_with_optuna", env_id, 6000, 3) > untrained + 0.2


def test_foresight_pays_on_the_engagement_task(real_data):
    real_data("ml-100k")
    script = runpy.run_path(str(ROOT / "benchmarks" / "foresight.py"))
    greedy, far_sighted = script["compare"](
        script["Scenario"].of("FairRec-ML100K-Engagement-v0", action="item")
    )
    assert far_sighted >= 1.15 * greedy
