"""Early stopping. It is handed a score on validation data, and so never sees test data."""

import math
from collections.abc import Callable
from typing import NamedTuple

from fairrec_gym.data.ratings import Ratings
from fairrec_gym.progress import progress_bar
from fairrec_gym.ranking.lists import Embeddings, top_items
from fairrec_gym.ranking.metrics import ndcg

PATIENCE = 5  # checks without a new best
MOST_CHECKS = 200
VALIDATION_LENGTH = 10

Score = Callable[[Embeddings], float]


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
    best_check = 0
    with progress_bar(0, "Training", "epoch") as bar:
        for check in range(1, MOST_CHECKS + 1):
            embeddings = advance(epochs_per_check)
            bar.update(epochs_per_check)
            if (value := score(embeddings)) > best_score:
                best = embeddings
                best_score = value
                best_check = check
            elif check - best_check >= PATIENCE:
                break
    return Checkpoint(best, best_check * epochs_per_check)
