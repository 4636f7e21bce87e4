"""What every agent in the zoo must do."""

from functools import cache

import pandas as pd
import pytest

from fairrec_gym import evaluate, train
from fairrec_gym.harness import rollout
from fairrec_gym.harness.agent import learns
from fairrec_gym.harness.registry import build_agent, online_agents
from fairrec_gym.testing import check_agent
from tests.logs import CUSTOM, SYNTHETIC, small_log, synthetic

pytestmark = pytest.mark.slow

POPULARITY = synthetic("-Popularity")
STEPS = {"ddpg": 12_000, "td3": 12_000, "ppo": 12_000, "maskable-ppo": 12_000, "candidate-sac": 24_000}
# Under this weight the setting that it starts from is far from the best.
KEYWORDS = {name: {"fairness_weight": 0.02} for name in ("price", "mmr", "fairco", "p-mmf", "frank-wolfe")}
# With its anchor it starts as `mf`, which leaves little to gain.
OPTIONS = {"drr": {"anchor": 0}}
# In its own reward, over its untrained self, which is `mf` or better.
GAINS = {"linucb": 0.05, "planner": 0.05}


@cache
def earned(agent, env=SYNTHETIC):
    return train(agent, env, steps=20_000).evaluate().summary["return"]


@pytest.mark.parametrize("name", online_agents())
def test_it_passes_the_check_learns_and_scores_the_same_at_any_batch_size(name, monkeypatch):
    options = OPTIONS.get(name, {})
    run = check_agent(name, POPULARITY, STEPS.get(name, 8000), options=options, **KEYWORDS.get(name, {}))
    result = run.evaluate()
    assert result.summary["disallowed"] == 0 and result.reads_hidden == (name in ("oracle", "ceiling"))
    if learns(run.agent):
        untrained = evaluate(build_agent(type(run.agent), run.scenario, 0, options), POPULARITY)
        if name == "lagrangian-ppo":  # It gives up reward to keep its bound.
            assert result.summary["cost"] <= 0.1 < untrained.summary["cost"]
        else:
            assert result.users["reward"].mean() > untrained.users["reward"].mean() + GAINS.get(name, 0.2)
    elif name != "random":
        assert (
            result.summary["precision"] > train("random", POPULARITY).evaluate().summary["precision"] + 0.05
        )
    monkeypatch.setattr(rollout, "_MOST_ROWS", 64)
    assert run.evaluate().summary["return"] == pytest.approx(result.summary["return"], abs=0.01)


@pytest.mark.parametrize("name", online_agents())
@pytest.mark.filterwarnings("ignore:This world has only")
def test_it_is_repeatable_from_its_seed(name):
    keywords = {"ratings": small_log(), "steps": 2600, "seed": 3, "horizon": 3}
    first, second = (train(name, CUSTOM, **keywords).evaluate() for _ in range(2))
    pd.testing.assert_frame_equal(first.steps, second.steps)


@pytest.mark.parametrize("task", ["-Popularity", "-Platform", "-Engagement"])
def test_item_ranker_beats_the_agents_that_lack_its_predictor(task):
    rivals = [earned(name, synthetic(task)) for name in ("quota", "bandit")]
    assert earned("item-ranker", synthetic(task)) > max(rivals)


@pytest.mark.parametrize(
    "name",
    [
        "stable_baselines3:A2C",
        "stable_baselines3:DQN",
        "sb3_contrib:MaskablePPO",
        "sb3_contrib:ARS",
        "sb3_contrib:CrossQ",
    ],
)
def test_an_sb3_class_works_as_it_is(name):
    small = {"MaskablePPO": {"n_steps": 64}, "CrossQ": {"batch_size": 8, "policy_kwargs": {"net_arch": [8]}}}
    options = small.get(name.partition(":")[2], {})
    run = check_agent(name, steps=150, horizon=2, options=options)
    assert run.record["steps_taken"] >= 150 and run.agent.updates > 0
