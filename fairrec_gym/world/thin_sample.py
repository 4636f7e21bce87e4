"""The log of a full matrix: a few of each user's answers, with the selection bias of a real log."""

from __future__ import annotations

import numpy as np

from fairrec_gym.data.ratings import Ratings

DEFAULT_SKEW = 1.0
LIKED_WEIGHT = 2.0


def sampling_weights(liked: np.ndarray, skew: float) -> np.ndarray:
    """(users, items) `(popularity * (2 if liked else 1)) ** skew`. Popularity is an item's likes plus 1."""
    return ((liked.sum(0) + 1.0) * np.where(liked, LIKED_WEIGHT, 1.0)) ** skew


def thin_sample(matrix: Ratings, density: float, skew: float, rng: np.random.Generator) -> Ratings:
    """Each user's answers to the share `density` of all items, by `sampling_weights` without replacement.

    `matrix` may lack whole items.
    """
    users = len(matrix.users)
    items = len(matrix) // users
    count = min(max(round(density * len(matrix.items)), 1), items)
    # The first arrivals of an exponential race are such a draw.
    arrivals = rng.standard_exponential((users, items))
    arrivals /= sampling_weights(matrix.liked.reshape(users, items), skew)
    drawn = np.argpartition(arrivals, count - 1)[:, :count] + items * np.arange(users)[:, None]
    return matrix.select(np.sort(drawn, axis=None))
