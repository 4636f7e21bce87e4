"""The random choices of a world that need no fitting: the order of the items, and the split of the users."""

from __future__ import annotations

import numpy as np

from fairrec_gym.data.ratings import Ratings
from fairrec_gym.draws import stream
from fairrec_gym.errors import InputError
from fairrec_gym.settings import MIN_LIKED

Splits = dict[str, np.ndarray]  # users' rows, in random order
SPLITS = ("train", "validation", "test")
FEW_TEST_USERS = 100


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
