"""`fairness_term="cost"`, which Popularity-v1 has, and `observe_items=False`."""

import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest

from fairrec_gym import InputError, train
from fairrec_gym.engine.batch import Batch
from fairrec_gym.engine.candidates import ITEM_FEATURES
from fairrec_gym.envs.scenario import Scenario
from tests.logs import synthetic

V0, V1 = "FairRec-Synthetic-Popularity-v0", "FairRec-Synthetic-Popularity-v1"


def in_many_orders(env, orders=8, **keywords):
    """(orders, steps) STEP: each row has the same users and items, shuffled within each visit."""
    scenario = Scenario.of(env, action="item", users="test", **keywords)
    visible, rng = scenario.visible, np.random.default_rng(0)
    batch, steps = Batch(scenario.world, orders), []
    batch.deal([visible.splits["test"][: visible.task.visits]] * orders)
    while not batch.all_done:
        items = rng.choice(np.flatnonzero(batch.context().allowed[0]), visible.play.horizon, replace=False)
        steps += [batch.step(column) for column in rng.permuted(np.tile(items, (orders, 1)), axis=1).T]
    return np.hstack(steps)


@pytest.mark.parametrize(
    ("env", "keywords"),
    [
        (V1, {}),
        (V1, {"weights": [7, 5, 3, 2, 1], "fairness_weight": 0.9}),
        (synthetic("-Platform"), {"fairness_term": "cost"}),
        (synthetic("-Platform"), {}),
    ],
)
def test_the_same_items_earn_the_same_in_any_order(env, keywords):
    steps = in_many_orders(env, **keywords)
    assert steps["cost"].sum(1).min() > 0
    for paid in ("reward", "scored"):
        assert np.ptp(steps[paid].sum(1)) < 1e-9


def test_the_papers_term_pays_for_order():
    assert np.ptp(in_many_orders(V0)["scored"].sum(1)) > 0.1


def test_the_term_is_minus_the_cost_and_all_else_is_as_on_v0():
    old, new = in_many_orders(V0), in_many_orders(V1)
    assert all((old[name] == new[name]).all() for name in ("item", "rating", "cost", "eta", "propfair"))
    assert (new["fairness"] == -new["cost"]).all()
    assert new["reward"] == pytest.approx((1 - new["eta"]) * new["relevance"] - new["eta"] * new["cost"])


@pytest.mark.parametrize("attention", [[1, 0.5, 0.25], [1, 1, 0]])
def test_a_slates_term_is_minus_its_cost(attention):
    env = gym.make(V1, action="candidate", slate_size=3, horizon=4, attention=attention, reward="fairness")
    env.reset(seed=0)
    for _ in range(4):
        _, reward, *_, info = env.step(np.array([0, 5, 10]))
        assert reward == pytest.approx(-info["cost"]) == info["fairness"]
    assert reward == pytest.approx(-1)


@pytest.mark.slow
def test_v0_is_made_without_a_warning():
    code = f"import fairrec_gym, gymnasium as gym; gym.envs.registration._find_spec({V0!r})"
    assert not subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stderr


@pytest.mark.parametrize("env", [V1, synthetic("-Platform"), synthetic("-Engagement")])
def test_without_items_the_rest_of_the_observation_is_unchanged(env):
    whole, blind = (gym.make_vec(env, 4, action="candidate", observe_items=flag) for flag in (True, False))
    seen = [envs.reset(seed=0)[0] for envs in (whole, blind)]
    for slots in np.random.default_rng(0).integers(20, size=(20, 4)):
        assert list(seen[1]) == [name for name in seen[0] if name not in ITEM_FEATURES]
        assert all((part == seen[0][name]).all() for name, part in seen[1].items())
        assert seen[1] in blind.observation_space
        seen = [envs.step(slots)[0] for envs in (whole, blind)]
    assert len(seen[0]) - len(seen[1]) == 3


@pytest.mark.parametrize("agent", ["planner", "a2fair"])
def test_an_agent_that_must_tell_items_apart_is_refused(agent):
    with pytest.raises(InputError, match="needs observe_items=True"):
        train(agent, V1, observe_items=False)


@pytest.mark.slow
def test_ranker_ppo_learns_without_items():
    returns = [
        train("ranker-ppo", V1, steps=steps, observe_items=False, candidates=20).evaluate().summary["return"]
        for steps in (64, 20_000)
    ]
    assert returns[1] > returns[0] + 0.3
