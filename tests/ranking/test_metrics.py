from math import log, log2

import numpy as np
import pytest
from implicit.cpu.als import AlternatingLeastSquares
from implicit.evaluation import ndcg_at_k
from scipy.spatial.distance import jensenshannon

from fairrec_gym.ranking import metrics
from fairrec_gym.ranking.baselines import interaction_matrix
from fairrec_gym.ranking.lists import NO_ITEM, Embeddings, top_items
from fairrec_gym.ranking.validation import split_interactions
from tests.ranking.logs import log_of, small_log


def test_ndcg_by_hand():
    lists = np.array([[0, 1, 2], [3, 2, NO_ITEM], [0, 1, 2]])
    held_out = log_of([[0, 2], [0, 1, 2, 4], []], 5)
    first = (1 + 1 / 2) / (1 + 1 / log2(3))
    second = (1 / log2(3)) / (1 + 1 / log2(3) + 1 / 2)  # the ideal list has three items, not four
    assert metrics.ndcg(lists, held_out) == pytest.approx((first + second) / 2)


def test_ndcg_of_our_lists_equals_implicits():
    split = split_interactions(small_log(), 0)
    seen, test = interaction_matrix(split.seen), interaction_matrix(split.test)
    model = AlternatingLeastSquares(8, 5, iterations=3, num_threads=1, random_state=0)
    model.fit(seen, show_progress=False)
    lists = top_items(Embeddings(model.user_factors, model.item_factors), split.seen, 10)
    assert metrics.ndcg(lists, split.test) == pytest.approx(
        ndcg_at_k(model, seen, test, 10, show_progress=False)
    )


def test_upd_by_hand():
    bands = np.array([0, 0, 1, 1, 2, 2])
    profiles = log_of([[0, 2], [0], [0, 2], [0]], 6)
    lists = np.array([[1, 3], [4, 5], [1, NO_ITEM], [NO_ITEM, NO_ITEM]])
    half_head_against_all_head = (0.5 * log(0.5 / 0.75) + 0.5 * log(0.5 / 0.25) + log(1 / 0.75)) / 2
    expected = (0 + log(2) + half_head_against_all_head) / 3
    assert metrics.user_popularity_deviation(lists, profiles, bands) == pytest.approx(expected)


def test_the_divergence_is_the_square_of_scipys_distance():
    p, q = np.random.default_rng(0).dirichlet(np.ones(3), (2, 20))
    np.testing.assert_allclose(metrics.jensen_shannon(p, q), jensenshannon(p, q, axis=1) ** 2)


def test_ad_by_hand():
    assert metrics.aggregate_diversity(np.array([[0, 1], [1, NO_ITEM]]), 5) == 2 / 5


def test_ee_by_hand():
    second = 1 / (1 + log(2))
    # Exposures are 2, second and 0, so the three pairs differ by 4 in all.
    gini = 2 * 4 / (2 * 3 * (2 + second))
    assert metrics.equality_of_exposure(np.array([[0, 1], [0, NO_ITEM]]), 3) == pytest.approx(1 - gini)
    assert metrics.equality_of_exposure(np.array([[0, 1], [1, 0]]), 2) == pytest.approx(1)
