"""The split of the items into a back catalogue and pools of new ones, and the new ones' hidden merit."""

import math

import numpy as np

from fairrec_gym.data.ratings import Ratings
from fairrec_gym.models.simulator import Answers
from fairrec_gym.world.sampling import SPLITS

WEIGHTS = ("merit", "equal")
PARTS = 5  # Each pool is one of these, and the back catalogue is the rest.
# Merit is measured on at most so many users, which is right to about 0.004.
_MOST_USERS = 20_000


def item_pools(items: int) -> dict[str, np.ndarray]:
    """The rows of each split's new items. They are the last rows, which a world has shuffled already."""
    size = items // PARTS
    rows = np.arange(items - len(SPLITS) * size, items, dtype=np.int32)
    return dict(zip(SPLITS, rows.reshape(len(SPLITS), size), strict=True))


def back_catalogue(log: Ratings) -> Ratings:
    """The ratings of the items that are in no pool."""
    return log.select(log.item_rows < _first_new(log))


def hit_rates(answers: Answers) -> np.ndarray:
    """(items,) each new item's merit: the share of all users for whom it is a hit. 0 for the others."""
    log = answers.log
    first = _first_new(log)
    items = np.arange(first, len(log.items))
    users = range(0, len(log.users), math.ceil(len(log.users) / _MOST_USERS))
    hits = np.zeros(len(log.items))
    for user in users:
        ratings = np.array(answers.simulated(np.full(len(items), user), items), np.float64)
        theirs = np.arange(*log.user_starts[user : user + 2])
        logged = theirs[log.item_rows[theirs] >= first]
        ratings[log.item_rows[logged] - first] = log.values[logged]
        hits[first:] += ratings >= answers.lowest_hit
    return hits / len(users)


def claims(merits: np.ndarray, weights: str) -> np.ndarray:
    """(items,) each new item's due, as a multiple of that of an average item of its pool."""
    multiples = np.ones(len(merits))
    for pool in item_pools(len(merits)).values():
        if weights == "merit" and merits[pool].any():
            multiples[pool] = merits[pool] / merits[pool].mean()
    return multiples


def _first_new(log: Ratings) -> int:
    return len(log.items) - len(SPLITS) * (len(log.items) // PARTS)
