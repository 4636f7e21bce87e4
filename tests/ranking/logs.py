from functools import cache

import numpy as np

from fairrec_gym.data import synthetic
from fairrec_gym.data.ratings import FIVE_STARS, Ratings, Vocabulary


def log_of(profiles, items):
    """User u has the item rows `profiles[u]`."""
    users = np.repeat(np.arange(len(profiles), dtype=np.int32), [len(own) for own in profiles])
    rows = np.array([item for own in profiles for item in sorted(own)], np.int32)
    user_ids, item_ids = (Vocabulary(np.arange(count).astype(str)) for count in (len(profiles), items))
    return Ratings(user_ids, item_ids, users, rows, np.full(len(rows), 5, np.float32), FIVE_STARS)


def pairs_of(ratings):
    return set(zip(ratings.user_rows.tolist(), ratings.item_rows.tolist(), strict=True))


@cache
def small_log():
    """Fame says little of quality here, so that a model has something to find beyond popularity."""
    return synthetic.generate(users=300, items=200, ratings_per_user=30, merit=0.8).ratings
