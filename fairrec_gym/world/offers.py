"""Which items each user may be shown."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from fairrec_gym.compiled import jit
from fairrec_gym.data.ratings import Ratings, Vocabulary
from fairrec_gym.errors import InputError
from fairrec_gym.world.cache import read_only

if TYPE_CHECKING:
    from fairrec_gym.data.reading.sources import TableSource


class Offers(NamedTuple):
    """A list of items for each user: the only ones that may be shown, or the only ones that may not."""

    starts: np.ndarray  # (users + 1,) into `items`
    items: np.ndarray  # ascending within a user
    is_allow_list: bool

    @classmethod
    def only(cls, pairs: Ratings) -> Self:
        """Each user may be shown just the items that they have in `pairs`."""
        return cls(pairs.user_starts, pairs.item_rows, True)

    @classmethod
    def all_but(cls, pairs: Ratings) -> Self:
        """Each user may be shown every item but those that they have in `pairs`."""
        return cls(pairs.user_starts, pairs.item_rows, False)

    def within(self, users: np.ndarray, items: np.ndarray, item_count: int) -> "Offers":
        """Those of these offers that are among the pairs."""
        own = np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts)) * item_count + self.items
        pairs = np.unique(users.astype(np.int64) * item_count + items)
        pairs = pairs[np.isin(pairs, own, assume_unique=True) == self.is_allow_list]
        starts = np.searchsorted(pairs, np.arange(len(self.starts)) * item_count)
        return Offers(read_only(starts), read_only((pairs % item_count).astype(np.int32)), True)

    def counts(self, item_count: int) -> np.ndarray:
        """(users,) how many items each may be shown."""
        listed = np.diff(self.starts)
        return listed if self.is_allow_list else item_count - listed


@jit()
def find(starts: np.ndarray, items: np.ndarray, user: int, item: int) -> int:
    """Where `item` stands among the user's ascending `items`, or -1."""
    low, high = starts[user], starts[user + 1]
    while low < high:
        middle = (low + high) // 2
        if items[middle] < item:
            low = middle + 1
        else:
            high = middle
    return low if low < starts[user + 1] and items[low] == item else -1


@jit()
def is_offered(offers: Offers, user: int, item: int) -> bool:
    return (find(offers.starts, offers.items, user, item) >= 0) == offers.is_allow_list


@jit(cache=True)
def mask(table: np.ndarray, value: float, offers: Offers, users: np.ndarray, used: np.ndarray) -> None:
    """Sets `table[row, item] = value` for each item that is not offered to the row's user, or is `used`."""
    for row in range(len(table)):
        cells, first, last = table[row], offers.starts[users[row]], offers.starts[users[row] + 1]
        if offers.is_allow_list:
            for item in range(len(cells)):
                if first < last and offers.items[first] == item:
                    first += 1
                else:
                    cells[item] = value
        else:
            for at in range(first, last):
                cells[offers.items[at]] = value
        for item in used[row]:
            if item >= 0:
                cells[item] = value


def eligible_offers(offers: Offers, visible: Ratings, source: "TableSource | None") -> Offers:
    """`source` is a file or frame of user and item. Ids that the log lacks are ignored."""
    if source is None:
        return offers
    from fairrec_gym.data.side_files import read_pairs

    pairs = read_pairs(source)
    users = _rows_in(visible.users, pairs.users, "user")[pairs.user_rows]
    items = _rows_in(visible.items, pairs.items, "item")[pairs.item_rows]
    known = (users >= 0) & (items >= 0)
    return offers.within(users[known], items[known], len(visible.items))


def playable(
    offers: Offers, item_count: int, splits: Mapping[str, np.ndarray], steps: int
) -> dict[str, np.ndarray]:
    """The users who can be offered `steps` items. Only an allow-list may leave anybody out."""
    counts = offers.counts(item_count)
    kept = {name: read_only(rows[counts[rows] >= steps]) for name, rows in splits.items()}
    if not offers.is_allow_list:
        fewest = int(counts[np.concatenate(list(splits.values()))].min())
        if fewest < steps:
            raise InputError(
                f"A visit needs {steps} items, but of the log's {item_count:,} items only "
                f"{fewest:,} can be offered to every user. Add items, or lower horizon= or slate_size=."
            )
    elif not all(map(len, kept.values())):
        sizes = ", ".join(f"{len(rows)} {name}" for name, rows in kept.items())
        raise InputError(
            f"Only {sizes} users can be offered {steps} items. Offer more, or lower horizon= or slate_size=."
        )
    return kept


def _rows_in(known: Vocabulary, listed: Vocabulary, role: str) -> np.ndarray:
    rows = np.array([known.row(id_) if id_ in known else -1 for id_ in listed.ids.tolist()])
    if (rows < 0).all():
        raise InputError(
            f"eligible= names no {role} of the log. Its {role}s look like {str(listed.ids[0])!r}, and the "
            f"log's like {str(known.ids[0])!r}."
        )
    return rows
