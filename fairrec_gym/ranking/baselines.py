"""What ILE is compared with, apart from our own BPR and IPS.

Calibrated Popularity and PUFR are the paper's, and re-rank a fitted model. ALS and a second BPR are the
implicit library's, on one thread, where both are repeatable.
"""

from collections.abc import Iterable
from itertools import product

import numpy as np
from implicit.cpu.als import AlternatingLeastSquares
from implicit.cpu.bpr import BayesianPersonalizedRanking
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

from fairrec_gym.data.ratings import Ratings
from fairrec_gym.ranking.lists import NO_ITEM, Embeddings, top_blocks
from fairrec_gym.ranking.metrics import band_shares, jensen_shannon
from fairrec_gym.ranking.popularity import BANDS, HEAD, TAIL
from fairrec_gym.ranking.settings import Hyperparameters
from fairrec_gym.ranking.validation import Checkpoint, Score, train_to_best

ALS_SWEEPS = 8
_CONFIDENCES = (1.0, 4.0)  # the weight of an interaction, where every other pair weighs 1
_SHRINKAGES = (0.35, 0.5, 0.7, 1.0, 1.4)
_VANISHED = 1e-3
_BPR_RATE = 0.05
_BPR_EPOCHS_PER_CHECK = 3


def calibrated_lists(
    profiles: Ratings,
    bands: np.ndarray,
    strength: float,
    candidates: int,
    embeddings: Embeddings,
    seen: Ratings,
    length: int,
) -> np.ndarray:
    """(users, length): Calibrated Popularity (Abdollahpouri et al. 2021) over each user's best candidates.

    It adds, `length` times, the candidate with the highest `(1 - strength) * score - strength * JSD`. JSD is
    between the shares of the bands in the user's profile, and in their list with that candidate added.
    """
    targets = band_shares(profiles.user_rows, bands[profiles.item_rows], len(profiles.users))
    lists = np.full((len(embeddings.users), length), NO_ITEM, np.int32)
    for block, items, scores in top_blocks(embeddings, seen, min(candidates, len(bands))):
        users = np.arange(len(items))
        item_bands = bands[items]
        free = items != NO_ITEM
        relevance = (1 - strength) * np.where(free, scores, 0)
        counts = np.zeros_like(targets[block])
        for place in range(length):
            shares = (counts[:, None] + np.eye(len(BANDS))) / (place + 1)  # (users, band added, band)
            divergences = np.take_along_axis(jensen_shannon(shares, targets[block, None]), item_bands, axis=1)
            best = np.where(free, relevance - strength * divergences, -np.inf).argmax(axis=1)
            lists[block, place] = np.where(free[users, best], items[users, best], NO_ITEM)
            free[users, best] = False
            counts[users, item_bands[users, best]] += 1
    return lists


def score_uncertainty(models: Iterable[Embeddings]) -> np.ndarray:
    """(items,): the standard deviation, across models, of an item's mean score over all users."""
    return np.std([items @ users.mean(axis=0) for users, items in models], axis=0)


def uncertainty_bonus(uncertainty: np.ndarray, bands: np.ndarray, strength: float) -> np.ndarray:
    """(items,): PUFR (Heuss et al. 2023) raises tail items, and lowers head items, by their uncertainty."""
    return strength * uncertainty * np.select([bands == TAIL, bands == HEAD], [1, -1], 0)


def interaction_matrix(positives: Ratings) -> csr_matrix:
    cells = np.ones(len(positives), np.float32), (positives.user_rows, positives.item_rows)
    return csr_matrix(cells, shape=(len(positives.users), len(positives.items)))


def implicit_als(
    positives: Ratings, train: Ratings, factors: int, sweeps: int, seed: int, score: Score
) -> Embeddings:
    """Fitted to `positives`, at the point of a small grid whose fit to `train` has the best `score`.

    implicit's default regularization, 0.01, hardly regularises at all.
    """
    # About the largest singular value of a random matrix as full as this one, so the grid suits any size.
    noise = sum(np.sqrt(len(rows) / len(np.unique(rows))) for rows in (train.user_rows, train.item_rows))

    def fit(ratings: Ratings, confidence: float, shrinkage: float) -> Embeddings:
        ridge = float(confidence * shrinkage * noise)
        rng = np.random.default_rng([seed, 1])
        with threadpool_limits(1, "blas"):
            model = AlternatingLeastSquares(
                factors, ridge, confidence, iterations=sweeps, num_threads=1, random_state=rng
            )
            model.fit(interaction_matrix(ratings), show_progress=False)
        return Embeddings(model.user_factors, model.item_factors)

    def score_of(point: tuple[float, float]) -> float:
        embeddings = fit(train, *point)
        # Vectors shrunk to almost nothing can still rank well, but are of no use to whoever takes them.
        return score(embeddings) if np.abs(embeddings.items).max() > _VANISHED else -1.0

    return fit(positives, *max(product(_CONFIDENCES, _SHRINKAGES), key=score_of))


def implicit_bpr(
    positives: Ratings, hyperparameters: Hyperparameters, strength: float, seed: int, score: Score
) -> Checkpoint:
    """implicit's BPR, with `strength * ln(count)` added to each item's bias, which is its last factor.

    implicit draws negatives by popularity, so its scores estimate the log odds less ln(count).
    A strength of 1 undoes that, and makes it comparable with BPR on uniform negatives.
    """
    rng = np.random.default_rng([seed, 1])
    model = BayesianPersonalizedRanking(hyperparameters.factors, _BPR_RATE, num_threads=1, random_state=rng)
    matrix = interaction_matrix(positives)
    bonus = strength * np.log(np.maximum(positives.item_counts, 1))

    def advance(epochs: int) -> Embeddings:
        model.iterations = epochs
        model.fit(matrix, show_progress=False)  # goes on from the factors that it has
        items = model.item_factors.copy()
        items[:, -1] += bonus
        return Embeddings(model.user_factors.copy(), items)

    return train_to_best(advance, _BPR_EPOCHS_PER_CHECK, score, hyperparameters.epochs)
