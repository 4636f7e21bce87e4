"""The random choices of a world that need no fitting."""

import numpy as np

from fairrec_gym.data.ratings import Ratings
from fairrec_gym.draws import stream
from fairrec_gym.errors import InputError
from fairrec_gym.settings import MIN_LIKED

Splits = dict[str, np.ndarray]  # users' rows, in random order
SPLITS = ("train", "validation", "test")
FEW_TEST_USERS = 100
DEFAULT_SKEW = 1.0


def shuffle_items(ratings: Ratings, world_seed: int) -> Ratings:
    """Ties go to the lowest row, and low ids are often the popular ones."""
    return ratings.with_item_order(stream(world_seed, "items").permutation(len(ratings.items)))


def split_users(users: int, world_seed: int) -> Splits:
    """Everybody's rows, whether they can be played or not."""
    order = stream(world_seed, "users").permutation(users).astype(np.int32)
    return dict(zip(SPLITS, np.split(order, [round(0.7 * users), round(0.8 * users)]), strict=True))


def playable_users(visible: Ratings, world_seed: int) -> Splits:
    """Those of `split_users` who have enough liked items to be played."""
    users = len(visible.users)
    playable = np.bincount(visible.user_rows[visible.liked], minlength=users) >= MIN_LIKED
    splits = {name: rows[playable[rows]] for name, rows in split_users(users, world_seed).items()}
    if not all(len(rows) for rows in splits.values()):
        sizes = ", ".join(f"{len(rows)} {name}" for name, rows in splits.items())
        raise InputError(
            f"The log is too thin to play: {playable.sum():,} of {users:,} users have {MIN_LIKED} liked "
            f"items (rated {visible.scale.liked:g} or more) among their visible ratings, which makes "
            f"{sizes} users. Add users or ratings, or lower liked=."
        )
    return splits


def with_newcomers(visible: Ratings, splits: Splits, kept: int, world_seed: int) -> Ratings:
    """Leaves each validation and test user their first `kept` ratings.

    A log has no times here, so the order is drawn. It opens with two liked items, as a sign-up page would
    ask for, which keeps every user playable. A larger `kept` shows all that a smaller one does.
    """
    draws = stream(world_seed, "newcomers").random(len(visible))
    opens = visible.liked & (_places(visible, draws + ~visible.liked) < MIN_LIKED)
    is_newcomer = np.isin(visible.user_rows, np.r_[splits["validation"], splits["test"]])
    return visible.select(~is_newcomer | (_places(visible, draws - opens) < kept))


def _places(ratings: Ratings, keys: np.ndarray) -> np.ndarray:
    """(n,) each rating's place among its user's, by rising key."""
    places = np.empty(len(ratings), np.int64)
    places[np.lexsort((keys, ratings.user_rows))] = np.arange(len(ratings))
    return places - ratings.user_starts[ratings.user_rows]


def thin_sample(matrix: Ratings, density: float, skew: float, rng: np.random.Generator) -> Ratings:
    """Each user's answers to the share `density` of all items, drawn without replacement.

    A pair weighs `(popularity * (2 if liked else 1)) ** skew`, where popularity is its item's likes plus 1.
    `matrix` may lack whole items.
    """
    users = len(matrix.users)
    items = len(matrix) // users
    count = min(max(round(density * len(matrix.items)), 1), items)
    liked = matrix.liked.reshape(users, items)
    weights = ((liked.sum(0) + 1.0) * np.where(liked, 2.0, 1.0)) ** skew
    # The first arrivals of an exponential race are such a draw.
    arrivals = rng.standard_exponential((users, items))
    arrivals /= weights
    drawn = np.argpartition(arrivals, count - 1)[:, :count] + items * np.arange(users)[:, None]
    return matrix.select(np.sort(drawn, axis=None))
