"""Each user's interactions divided at random, and early stopping on a held-out part.

Stopping is handed a score on validation data, and so never sees test data.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fairrec_gym.data.ratings import Ratings
from fairrec_gym.errors import InputError
from fairrec_gym.progress import progress_bar
from fairrec_gym.ranking.lists import Embeddings, top_items
from fairrec_gym.ranking.metrics import ndcg

PATIENCE = 5  # checks without a new best
MOST_CHECKS = 200
VALIDATION_LENGTH = 10

Score = Callable[[Embeddings], float]


@dataclass(frozen=True)
class Split:
    train: Ratings
    validation: Ratings
    test: Ratings
    seen: Ratings  # train and validation: what the lists scored on `test` leave out


def split_interactions(ratings: Ratings, seed: int) -> Split:
    """80/10/10. A tenth is rounded down, but to at least 1, and each user keeps one to train on."""
    tenths = _tenths(ratings, seed)
    if not (tenths == 1).any():
        raise InputError("No user has the 3 interactions needed for a training, validation and test split.")
    return Split(*map(ratings.select, (tenths > 1, tenths == 1, tenths == 0, tenths > 0)))


def hold_out_tenth(ratings: Ratings, seed: int) -> tuple[Ratings, Ratings]:
    """90/10, by the same rules."""
    tenths = _tenths(ratings, seed)
    return ratings.select(tenths > 0), ratings.select(tenths == 0)


def _tenths(ratings: Ratings, seed: int) -> np.ndarray:
    """(n,): the tenth of its user's shuffled interactions that each falls in. The last is never 0 or 1."""
    sizes = np.diff(ratings.user_starts)[ratings.user_rows]
    order = np.argsort(ratings.user_rows + np.random.default_rng(seed).random(len(ratings)) / 2)
    places = np.empty(len(ratings), np.int64)
    places[order] = np.arange(len(ratings)) - ratings.user_starts[ratings.user_rows]
    return np.where(places == sizes - 1, 9, places // np.maximum(sizes // 10, 1))


class Checkpoint(NamedTuple):
    embeddings: Embeddings
    epochs: int


def validation_score(train: Ratings, validation: Ratings) -> Score:
    return lambda embeddings: ndcg(top_items(embeddings, train, VALIDATION_LENGTH), validation)


def train_to_best(
    advance: Callable[[int], Embeddings], epochs_per_check: int, score: Score, epochs: int | None = None
) -> Checkpoint:
    """`advance(n)` trains n more epochs, and returns embeddings that later training leaves alone.

    It goes on until `score` stops rising, unless a number of `epochs` is given.
    """
    if epochs is not None:
        return Checkpoint(advance(epochs), epochs)
    best_score = -math.inf
    with progress_bar(0, "Training", "epoch") as bar:
        for check in range(1, MOST_CHECKS + 1):
            embeddings = advance(epochs_per_check)
            bar.update(epochs_per_check)
            if (value := score(embeddings)) > best_score:
                best = Checkpoint(embeddings, check * epochs_per_check)
                best_score = value
            elif best.epochs <= (check - PATIENCE) * epochs_per_check:
                break
    return best
