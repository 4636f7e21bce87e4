"""A new user's vector and eta, from a few ratings and the frozen item vectors."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np

from fairrec_gym.data.ratings import Ratings, Vocabulary
from fairrec_gym.models.encoders import mean_carried, pmf_ridges
from fairrec_gym.models.factorization import ridge_regression, sides
from fairrec_gym.settings import MIN_LIKED
from fairrec_gym.world.vectors import diversity_preference
from fairrec_gym.world.visible import Visible

_STRENGTHS = 2.0 ** np.arange(-3, 6)  # multiples of PMF's ridge
_USERS_FITTED = 500


class Profile(NamedTuple):
    items: np.ndarray  # (n,) int32, ascending
    ratings: np.ndarray  # (n,) float32
    vector: np.ndarray
    eta: np.float32


@dataclass(frozen=True, eq=False)
class FoldIn:
    """A user's vector is `gain * x + shift`, with x a ridge regression of their ratings on the item vectors.

    The constants are those that best give back known users' vectors, so it suits any encoder.
    """

    on_likes: np.ndarray  # () whether x is fitted to 1 for each liked item, and not to relevance
    offset: np.ndarray  # () taken from relevance
    strength: np.ndarray  # ()
    gain: np.ndarray  # ()
    shift: np.ndarray  # (k,)
    eta_vectors: np.ndarray  # (items, k') the default encoder's, by which eta is defined

    @classmethod
    def fitted(cls, visible: Visible, eta_vectors: np.ndarray) -> Self:
        users = np.sort(visible.splits["train"][:_USERS_FITTED])
        theirs = visible.ratings.select(np.isin(visible.ratings.user_rows, users))
        rows = np.searchsorted(users, theirs.user_rows).astype(np.int32)
        ratings = replace(theirs, users=Vocabulary(visible.user_ids[users]), user_rows=rows)
        wanted = visible.user_vectors[users]
        offset = np.array(mean_carried(visible.ratings))
        fits = []
        for on_likes in (False, True):
            for strength in _STRENGTHS:
                ridge = np.array(on_likes), offset, np.array(strength)
                solved = _regress(ratings, visible.item_vectors, *ridge)
                centred = solved - solved.mean(0)
                gain = np.array((centred * wanted).sum() / max((centred**2).sum(), 1e-12))
                shift = (wanted - gain * solved).mean(0)
                error = ((gain * solved + shift - wanted) ** 2).sum()
                fits.append((error, cls(*ridge, gain, shift, eta_vectors)))
        return min(fits, key=lambda fit: fit[0])[1]

    def vectors(self, ratings: Ratings, item_vectors: np.ndarray) -> np.ndarray:
        """(users, k)"""
        solved = _regress(ratings, item_vectors, self.on_likes, self.offset, self.strength)
        return (self.gain * solved + self.shift).astype(np.float32)

    def profile(self, visible: Visible, items: np.ndarray, ratings: np.ndarray) -> Profile:
        """Of a user who gave these ratings. It reads no other item, so it is quick in any log."""
        columns = np.arange(len(items), dtype=np.int32)
        ids = Vocabulary(visible.item_ids[items])
        own = Ratings(Vocabulary(np.array([""])), ids, 0 * columns, columns, ratings, visible.ratings.scale)
        vector = self.vectors(own, visible.item_vectors[items])[0] if len(items) else _mean_vector(visible)
        if own.liked.sum() >= MIN_LIKED:
            eta = diversity_preference(own.select(own.liked), self.eta_vectors[items])[0]
        else:
            eta = visible.diversity[visible.splits["train"]].mean()
        return Profile(items, ratings, vector, eta)


def with_user(visible: Visible, user: str, profile: Profile) -> Visible:
    """`visible` with one more user, in its last row."""
    known = visible.ratings
    joined = replace(
        known,
        users=Vocabulary(np.append(known.users.ids, user)),
        user_rows=np.concatenate([known.user_rows, np.full_like(profile.items, len(known.users))]),
        item_rows=np.concatenate([known.item_rows, profile.items]),
        values=np.concatenate([known.values, profile.ratings]),
    )
    return replace(
        visible,
        ratings=joined,
        user_vectors=np.vstack([visible.user_vectors, profile.vector]),
        diversity=np.append(visible.diversity, profile.eta),
    )


@lru_cache(maxsize=1)
def _mean_vector(visible: Visible) -> np.ndarray:
    return visible.user_vectors.mean(0)


def _regress(
    ratings: Ratings, item_vectors: np.ndarray, on_likes: np.ndarray, offset: np.ndarray, strength: np.ndarray
) -> np.ndarray:
    if on_likes:
        ratings = ratings.select(ratings.liked)
    targets = np.ones(len(ratings)) if on_likes else ratings.relevance.astype(np.float64) - offset
    by_user, _ = sides(ratings, targets)
    return ridge_regression(by_user, item_vectors.astype(np.float64), strength * pmf_ridges(by_user))
