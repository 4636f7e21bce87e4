"""The encoders, which turn visible ratings into the user and item vectors that agents see.

Each is `fit(ratings, seed)`, and returns vectors (users, 100) and (items, 100).
"""

from collections.abc import Callable

import numpy as np

from fairrec_gym.data.ratings import Ratings
from fairrec_gym.errors import InputError
from fairrec_gym.models.factorization import Side, precise_relevance, ridge_regression, sides
from fairrec_gym.progress import counted
from fairrec_gym.ranking.lists import Embeddings
from fairrec_gym.ranking.objectives import PAPER_STRENGTHS, Objective, equalized_loss, mean_loss
from fairrec_gym.ranking.popularity import head_mid_tail
from fairrec_gym.ranking.settings import Hyperparameters
from fairrec_gym.ranking.trainer import Trainer
from fairrec_gym.ranking.validation import Score, hold_out_tenth, validation_score

FACTORS = 100
PMF_SWEEPS = 8
# A row with n ratings has the ridge `spread * (RIDGE + RIDGE_PER_RATING * n)`.
RIDGE = 6.0
RIDGE_PER_RATING = 0.02
_BPR = Hyperparameters(factors=FACTORS, learning_rate=3e-3, l2=0.01)


def fit_pmf(ratings: Ratings, seed: int) -> Embeddings:
    """Probabilistic matrix factorisation (Mnih and Salakhutdinov 2007), by alternating least squares."""
    relevance = precise_relevance(ratings)
    offset = mean_carried(ratings)
    k = FACTORS - 1 if offset < 0 else FACTORS
    spread = max(float(relevance.std()), 0.01)
    by_user, by_item = sides(ratings, relevance - offset)
    items = 0.1 * np.random.default_rng(seed).standard_normal((len(ratings.items), k))
    for _ in counted(PMF_SWEEPS, "Fitting the encoder", "sweep"):
        users = ridge_regression(by_user, items, spread * pmf_ridges(by_user))
        items = ridge_regression(by_item, users, spread * pmf_ridges(by_item))
    if offset < 0:
        level = max(0.3 * float(np.sqrt((items**2).sum(1).mean())), 0.1)
        users = np.column_stack([users, np.full(len(users), offset / level)])
        items = np.column_stack([items, np.full(len(items), level)])
    return Embeddings(users.astype(np.float32), items.astype(np.float32))


def mean_carried(ratings: Ratings) -> float:
    """The ridge pulls little-known items to 0. In a log of mostly misses that would rank them first.

    So there the last dimension carries the mean relevance, and they are pulled to that.
    """
    return min(0.0, float(precise_relevance(ratings).mean()))


def pmf_ridges(side: Side) -> np.ndarray:
    """(rows,) for ratings of unit spread."""
    return RIDGE + RIDGE_PER_RATING * np.diff(side.starts)


def fit_bpr(ratings: Ratings, seed: int) -> Embeddings:
    return _fit_objective(ratings, lambda positives: mean_loss, seed)


def fit_ile(ratings: Ratings, seed: int) -> Embeddings:
    """BPR with Item Loss Equalization: `std` over head, mid and tail, at the paper's lambda."""

    def objective(positives: Ratings) -> Objective:
        return equalized_loss(head_mid_tail(positives.item_counts), "std", PAPER_STRENGTHS["std"])

    return _fit_objective(ratings, objective, seed)


def fit_als(ratings: Ratings, seed: int) -> Embeddings:
    """implicit's ALS (Hu, Koren and Volinsky 2008). A user or item without a liked rating is zero."""
    from fairrec_gym.ranking.baselines import ALS_SWEEPS, implicit_als

    liked, train, score = _positives(ratings, seed)
    return implicit_als(liked, train, FACTORS, ALS_SWEEPS, seed, score)


def _fit_objective(ratings: Ratings, objective: Callable[[Ratings], Objective], seed: int) -> Embeddings:
    """Finds the best number of epochs on a held-out tenth, then fits that many to all liked ratings."""
    liked, train, score = _positives(ratings, seed)
    epochs = Trainer(train, objective(train), _BPR, seed).fit(score).epochs
    return Trainer(liked, objective(liked), _BPR, seed).advance(epochs)


def _positives(ratings: Ratings, seed: int) -> tuple[Ratings, Ratings, Score]:
    """The liked ratings; nine tenths of them, for the fits that choose settings; and nDCG on the other tenth.

    Fitted to all ratings, a model of implicit feedback predicts what people rate, and not what they like.
    """
    liked = ratings.select(ratings.liked)
    train, validation = hold_out_tenth(liked, seed)
    if not len(validation):
        raise InputError("This encoder needs a user with two liked visible ratings. Lower liked=.")
    return liked, train, validation_score(train, validation)
