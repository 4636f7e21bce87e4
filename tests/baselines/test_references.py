import numpy as np
import pytest

import fairrec_gym
from fairrec_gym import train
from fairrec_gym.baselines.bandits import LinUCB
from tests.logs import CUSTOM, SYNTHETIC, small_log, synthetic

pytestmark = pytest.mark.filterwarnings("ignore:This world has only")

VISIBLE = {"options": {"predictor": "visible"}}
# Precision on one world, from an independent prototype that rounded its ratings.
PROTOTYPE = {
    "ml-100k": {
        "random": 0.430,
        "most-popular": 0.653,
        "top-rated": 0.807,
        "mf": 0.808,
        "quota": 0.817,
        "oracle": 0.941,
    },
    "ml-1m": {
        "random": 0.412,
        "most-popular": 0.750,
        "top-rated": 0.833,
        "mf": 0.843,
        "quota": 0.852,
        "oracle": 0.944,
    },
}


@pytest.mark.parametrize(("name", "env"), [("ml-100k", "FairRec-ML100K-v0"), ("ml-1m", "FairRec-ML1M-v0")])
def test_the_references_land_near_a_prototypes_and_in_its_order(name, env, real_data):
    real_data(name)
    found = {agent: train(agent, env).evaluate().summary for agent in PROTOTYPE[name]}
    assert {agent: summary["precision"] for agent, summary in found.items()} == pytest.approx(
        PROTOTYPE[name], abs=0.05
    )
    random, popular, top, mf, quota, oracle = (summary["return"] for summary in found.values())
    assert random < popular < min(top, mf) and max(top, mf) < quota < oracle
    assert found["quota"]["propfair"] == pytest.approx(5 * np.log(1.2))


def test_quota_meets_unequal_targets_exactly():
    groups = train("quota", SYNTHETIC, weights=[5, 4, 3, 2, 1]).evaluate().groups
    assert list(groups["exposure"]) == pytest.approx(list(groups["target"]))


def test_quota_carries_on_when_a_group_runs_out():
    suppliers = {item: "tiny" if item == 1 else f"big {item % 2}" for item in range(1, 61)}
    result = train("quota", CUSTOM, ratings=small_log(), groups=suppliers).evaluate()
    counts = result.steps.groupby(["user", "group"]).size().unstack(fill_value=0)
    assert result.summary["disallowed"] == 0 and counts["tiny"].max() == 1
    assert (counts["big 0"] - counts["big 1"]).abs().max() <= 1


def test_quota_repeats_no_group_when_there_are_more_than_steps():
    steps = train("quota", SYNTHETIC, groups="popularity", group_count=200).evaluate().steps
    assert set(steps.groupby("user")["group"].nunique()) == {15}


def test_quota_reaches_hundreds_of_suppliers_on_the_platform():
    result = train("quota", synthetic("-Platform"), group_count=300, weights=list(range(100, 400))).evaluate()
    assert result.summary["disparity"] < 0.1 and result.groups["exposure"].min() > 0


def test_price_is_tuned_to_the_reward_on_validation_users():
    runs = [
        train("price", synthetic("-Popularity"), fairness_weight=weight, **VISIBLE) for weight in (0.05, 0.9)
    ]
    assert runs[0].agent.hyperparameters["strength"] < runs[1].agent.hyperparameters["strength"]


def test_mmr_beats_price_where_users_tire(real_data):
    real_data("ml-100k")
    runs = (train(name, "FairRec-ML100K-Engagement-v0", **VISIBLE) for name in ("price", "mmr"))
    price, mmr = (run.evaluate().summary["return"] for run in runs)
    assert mmr > price


def test_linucbs_bound_is_the_plain_formula():
    visible = fairrec_gym.visible(CUSTOM, ratings=small_log())
    root = np.random.default_rng(0).normal(size=(301, 301)) / 17
    inverse, u, e = root @ root.T, visible.user_vectors[3], visible.item_vectors
    x = np.column_stack([e, u * e, np.tile(u, (60, 1)), np.ones(60)])
    expected = e @ u + 2 * np.sqrt(np.einsum("ni,ij,nj->n", x, inverse, x))
    np.testing.assert_allclose(
        LinUCB(visible, explore=2)._upper_bounds(3, inverse, np.ones(60, bool)), expected, atol=1e-4
    )


def test_the_oracle_beats_quota_under_the_published_protocol_too(real_data):
    real_data("ml-100k")
    runs = (train(name, "FairRec-ML100K-v0", protocol="published") for name in ("quota", "oracle"))
    quota, oracle = (run.evaluate().summary["return"] for run in runs)
    assert oracle > quota


@pytest.mark.slow
def test_mmrs_search_finds_all_that_prices_does():
    runs = (train(name, synthetic("-Popularity"), **VISIBLE) for name in ("price", "mmr"))
    price, mmr = (run.evaluate("validation").summary["return"] for run in runs)
    assert mmr >= price - 0.01


@pytest.mark.parametrize("weights", [None, list(range(10, 88))])
def test_quota_reaches_every_group_over_users_when_one_visit_cannot(weights):
    result = train("quota", SYNTHETIC, groups="popularity", group_count=78, weights=weights).evaluate()
    assert result.summary["disparity"] < 0.08 and result.groups["exposure"].min() > 0
