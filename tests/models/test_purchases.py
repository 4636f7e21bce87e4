"""Logs of purchases or plays alone."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from benchmarks import purchases
from fairrec_gym import InputError, Recommender, export_run, train
from fairrec_gym.audit.world import audit_world
from fairrec_gym.envs.scenario import Scenario
from fairrec_gym.models.purchases import unlogged_rates
from fairrec_gym.world.visible import shrunk_means
from tests.logs import CUSTOM

USERS, ITEMS = 300, 60
SAME_TASTE = np.arange(USERS)[:, None] % 2 == np.arange(ITEMS) % 2
_RNG, _APPEAL = np.random.default_rng(0), np.linspace(0.3, 0.9, ITEMS)
LIKES = _RNG.random((USERS, ITEMS)) < _APPEAL * np.where(SAME_TASTE, 1, 0.1)
LOGGED = LIKES & (_RNG.random((USERS, ITEMS)) < 0.7 * _APPEAL)
LOG = pd.DataFrame(np.argwhere(LOGGED), columns=["user", "item"]).assign(plays=7)
KEYWORDS = {
    "ratings": LOG,
    "exposure_skew": 1,
    "feedback": "implicit",
    "like_rate": round(LIKES.mean(), 2),
    "horizon": 4,
}


@pytest.mark.parametrize("skew", [0, 1, 2])
def test_likes_are_recovered_from_the_counts_that_their_exposure_gives(skew):
    likes = np.array([20.0, 100, 300])
    counts = likes * (1 - np.exp(-0.5 * (likes / 100) ** skew))
    rates = unlogged_rates(counts, 1000, likes.mean() / 1000, skew)
    np.testing.assert_allclose(counts + rates * (1000 - counts), likes, rtol=0.01)


@pytest.mark.slow
def test_the_world_has_the_rate_that_was_given_and_the_tastes_that_made_the_log():
    world = Scenario.of(CUSTOM, **KEYWORDS).world
    visible = world.visible
    cells = np.ix_(visible.user_ids.astype(int), visible.item_ids.astype(int))
    logged, same = LOGGED[cells], SAME_TASTE[cells]
    simulated = world.answers.simulated(*np.indices(logged.shape).reshape(2, -1)).reshape(logged.shape) > 0
    # The biases are fitted over all pairs, and in so dense a log the best of those are logged already.
    assert 0.9 < (simulated | logged).mean() / KEYWORDS["like_rate"] < 1.02
    assert simulated[same & ~logged].mean() > 2 * simulated[~same & ~logged].mean()

    assert visible.ratings.liked.all()
    scores = visible.user_vectors @ visible.item_vectors.T
    assert scores[same & ~logged].mean() > scores[~same & ~logged].mean()
    assert np.corrcoef(shrunk_means(visible), visible.ratings.item_counts)[0, 1] > 0.9


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:This world has only")
def test_an_agent_learns_from_it_and_is_served(tmp_path):
    run = train("item-ranker", CUSTOM, steps=256, out=tmp_path / "run", **KEYWORDS)
    result, random = run.evaluate(), train("random", CUSTOM, **KEYWORDS).evaluate()
    assert result.summary["precision"] > random.summary["precision"] + 0.1
    export_run(tmp_path / "run", tmp_path / "served", rated="visible", ratings=LOG)
    recommender = Recommender(tmp_path / "served")
    assert recommender.recommend(result.steps["user"][0]) == result.steps["item"][0]
    recommender.add_ratings("new", {56: 1, 58: 1})
    assert recommender.recommend("new") in set(map(str, range(ITEMS))) - {"56", "58"}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"like_rate": None}, "needs like_rate="),
        ({"exposure_skew": None}, "and exposure_skew="),
        ({"like_rate": 0.01}, "too low"),
        ({"feedback": "clicks"}, "explicit or implicit"),
        ({"liked": 3}, "liked= is about ratings"),
        ({"protocol": "logged"}, "no misses"),
        ({"simulator": "bpmf"}, "no misses"),
        ({"feedback": "explicit", "simulator": "implicit"}, 'Set feedback="implicit"'),
    ],
)
def test_what_does_not_go_with_it_is_refused(changes, message):
    with pytest.raises(InputError, match=message):
        Scenario.of(CUSTOM, **KEYWORDS | changes)


def test_it_cannot_be_audited():
    with pytest.raises(InputError, match="no misses"):
        audit_world(Scenario.of(CUSTOM, **KEYWORDS), None)


@pytest.mark.slow
def test_the_docs_table_is_that_of_the_stored_rows():
    page = Path(__file__).parents[2] / "docs/guides/purchases.md"
    assert purchases.table(pd.read_csv(purchases.ROWS)) in page.read_text("utf-8")
