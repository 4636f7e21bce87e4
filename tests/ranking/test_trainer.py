from collections import Counter

import numpy as np
import pytest
import torch

from fairrec_gym.ranking.objectives import equalized_loss, mean_loss
from fairrec_gym.ranking.penalty import DISTANCES, ile_penalty
from fairrec_gym.ranking.settings import Hyperparameters
from fairrec_gym.ranking.trainer import Trainer, draw_triples
from fairrec_gym.ranking.validation import PATIENCE, train_to_best
from tests.ranking.logs import log_of, pairs_of, small_log


def draw(ratings, seed=0):
    rng = np.random.default_rng(seed)
    return draw_triples(ratings.user_starts, ratings.item_rows, len(ratings.items), rng)


@pytest.mark.parametrize("distance", DISTANCES)
def test_steps_equal_autograd_with_sparse_adam(distance):
    log, hyperparameters = (
        small_log(),
        Hyperparameters(factors=12, learning_rate=0.05, batch_size=100, l2=0.02),
    )
    groups = np.arange(len(log.items)) % 4
    trainer = Trainer(log, equalized_loss(groups, distance, 0.5), hyperparameters, seed=0)
    table = torch.nn.Embedding.from_pretrained(
        torch.tensor(np.vstack(trainer.embeddings())), False, sparse=True
    )
    optimizer = torch.optim.SparseAdam(table.parameters(), lr=hyperparameters.learning_rate)
    for triples in np.split(draw(log)[:1200], 12):
        vectors = table(torch.tensor(triples))
        user, positive, negative = vectors.unbind(dim=1)
        losses = -torch.nn.functional.logsigmoid((user * (positive - negative)).sum(dim=1))
        penalty = ile_penalty(losses, groups[triples[:, 1] - len(log.users)], distance)
        optimizer.zero_grad()
        (
            losses.mean() + 0.5 * penalty + hyperparameters.l2 / 2 * vectors.square().sum() / len(triples)
        ).backward()
        optimizer.step()
        np.testing.assert_allclose(trainer.step(triples), losses.detach(), atol=1e-4)
    np.testing.assert_allclose(np.vstack(trainer.embeddings()), table.weight.detach(), atol=1e-3)


def test_a_step_leaves_rows_outside_its_batch_alone():
    trainer = Trainer(log_of([[0], [1]], 4), mean_loss, Hyperparameters(factors=3), seed=0)
    trainer.step(np.array([[0, 2, 4]], np.int32))
    before = np.vstack(trainer.embeddings())
    trainer.step(np.array([[1, 3, 4]], np.int32))
    assert np.flatnonzero((np.vstack(trainer.embeddings()) != before).any(axis=1)).tolist() == [1, 3, 4]


def test_an_epoch_has_each_interaction_once_shuffled_beside_an_unseen_item():
    log = small_log()
    users, positives, negatives = (draw(log) - [0, len(log.users), len(log.users)]).T.tolist()
    assert sorted(zip(users, positives, strict=True)) == sorted(pairs_of(log))
    assert not set(zip(users, negatives, strict=True)) & pairs_of(log)
    assert abs(np.corrcoef(users, np.arange(len(users)))[0, 1]) < 0.05


def test_negatives_are_uniform_over_the_unseen_items():
    counts = Counter((draw(log_of([[0, 3]] * 3000, 5))[:, 2] - 3000).tolist())
    assert counts == pytest.approx({1: 2000, 2: 2000, 4: 2000}, rel=0.07)


def test_a_user_who_has_every_item_is_skipped():
    assert draw(log_of([[0, 1], [1]], 2)).tolist() == [[1, 3, 2]]


def test_the_seed_alone_sets_the_embeddings():
    first, again, other = (
        np.vstack(Trainer(small_log(), mean_loss, Hyperparameters(factors=8), seed).advance(3))
        for seed in (1, 1, 2)
    )
    assert np.array_equal(first, again)
    assert not np.allclose(first, other)


def test_early_stopping_outlasts_a_dip_and_returns_the_best_check():
    scores = iter([0.1, 0.3, 0.2, 0.2, 0.4, *[0.4] * PATIENCE, 0.9])
    checks = iter(range(1, 100))
    assert train_to_best(lambda epochs: next(checks), 3, lambda embeddings: next(scores)) == (5, 15)
    assert next(scores) == 0.9
