from dataclasses import replace

import numpy as np
import pytest

from fairrec_gym.data.datasets import load_dataset
from fairrec_gym.errors import InputError
from fairrec_gym.ranking import comparison, methods
from fairrec_gym.ranking.baselines import score_uncertainty
from fairrec_gym.ranking.comparison import Comparison
from fairrec_gym.ranking.methods import METHODS
from fairrec_gym.ranking.settings import Hyperparameters
from fairrec_gym.ranking.sources import load_interactions
from tests.ranking.logs import log_of, pairs_of, small_log

SMALL = Hyperparameters(factors=16)
QUICK = Hyperparameters(factors=16, learning_rate=0.01, batch_size=1024, epochs=12)


@pytest.mark.parametrize("method", METHODS)
def test_every_method_learns_tastes_of_which_popularity_says_nothing(method):
    rng = np.random.default_rng(0)
    genres = log_of([user % 10 * 20 + rng.choice(20, 16, replace=False) for user in range(200)], 200)
    hyperparameters = QUICK if METHODS[method].uses_adam else Hyperparameters(factors=16, epochs=30)
    # An untrained model, and popularity, get under 0.05.
    assert Comparison(genres, hyperparameters).rank(method).metrics["ndcg"] > 0.3


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.slow
def test_every_method_lists_unseen_items_and_is_blind_to_test_data(method, monkeypatch):
    honest = Comparison(small_log(), SMALL)
    ranking, split = honest.rank(method), honest.split
    listed = {(user, item) for user, own in enumerate(ranking.lists.tolist()) for item in own}
    assert len(listed) == 10 * len(small_log().users)
    assert not listed & pairs_of(split.seen)

    other_test = replace(split.test, item_rows=(split.test.item_rows + 1) % len(split.test.items))
    monkeypatch.setattr(comparison, "split_interactions", lambda *_: replace(split, test=other_test))
    blind = Comparison(small_log().select(np.array([0])), SMALL).rank(method)
    assert np.array_equal(np.vstack(blind.model.embeddings), np.vstack(ranking.model.embeddings))
    assert np.array_equal(blind.lists, ranking.lists)
    assert blind.metrics["ndcg"] < ranking.metrics["ndcg"]


@pytest.mark.parametrize(
    ("method", "strength"),
    [("ile-std", 0.5), ("ile-ent", 0.2), ("ile-mad", 0.6), ("ips", 0.5), ("cp", 0.98), ("pufr", 4)],
)
def test_lambda_leads_from_bpr_to_less_popular_items(method, strength):
    methods = Comparison(small_log(), QUICK)
    bpr, counts = methods.rank("bpr"), small_log().item_counts
    assert bpr.metrics["ndcg"] > 0.25  # an untrained model gets 0.06
    assert methods.rank(method, 0).metrics == pytest.approx(bpr.metrics, abs=1e-3)
    assert counts[methods.rank(method, strength).lists].mean() < 0.95 * counts[bpr.lists].mean()


def test_ile_equalises_the_losses_of_a_users_own_groups():
    log = small_log()
    groups = dict(zip(log.items.ids, np.where(log.item_counts > 60, "major", "indie"), strict=True))
    methods = Comparison(log, QUICK, groups=groups)
    plain, equalized = (methods.rank("ile-std", strength).model.group_losses for strength in (0, 1))
    assert abs(equalized["indie"][-1] - equalized["major"][-1]) < 0.2 * (
        plain["indie"][-1] - plain["major"][-1]
    )


def test_pufr_compares_five_different_models(monkeypatch):
    compared = []
    monkeypatch.setattr(
        methods.baselines,
        "score_uncertainty",
        lambda models: compared.extend(models) or score_uncertainty(models),
    )
    Comparison(small_log(), QUICK).rank("pufr")
    assert len({model.items.tobytes() for model in compared}) == 5


@pytest.mark.parametrize(
    ("keywords", "arguments", "message"),
    [
        ({}, ["ile"], "Choose from"),
        ({}, ["bpr", 0.3], "no lambda"),
        ({}, ["ile-std", -1], "lambda"),
        ({}, ["ile-std", float("nan")], "lambda"),
        ({}, ["cp", 1.5], "from 0 to 1"),
        ({}, ["cp", None, 5], "cannot fill"),
        ({}, ["pufr", None, 50], "does not re-rank"),
        ({"k": 0}, ["bpr"], "k=0"),
        ({"seed": -1}, ["bpr"], "seed"),
        ({"hyperparameters": QUICK}, ["als"], "only factors and epochs"),
        ({"groups": {1: "a"}}, ["ile-std"], "199 of the 200 items"),
        ({"groups": dict.fromkeys(range(1, 201), "a")}, ["ile-std"], "one group"),
        ({"groups": {item: item % 2 for item in range(1, 201)}}, ["cp"], "does not use groups"),
    ],
)
def test_settings_that_cannot_work_are_refused(keywords, arguments, message):
    with pytest.raises(InputError, match=message):
        Comparison(small_log(), **keywords).rank(*arguments)


@pytest.mark.slow
@pytest.mark.data
def test_on_ml1m_std_is_fairer_than_bpr_and_both_are_accurate(real_data):
    real_data("ml-1m")
    methods = Comparison(load_dataset("ml-1m").ratings, Hyperparameters(epochs=36))
    bpr, ile = methods.rank("bpr").metrics, methods.rank("ile-std").metrics
    assert bpr["ndcg"] > 0.26
    assert ile["ndcg"] > 0.22
    assert ile["upd"] < 0.65 * bpr["upd"]
    assert ile["ad"] > bpr["ad"]
    assert ile["ee"] > bpr["ee"]


@pytest.mark.slow
@pytest.mark.data
def test_on_goodreads_std_halves_the_upd_of_a_bpr_like_the_papers(real_data):
    log = load_interactions(real_data("goodreads/ratings.txt"), {"columns": "1,2,3"})
    methods = Comparison(log, Hyperparameters(epochs=40))
    bpr = methods.rank("bpr").metrics
    assert bpr["ndcg"] == pytest.approx(0.133, abs=0.01)
    assert methods.rank("ile-std", 0.3).metrics["upd"] < bpr["upd"] / 2
