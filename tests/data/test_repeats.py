import numpy as np
import pandas as pd
import pytest

from fairrec_gym.data.files import read_log
from fairrec_gym.data.read_options import ReadOptions
from tests.logs import read_interactions

CLICKS = ReadOptions(rating_scale=(0, 1))


def impressions(hit=1, miss=0):
    """Ten banners that 600 users each see 20 times and click at 3%, and ten links seen once, at 10%."""
    items = [f"banner {n}" for n in range(10)] * 20 + [f"link {n}" for n in range(10)]
    log = pd.MultiIndex.from_product([range(600), items], names=["user", "item"]).to_frame(index=False)
    rates = np.where(log["item"].str.startswith("banner"), 0.03, 0.1)
    return log.assign(clicked=np.where(np.random.default_rng(0).random(len(log)) < rates, hit, miss))


def hit_rates(ratings):
    is_banner = ratings.item_rows < 10
    return ratings.liked[is_banner].mean(), ratings.liked[~is_banner].mean()


@pytest.mark.parametrize(("hit", "miss"), [(1, 0), (1, -1), (True, False), (2, 1)])
def test_a_log_of_two_values_keeps_its_click_rates(hit, miss):
    ratings = read_log(impressions(hit, miss), ReadOptions(rating_scale=(int(miss), int(hit)))).ratings
    assert hit_rates(ratings) == pytest.approx((0.03, 0.1), abs=0.01)


def test_the_highest_makes_a_hit_of_any_click():
    ratings = read_log(impressions(), ReadOptions(rating_scale=(0, 1), repeats="highest")).ratings
    assert hit_rates(ratings) == pytest.approx((1 - 0.97**20, 0.1), abs=0.02)


def test_a_draw_depends_on_neither_row_order_nor_other_users(triples):
    log = impressions()
    whole = read_log(log, CLICKS).ratings
    assert read_log(log.sample(frac=1, random_state=0), CLICKS).ratings.digest() == whole.digest()
    assert triples(read_log(log[log["user"] >= 300], CLICKS).ratings).items() < triples(whole).items()


def test_draws_are_fair_and_unrelated_between_users():
    log = pd.MultiIndex.from_product([range(20), range(400), [0, 1]], names=["user", "item", "rating"])
    hits = read_log(log.to_frame(index=False), CLICKS).ratings.values.reshape(20, 400)
    assert hits.mean() == pytest.approx(0.5, abs=0.02)
    assert np.abs(np.corrcoef(hits) - np.eye(20)).max() < 0.2


def test_a_draw_never_changes():
    """Stored runs are tied to it by their world's fingerprint."""
    log = pd.DataFrame({"user": "ann", "item": np.repeat(list("abcdefgh"), 5), "rating": [1, 2, 3, 4, 5] * 8})
    assert read_log(log, ReadOptions(repeats="draw")).ratings.values.tolist() == [4, 1, 1, 5, 1, 2, 2, 3]
    assert read_log(log.iloc[:-2]).ratings.values.tolist() == [5] * 7 + [3]


def test_without_repeats_both_rules_give_one_log():
    log = impressions().drop_duplicates(["user", "item"])
    highest = read_log(log, ReadOptions(rating_scale=(0, 1), repeats="highest"))
    assert read_log(log, CLICKS).ratings.digest() == highest.ratings.digest()


def test_one_click_among_many_misses_is_an_interaction():
    log = impressions()
    assert len(read_interactions(log)) == len(log[log["clicked"] == 1].drop_duplicates())
