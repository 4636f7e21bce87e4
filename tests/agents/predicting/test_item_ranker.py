import pytest

import fairrec_gym
from tests.logs import synthetic


def test_it_learns_how_users_tire_and_what_that_costs(real_data):
    real_data("ml-100k")
    run = fairrec_gym.train(
        "item-ranker", "FairRec-ML100K-Engagement-v0", steps=20_000, tiring=0.9, recovery=0.6
    )
    state = run.agent.state()
    assert state["tiring"] == pytest.approx([0.4, 0.9], abs=0.02)
    with_value = run.evaluate().summary["return"]
    run.agent.restore(state | {"value": 0 * state["value"]})
    assert with_value > 1.05 * run.evaluate().summary["return"]


@pytest.mark.slow
def test_the_fairness_weight_moves_it_along_the_trade_off():
    free, bound = (
        fairrec_gym.train("item-ranker", synthetic("-Platform"), steps=1000, fairness_weight=weight)
        .evaluate()
        .summary
        for weight in (0.0, 0.8)
    )
    assert free["precision"] > bound["precision"] and free["disparity"] > 0.1 > bound["disparity"]
