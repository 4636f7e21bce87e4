"""Makes newcomers of the validation and test users."""

from __future__ import annotations

import numpy as np

from fairrec_gym.data.ratings import Ratings
from fairrec_gym.settings import MIN_LIKED
from fairrec_gym.world.split import Splits


def with_newcomers(visible: Ratings, splits: Splits, kept: int, rng: np.random.Generator) -> Ratings:
    """Leaves each validation and test user their first `kept` ratings.

    A log has no times here, so the order is drawn. It opens with two liked items, as a sign-up page would
    ask for, which keeps every user playable. A larger `kept` shows all that a smaller one does.
    """
    draws = rng.random(len(visible))
    opens = visible.liked & (_places(visible, draws + ~visible.liked) < MIN_LIKED)
    is_newcomer = np.isin(visible.user_rows, np.r_[splits["validation"], splits["test"]])
    return visible.select(~is_newcomer | (_places(visible, draws - opens) < kept))


def _places(ratings: Ratings, keys: np.ndarray) -> np.ndarray:
    """(n,) each rating's place among its user's, by rising key."""
    places = np.empty(len(ratings), np.int64)
    places[np.lexsort((keys, ratings.user_rows))] = np.arange(len(ratings))
    return places - ratings.user_starts[ratings.user_rows]
