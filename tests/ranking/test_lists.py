import tracemalloc

import numpy as np
import pytest
from scipy.spatial.distance import jensenshannon

from fairrec_gym.ranking import baselines, lists
from fairrec_gym.ranking.lists import NO_ITEM, Embeddings, top_items
from fairrec_gym.ranking.popularity import HEAD, MID, TAIL, head_mid_tail
from tests.ranking.logs import log_of, small_log


def random_embeddings(log):
    rng = np.random.default_rng(0)
    return Embeddings(*(rng.standard_normal((len(ids), 4), np.float32) for ids in (log.users, log.items)))


def slow_ranking(embeddings, log, user):
    scores, own = embeddings.items @ embeddings.users[user], log.item_rows[log.user_rows == user]
    return [item for item in np.argsort(-scores).tolist() if item not in own], scores, own


def calibrated(embeddings, log, length, bands, strength, candidates):
    return baselines.calibrated_lists(log, bands, strength, candidates, embeddings, log, length)


@pytest.fixture
def many_blocks(monkeypatch):
    monkeypatch.setattr(lists, "_BLOCK_CELLS", 1)


def test_lists_equal_a_full_sort(many_blocks):
    log, embeddings = small_log(), random_embeddings(small_log())
    expected = [slow_ranking(embeddings, log, user)[0][:7] for user in range(len(log.users))]
    assert top_items(embeddings, log, 7).tolist() == expected


def test_ties_go_to_the_lowest_row_and_short_lists_are_padded():
    log, embeddings = log_of([[1], [0, 1, 2]], 3), Embeddings(np.ones((2, 1), "f"), np.ones((3, 1), "f"))
    expected = [[0, 2, NO_ITEM, NO_ITEM], [NO_ITEM] * 4]
    assert top_items(embeddings, log, 4).tolist() == expected
    assert calibrated(embeddings, log, 4, np.zeros(3, int), 1.0, 10).tolist() == expected


@pytest.mark.parametrize("reranked", [False, True])
def test_no_users_by_items_matrix_is_held(reranked):
    log = log_of([[user] for user in range(8000)], 8000)
    embeddings, bands = random_embeddings(log), np.arange(8000) % 3
    top_items(random_embeddings(small_log()), small_log(), 1)  # compiles
    tracemalloc.start()
    calibrated(embeddings, log, 10, bands, 0.9, 30) if reranked else top_items(embeddings, log, 10)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8000 * 8000 / 4


@pytest.mark.parametrize("strength", [0, 0.9, 0.98])
def test_calibration_equals_a_plain_greedy_search(many_blocks, strength):
    log, embeddings = small_log(), random_embeddings(small_log())
    bands = head_mid_tail(log.item_counts)
    ours = calibrated(embeddings, log, 5, bands, strength, 15)
    for user in range(0, len(log.users), 30):
        ranked, scores, own = slow_ranking(embeddings, log, user)
        profile, chosen = np.bincount(bands[own], minlength=3), []
        for _ in range(5):
            merits = {
                item: (1 - strength) * scores[[*chosen, item]].sum()
                - strength * jensenshannon(profile, np.bincount(bands[[*chosen, item]], minlength=3)) ** 2
                for item in ranked[:15]
                if item not in chosen
            }
            chosen.append(max(merits, key=merits.get))
        assert ours[user].tolist() == chosen


def test_pufr_by_hand():
    users = np.array([[1.0], [3.0]])
    models = [
        Embeddings(users, np.array([[1.0], [1.0], [0.0]])),
        Embeddings(users, np.array([[2.0], [5.0], [3.0]])),
    ]
    uncertainty = baselines.score_uncertainty(models)  # mean scores are (2, 4), (2, 10) and (0, 6)
    assert uncertainty.tolist() == [1, 4, 3]
    assert baselines.uncertainty_bonus(uncertainty, np.array([HEAD, MID, TAIL]), 2).tolist() == [-2, 0, 6]
