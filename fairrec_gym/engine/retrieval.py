"""Each user's best items in each group, by `quota`'s score: predicted relevance plus the item's mean."""

from typing import NamedTuple

import numpy as np

from fairrec_gym.compiled import NO_WRAPPERS, inlined, jit, kernel
from fairrec_gym.engine.availability import Availability, contains, is_closed
from fairrec_gym.engine.state import EMPTY
from fairrec_gym.world.build import World
from fairrec_gym.world.cache import Arrays, cached, read_only
from fairrec_gym.world.offers import is_offered, mask
from fairrec_gym.world.visible import relevance_vectors, shrunk_means

# The largest groups get a shortlist for each user. The others are searched when an item of theirs is needed.
MOST_SHORTLISTS = 16
_SCORES_AT_ONCE = 1 << 22
ENTRY = np.dtype([("item", np.int32), ("score", np.float32)])


class Index(NamedTuple):
    shortlists: np.ndarray  # (users, lists, depth) ENTRY, best first, EMPTY after the last
    list_of_group: np.ndarray  # (l,) EMPTY for a group without one
    group_starts: np.ndarray  # (l + 1,) into `by_group`
    by_group: np.ndarray  # (items,)
    user_vectors: np.ndarray
    item_vectors: np.ndarray
    means: np.ndarray  # (items,)
    availability: Availability


def build_index(world: World, availability: Availability, depth: int, lists: int = MOST_SHORTLISTS) -> Index:
    """A group whose shortlist of `depth` items runs out is searched too."""
    visible = world.visible
    sizes = np.bincount(visible.groups)
    # Shortlists are made under the world's offers, and read once in a visit, so they would miss an item
    # that other offers add, or that closes and opens again. Every group is then searched.
    has_lists = availability.offers is world.offers and availability.closed_items is None
    listed = np.argsort(-sizes, kind="stable")[: lists if has_lists else 0]
    list_of_group = np.full(len(sizes), EMPTY, np.int32)
    list_of_group[listed] = np.arange(len(listed))
    shape = len(visible.user_ids), len(listed), min(depth, int(sizes.max()))

    def build() -> Arrays:
        users, means = relevance_vectors(visible), shrunk_means(visible)
        shortlists = empty_lists(shape)
        block = max(_SCORES_AT_ONCE // len(means), 1)
        for first in range(0, len(users) if len(listed) else 0, block):
            rows = np.arange(first, min(first + block, len(users)))
            scores = users[rows] @ visible.item_vectors.T + means
            mask(scores, -np.inf, world.offers, rows, np.zeros((len(rows), 0), np.int32))
            keep_best(scores, list_of_group[visible.groups], shortlists[first : first + block])
        return {"shortlists": shortlists, "user_vectors": users, "means": means}

    arrays = cached("shortlists", [world.identity.whole, shape], build) if has_lists else build()
    return Index(
        **{name: read_only(array) for name, array in arrays.items()},
        list_of_group=read_only(list_of_group),
        group_starts=read_only(np.concatenate([[0], np.cumsum(sizes)])),
        by_group=read_only(np.argsort(visible.groups, kind="stable")),
        item_vectors=visible.item_vectors,
        availability=availability,
    )


def empty_lists(shape: tuple[int, int, int]) -> np.ndarray:
    lists = np.empty(shape, ENTRY)
    lists["item"], lists["score"] = EMPTY, -np.inf
    return lists


@jit(cache=True)
def keep_best(scores: np.ndarray, list_of_item: np.ndarray, shortlists: np.ndarray) -> None:
    """Fills `shortlists` (rows, lists, depth) with the best of `scores` (rows, items), best first."""
    last = shortlists.shape[2] - 1
    for row in range(len(scores)):
        lists = shortlists[row]
        for item in range(scores.shape[1]):
            which, score = list_of_item[item], scores[row, item]
            if which != EMPTY and score > lists[which, last].score:
                at = last
                while at and score > lists[which, at - 1].score:
                    lists[which, at] = lists[which, at - 1]
                    at -= 1
                lists[which, at].item = item
                lists[which, at].score = score


@inlined()
def next_best(
    index: Index, row: int, user: int, group: int, read: np.ndarray, used: np.ndarray, taken: np.ndarray
) -> tuple[int, np.float32]:
    """As `_search`. `read` (lists,) is how far the user's shortlists have been read in this visit."""
    which = index.list_of_group[group]
    while which != EMPTY and read[which] < index.shortlists.shape[2]:
        entry = index.shortlists[user, which, read[which]]
        if entry.item == EMPTY:
            return EMPTY, entry.score
        read[which] += 1
        if not contains(used, np.int64(entry.item)):
            return np.int64(entry.item), entry.score  # type: ignore[return-value]
    return _search(index, row, user, group, used, taken)


@kernel(fastmath={"reassoc", "contract"}, **NO_WRAPPERS)
def _search(
    index: Index, row: int, user: int, group: int, used: np.ndarray, taken: np.ndarray
) -> tuple[int, np.float32]:
    """The group's best available item that is neither `used` nor `taken`, or EMPTY; and its score."""
    best, highest, vector = np.int64(EMPTY), np.float32(-np.inf), index.user_vectors[user]
    for at in range(index.group_starts[group], index.group_starts[group + 1]):
        item = index.by_group[at]
        if is_closed(index.availability.closed_items, row, item):
            continue
        score, other = index.means[item], index.item_vectors[item]
        for j in range(len(vector)):
            score += vector[j] * other[j]
        if (
            score > highest
            and not (contains(used, item) or contains(taken, item))
            and is_offered(index.availability.offers, user, item)
        ):
            best, highest = item, score
    return best, highest  # type: ignore[return-value]
