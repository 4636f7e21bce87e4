"""Items that come and go."""

import tracemalloc
from collections import Counter

import numpy as np
import pytest

from fairrec_gym import InputError, Recommender, visible
from tests.logs import CUSTOM
from tests.serving.served import ITEMS, LOG, USERS, play

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:This world has only")]

USER = USERS[0]
LAUNCH = {"live_items": 3, "arrival_every": 3, "visits": 24, "horizon": 2}
UNRATED = set(ITEMS) - set(LOG["item"][LOG["user"] == USER])


@pytest.mark.parametrize("agent", ["quota", "random-candidate", "a2fair"])
def test_a_retired_or_excluded_item_is_left_out_at_once_and_can_come_back(exported, agent):
    recommender = Recommender(exported(agent)[1])
    [first] = play(recommender, USER, 1)
    kept, excluded, *retired = sorted(UNRATED - {first})
    recommender.retire(retired)
    assert recommender.recommend(USER, exclude=[excluded, "unknown"]) == kept
    assert recommender.recommend(USER, exclude=[kept]) == excluded
    recommender.retire([excluded])
    assert play(recommender, USER, 9) == [kept]
    recommender.reinstate(ITEMS)
    assert sorted(play(recommender, USER, 99)) == [excluded, *retired]


def test_an_item_that_is_retired_while_on_show_takes_its_answer(exported):
    recommender = Recommender(exported("quota")[1])
    item = recommender.recommend(USER)
    recommender.retire([item])
    recommender.answer(USER, item, 5)
    assert recommender.exposure()["hits"].sum() == 1


def test_one_unknown_id_does_not_void_a_stock_list(exported):
    recommender = Recommender(exported("quota")[1])
    kept, retired = sorted(UNRATED)[:2]
    with pytest.warns(UserWarning, match="'typo'"):
        recommender.set_eligible(USER, [kept, "typo", retired])
    with pytest.warns(UserWarning, match="'typo'"):
        recommender.retire(["typo", retired])
    assert play(recommender, USER, 9) == [kept]


def test_the_ratings_given_make_a_log(exported):
    recommender = Recommender(exported("quota")[1])
    for user, ratings in LOG.groupby("user"):
        recommender.add_ratings(user, ratings.set_index("item")["rating"])
    assert (
        visible(CUSTOM, ratings=recommender.ratings()).fingerprint == visible(CUSTOM, ratings=LOG).fingerprint
    )


def showings(recommender, ratings, visits=60, first=0):
    """How often each added item is shown. It gets its rating from every user, and all others get 4."""
    shown = Counter()
    for user in USERS[first : first + visits]:
        for _ in range(2):
            item = recommender.recommend(user)
            recommender.answer(user, item, ratings.get(item, 4))
            shown[item] += 1
    return shown


@pytest.mark.parametrize(
    ("agent", "task"),
    [
        *((name, "-Platform") for name in ("quota", "price", "planner")),
        *((name, "-Engagement") for name in ("mmr", "item-ranker")),
    ],
)
def test_a_new_item_is_tried_and_learns_from_its_answers(exported, agent, task):
    recommender = Recommender(exported(agent, task)[1], new_share=0.5, trial_showings=12)
    pending = recommender.recommend(USER)
    for item in ("bad", "good"):
        recommender.add_item(item, recommender.visible.group_names[0].upper())
    assert recommender.recommend(USER) == pending
    shown = showings(recommender, {"good": 5, "bad": 1}, visits=90)
    assert shown["bad"] == 12
    assert shown["good"] > 18
    assert len(recommender.exposure()) == 5


@pytest.mark.parametrize("rating", [None, 5])
def test_new_items_share_a_tenth_evenly_whether_or_not_answers_come(exported, rating):
    recommender = Recommender(exported("quota", suppliers=3)[1])
    new = [f"new{number}" for number in range(40)]
    for number, item in enumerate(new):
        recommender.add_item(item, f"s{number % 3}")
    if rating is None:
        shown = Counter(recommender.lists(USERS[:100], 5)["item"])
    else:
        shown = Counter(item for user in USERS[:100] for item in play(recommender, user, 5, rating))
    assert Counter(shown[item] for item in new) == {1: 30, 2: 10}


def test_a_trial_ends_without_answers_and_goes_on_after_a_restart(exported, tmp_path):
    folder, shown, ledger = exported("quota", suppliers=3)[1], Counter(), None
    for users in np.reshape(USERS[:100], (-1, 25)):
        recommender = Recommender(folder, ledger, trial_showings=6)
        for item in "abc":
            recommender.add_item(item, "s0")
        shown.update(recommender.lists(users, 5)["item"])
        recommender.save_ledger(ledger := tmp_path / "ledger.json")
    assert all(6 <= shown[item] <= 9 for item in "abc")  # Afterwards each counts as an average item.


def test_adding_an_item_copies_nothing_that_grows_with_the_catalogue(exported):
    recommender, peaks = Recommender(exported("quota", suppliers=3)[1]), []
    for number in range(3000):
        if number in (300, 2999):
            tracemalloc.start()
        recommender.add_item(f"new{number}", "s0")
        if tracemalloc.is_tracing():
            peaks.append(tracemalloc.get_traced_memory()[1])
            tracemalloc.stop()
    assert peaks[1] < 2 * peaks[0]


