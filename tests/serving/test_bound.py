"""The bound holds while serving, even for a price that is far too low."""

import warnings

import numpy as np
import pytest

from fairrec_gym import Recommender
from tests.serving.served import HORIZON, ITEMS, USERS, cost, group_rows, play

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("error:The bound of"),
    pytest.mark.filterwarnings("ignore:This world has only", "ignore:This run did not keep"),
]

BOUND = 0.1
LOOSE = {"predictor": "visible", "strength": 0.002, "bound": BOUND, "suppliers": 4}


def handed_over(recommender, way):
    if way == "visits":
        return [item for user in USERS[:50] for item in play(recommender, user, HORIZON)]
    return recommender.lists(USERS[: 200 // way], way)["item"].tolist()


@pytest.mark.parametrize("is_sold_out", [False, True])
@pytest.mark.parametrize("way", ["visits", 1, 5, 15])
def test_the_cost_stays_within_the_bound(exported, way, is_sold_out):
    recommender = Recommender(exported("price", **LOOSE)[1])
    recommender.retire(ITEMS[::4] if is_sold_out else [])
    targets = np.array([0, 1, 1, 1]) / 3 if is_sold_out else np.full(4, 0.25)
    measured = cost(group_rows(recommender, handed_over(recommender, way)), targets, 5 * HORIZON)
    assert BOUND / 2 < measured < BOUND + 0.015  # It is no stricter than it must be.
    assert recommender.exposure()["target"].tolist() == pytest.approx(targets)
    assert recommender.cost() == pytest.approx(measured)


@pytest.mark.parametrize("at_once", [1, 40])
def test_where_an_episode_is_one_visit_it_holds_for_visits_that_overlap(exported, at_once):
    recommender = Recommender(exported("price", "", **LOOSE)[1])
    visits = []
    for users in np.reshape(USERS[:80], (-1, at_once)):
        turns = []
        for turn in range(HORIZON):
            turns.append([])
            for user in users:
                if not turn:
                    recommender.new_episode()
                turns[-1] += play(recommender, user, 1)
        visits += np.transpose(turns).ravel().tolist()
    assert cost(group_rows(recommender, visits), np.full(4, 0.25), HORIZON) < BOUND + 0.015


def test_it_holds_for_slates_which_also_try_new_items(exported):
    recommender = Recommender(exported("price", slate_size=3, **LOOSE)[1])
    for number in range(6):
        recommender.add_item(f"new{number}", "s1")
    lists = recommender.lists(USERS[:100], 6)
    shares = np.tile(recommender.visible.position_shares, 200)
    assert cost(group_rows(recommender, lists["item"]), np.full(4, 0.25), 60, shares) < BOUND + 0.015
    tried = lists[lists["item"].str.startswith("new")]
    assert 50 <= len(tried) <= 60
    assert (tried["rank"] % 3 == 0).all()


def test_the_cost_outlasts_a_restart_and_starts_again_under_another_bound(exported, tmp_path):
    folder = exported("price", **LOOSE)[1]
    first = Recommender(folder)
    first.lists(USERS[:23], 3)
    first.save_ledger(tmp_path / "ledger.json")
    second = Recommender(folder, tmp_path / "ledger.json")
    assert second.cost() == first.cost() > 0
    assert second.lists(USERS[23:40], 3).equals(first.lists(USERS[23:40], 3))
    other = Recommender(exported("quota", suppliers=4)[1], tmp_path / "ledger.json")
    other.lists(USERS[:70], 1)
    assert other.cost() < BOUND / 2


def test_a_supplier_that_sells_out_is_owed_nothing_until_it_is_back(exported):
    recommender = Recommender(exported("quota", suppliers=4)[1])
    recommender.lists(USERS[:3], 4)
    recommender.retire(ITEMS[::4])
    recommender.lists(USERS[:12], 4)
    recommender.reinstate(ITEMS)
    recommender.lists(USERS[:10], 4)
    groups = recommender.exposure()
    assert groups["shown"][0] == 13
    assert groups["due"].tolist() == pytest.approx([13, 29, 29, 29])


def test_weights_by_size_count_the_items_on_offer(exported):
    recommender = Recommender(exported("quota", suppliers=3, weights="size")[1])
    recommender.retire(ITEMS[:30:3])
    assert recommender.exposure()["target"].tolist() == pytest.approx([0.2, 0.4, 0.4])


@pytest.mark.parametrize(
    ("task", "changes", "eligible", "cause"),
    [
        ("-Platform", {}, set(ITEMS) - set(ITEMS[2::4]), "too little is on offer from s2."),
        ("", {"suppliers": 3}, ITEMS, "an episode has too few showings."),
    ],
)
def test_a_bound_that_cannot_be_kept_is_warned_of_once(exported, task, changes, eligible, cause):
    recommender = Recommender(exported("price", task, **LOOSE | changes)[1])
    for user in USERS[:40]:
        recommender.set_eligible(user, eligible)
    with warnings.catch_warnings(record=True, action="always") as caught:
        recommender.lists(USERS[:40], 4)
    assert [str(warning.message) for warning in caught] == [f"The bound of 0.1 cannot be kept: {cause}"]
    assert recommender.cost() > BOUND + 0.015
