"""Each user's interactions, divided at random."""

from dataclasses import dataclass

import numpy as np

from fairrec_gym.data.ratings import Ratings
from fairrec_gym.errors import InputError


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
