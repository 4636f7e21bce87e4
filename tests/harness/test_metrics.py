import numpy as np
import pytest

import fairrec_gym
from fairrec_gym.harness.metrics import gini, group_spread, ufg


@pytest.mark.parametrize("task", ["Popularity", "Slate"])
@pytest.mark.parametrize("agent", ["quota", "most-popular"])
def test_the_metrics_within_groups_are_those_of_the_steps(task, agent):
    result = fairrec_gym.train(agent, f"FairRec-Synthetic-{task}-v0").evaluate()
    groups = result.groups.set_index("group")
    spreads = []
    for name, row in groups.iterrows():
        steps = result.steps[result.steps["group"] == name]
        shares = steps["item"].value_counts(normalize=True)
        effective = 1 / (shares**2).sum() if len(steps) else 0
        precision = steps.loc[steps["rating"].notna(), "hit"].mean()
        expected = pytest.approx([len(shares), effective, precision], nan_ok=True)
        assert row[["distinct_items", "effective_items", "precision"]].tolist() == expected
        spreads.append(effective / row["items"])
    assert result.summary["group_spread"] == pytest.approx(min(spreads))
    assert result.summary["worst_off"] == pytest.approx((groups["exposure"] / groups["target"]).min())


def test_never_showing_a_group_is_the_lowest_spread():
    env = "FairRec-Synthetic-Popularity-v0"
    bands = fairrec_gym.visible(env).groups
    result = fairrec_gym.evaluate(lambda _, now: now.best(bands == now.step[:, None] % 4), env, action="item")
    assert result.groups["distinct_items"].gt(0).tolist() == [True, True, True, True, False]
    assert result.summary["group_spread"] == 0


def test_a_group_that_is_owed_nothing_need_not_be_shown():
    shown, groups = np.array([3, 0, 1, 1]), np.array([0, 0, 2, 2])
    assert group_spread(shown, groups, np.array([0.5, 0, 0.5, 0])) == 0.5
    assert group_spread(shown, groups, np.array([0.5, 0, 0.4, 0.1])) == 0


def test_gini_and_ufg_at_their_limits():
    counts = np.random.default_rng(0).integers(0, 9, 30)
    assert gini(counts) == pytest.approx(np.abs(counts[:, None] - counts).mean() / (2 * counts.mean()))
    assert (gini(np.ones(7)), ufg(0.9, 1.0)) == (0, np.inf)