def test_a_list_of_eligible_items_can_be_taken_back(exported):
    recommender = Recommender(exported("quota")[1])
    recommender.set_eligible(USER, [])
    assert recommender.recommend(USER) is None
    recommender.set_eligible(USER, None)
    assert set(play(recommender, USER, 99)) == UNRATED


def test_a_new_supplier_gets_its_share_and_outlasts_a_restart(exported, tmp_path):
    folder = exported("quota", suppliers=3)[1]
    recommender = Recommender(folder)
    for item in ("bad", "good", "good"):
        recommender.add_item(item, "newcomer")
    showings(recommender, {"good": 5, "bad": 1}, visits=20)
    assert recommender.exposure().set_index("group").loc["newcomer"].tolist()[:3] == [0.25, 0.25, 10]
    recommender.save_ledger(tmp_path / "ledger.json")
    again = Recommender(folder, tmp_path / "ledger.json")
    again.set_eligible(USERS[-1], ["bad", "good"])
    assert play(again, USERS[-1], 3) == ["good", "bad"]
    with pytest.raises(InputError, match="already listed"):
        again.add_item("good", "s0")


@pytest.mark.parametrize("mark", ["NULL", "Unknown", " "])
def test_a_missing_supplier_gets_no_share(exported, mark):
    recommender = Recommender(exported("quota", suppliers=3)[1])
    with pytest.raises(InputError, match="missing supplier"):
        recommender.add_item("new", mark)
    assert len(recommender.exposure()) == 3


def test_a_new_item_forgets_the_answers_of_a_forgotten_user(exported):
    recommender = Recommender(exported("quota", suppliers=3)[1], new_share=1, trial_showings=1)
    for item in "ab":
        recommender.add_item(item, "s0")
    assert recommender.lists(USERS[1:2], 2)["item"].tolist() == ["a", "b"]
    recommender.add_ratings("ann", {"a": 4, "b": 3})
    for rating in (2, 1):
        recommender.add_ratings("bob", {"a": rating, "b": 5})
    for first in "ba":
        recommender.set_eligible(USER, ["a", "b"])
        assert recommender.recommend(USER) == first
        recommender.end_visit(USER)
        recommender.forget("bob")


def test_an_agent_with_no_predictor_refuses_new_items(exported, tmp_path):
    with pytest.raises(InputError, match="rule-based"):
        Recommender(exported("a2fair")[1]).add_item("new", "group 1")
    earlier = Recommender(exported("quota")[1])
    earlier.add_item("new", "group 1")
    earlier.save_ledger(tmp_path / "ledger.json")
    with pytest.warns(UserWarning, match="not served.*'new'"):
        assert Recommender(exported("a2fair")[1], tmp_path / "ledger.json").recommend(USER) in ITEMS


@pytest.mark.parametrize(("agent", "listings"), [("bayes", 4), ("launcher", 8)])
def test_a_launch_agent_serves_any_number_of_added_items_by_their_merit(exported, tmp_path, agent, listings):
    folder = exported(agent, "-Launch", steps=6000, **LAUNCH)[1]
    recommender = Recommender(folder)
    assert recommender.recommend(USER) is None
    ratings = {f"new{n}": 5 if n % 2 else 1 for n in range(listings)}
    for item in ratings:
        recommender.add_item(item, "newcomer")
    showings(recommender, ratings, visits=3)
    recommender.save_ledger(tmp_path / "ledger.json")
    shown = showings(Recommender(folder, tmp_path / "ledger.json"), ratings, first=3)
    assert shown == showings(recommender, ratings, first=3)
    assert shown.keys() == ratings.keys()
    assert min(shown[item] for item in list(ratings)[1::2]) > max(shown[item] for item in list(ratings)[::2])


def test_a_launch_run_owes_only_groups_with_items_on_offer(exported):
    recommender = Recommender(exported("bayes", "-Launch", steps=6000, **LAUNCH)[1])
    for item, group in zip("abcd", "xxxy", strict=True):
        recommender.add_item(item, group)
    targets = recommender.exposure().set_index("group")["target"]
    assert targets[targets > 0].to_dict() == {"x": 0.75, "y": 0.25}


def test_a_launch_run_offers_no_item_that_the_user_rated_in_the_log(exported):
    recommender = Recommender(exported("bayes", "-Launch", steps=6000, **LAUNCH)[1])
    log = recommender.visible
    for item, group in zip(log.item_ids, log.groups, strict=True):
        recommender.add_item(item, log.group_names[group])
    assert set(play(recommender, USER, 99)) == UNRATED


def test_a_launch_network_has_its_slots_filled(exported, capsys):
    recommender = Recommender(exported("candidate-ppo", "-Launch", **LAUNCH)[1])
    assert "serves no item of the log" in capsys.readouterr().out
    recommender.add_ratings("zoe", {})
    for item in "abc":
        recommender.add_item(item, "newcomer")
    assert sorted(play(recommender, "zoe", 9)) == list("abc")
