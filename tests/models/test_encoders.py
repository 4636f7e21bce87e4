"""What the three encoders for implicit feedback have in common."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from fairrec_gym.errors import InputError
from fairrec_gym.models.encoders import fit_als, fit_bpr, fit_ile
from fairrec_gym.ranking.lists import Embeddings, top_items
from fairrec_gym.ranking.metrics import ndcg
from fairrec_gym.ranking.validation import hold_out_tenth
from tests.ranking.logs import log_of, small_log

each_encoder = pytest.mark.parametrize("encoder", [fit_bpr, fit_ile, fit_als])


@each_encoder
@pytest.mark.slow
def test_every_row_has_a_vector_that_only_the_seed_and_liked_ratings_set(encoder):
    log = small_log().select((small_log().user_rows > 0) & (small_log().item_rows > 0))
    users, items = encoder(log, 3)
    assert (users.shape, items.shape) == ((300, 100), (200, 100))
    assert users.dtype == items.dtype == np.float32
    assert np.isfinite(items).all()
    assert not users[0].any()
    assert np.array_equal(np.vstack(encoder(log.select(log.liked), 3)), np.vstack([users, items]))
    assert not np.array_equal(encoder(log, 4)[1], items)


@each_encoder
def test_held_out_liked_items_are_found_better_than_by_popularity(encoder):
    known, held_out = hold_out_tenth(small_log(), 0)
    counts = known.select(known.liked).item_counts
    popular = Embeddings(np.ones((300, 1), np.float32), counts[:, None].astype(np.float32))
    ours, theirs = (
        ndcg(top_items(embeddings, known, 10), held_out.select(held_out.liked))
        for embeddings in (encoder(known, 0), popular)
    )
    assert ours > 1.1 * theirs


@each_encoder
def test_a_log_without_liked_ratings_is_refused(encoder):
    with pytest.raises(InputError, match="two liked"):
        encoder(replace(small_log(), values=np.ones_like(small_log().values)), 0)


@each_encoder
def test_a_tiny_log_gives_vectors_that_can_be_scaled(encoder):
    assert 1e-3 < np.abs(encoder(log_of([[0, 1], [2, 3], [1]], 5), 0)[1]).max() < 100


def test_the_ile_encoder_lists_fewer_popular_items():
    log = small_log()
    plain, equalized = (log.item_counts[top_items(fit(log, 0), log, 10)].mean() for fit in (fit_bpr, fit_ile))
    assert equalized < 0.95 * plain


def test_torch_is_not_imported():
    code = "import sys, implicit.cpu.als, fairrec_gym.models.encoders; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
