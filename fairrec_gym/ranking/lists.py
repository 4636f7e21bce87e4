"""Each user's best unseen items, found a block of users at a time."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fairrec_gym.compiled import jit
from fairrec_gym.data.ratings import Ratings

NO_ITEM = -1  # ends the list of a user who has too few unseen items
_BLOCK_CELLS = 1 << 20
_FEWEST_BLOCK_USERS = 32  # with fewer, a large catalogue is read from memory too often


class Embeddings(NamedTuple):
    """A user's score for an item is the dot product of their rows, which are in the log's order."""

    users: np.ndarray  # (users, factors) float32
    items: np.ndarray  # (items, factors) float32


def top_items(
    embeddings: Embeddings, seen: Ratings, length: int, bonus: np.ndarray | None = None
) -> np.ndarray:
    """(users, length) each user's best items that are not in `seen`, best first, padded with `NO_ITEM`.

    `bonus` (items,) is added to every user's scores. A tie goes to the lower row.
    """
    return np.concatenate([items for _, items, _ in top_blocks(embeddings, seen, length, bonus)])


def top_blocks(
    embeddings: Embeddings, seen: Ratings, length: int, bonus: np.ndarray | None = None
) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
    """For each block: its users, their best items (block, length), and those items' scores."""
    size = max(_FEWEST_BLOCK_USERS, _BLOCK_CELLS // len(embeddings.items))
    for first in range(0, len(embeddings.users), size):
        users = slice(first, first + size)
        scores = embeddings.users[users] @ embeddings.items.T
        if bonus is not None:
            scores += bonus
        own = slice(seen.user_starts[first], seen.user_starts[first + len(scores)])
        scores[seen.user_rows[own] - first, seen.item_rows[own]] = -np.inf
        items, best = best_columns(scores, length)
        yield users, items, best


def discounts(length: int) -> np.ndarray:
    """(length,) `1 / log2(1 + rank)`: the weight of each place in a list."""
    return 1 / np.log2(np.arange(length) + 2)


@jit(cache=True)
def best_columns(scores: np.ndarray, length: int) -> tuple[np.ndarray, np.ndarray]:
    """One pass with insertion, which unlike argpartition gives ties to the lowest column everywhere."""
    columns = np.full((len(scores), length), NO_ITEM, np.int32)
    best = np.full((len(scores), length), -np.inf, np.float32)
    for row in range(len(scores)):
        worst = best[row, -1]
        for column in range(scores.shape[1]):
            score = scores[row, column]
            if score > worst:
                place = length - 1
                while place > 0 and score > best[row, place - 1]:
                    best[row, place], columns[row, place] = best[row, place - 1], columns[row, place - 1]
                    place -= 1
                best[row, place], columns[row, place] = score, column
                worst = best[row, -1]
    return columns, best
