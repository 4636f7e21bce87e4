"""A rating log in canonical form: the same set of triples always gives the same arrays."""

import hashlib
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from fairrec_gym.errors import InputError


@dataclass(frozen=True)
class Scale:
    """The range of a data set's ratings, and the lowest one that counts as liked."""

    low: float
    high: float
    liked: float

    def __post_init__(self) -> None:
        if not -np.inf < self.low < self.liked <= self.high < np.inf:
            raise InputError(
                f"liked={self.liked:g} must lie above the low end of the rating scale "
                f"({self.low:g} to {self.high:g}) and not above its high end."
            )

    def relevance(self, ratings: np.ndarray) -> np.ndarray:
        """The scale mapped onto [-1, 1]."""
        return (2 * ratings - (self.low + self.high)) / (self.high - self.low)


FIVE_STARS = Scale(1.0, 5.0, 4.0)
LIKES = Scale(0.0, 1.0, 1.0)
MISSES_PER_POSITIVE = 4


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """The data's own ids, as text. An id's position in `ids` is its row number."""

    ids: np.ndarray

    @classmethod
    def encode(cls, ids: ArrayLike) -> "tuple[Vocabulary, np.ndarray]":
        """The distinct ids in text order, and the row of each of `ids` (any 1-D column without gaps)."""
        import pandas as pd

        codes, distinct = pd.factorize(pd.Series(ids))
        text, rows = np.unique(np.array([str(id_) for id_ in distinct], dtype=str), return_inverse=True)
        return cls(text), rows.astype(np.int32)[codes]

    def __len__(self) -> int:
        return len(self.ids)

    def __contains__(self, id_: object) -> bool:
        return str(id_) in self._rows

    def row(self, id_: object) -> int:
        return self._rows[str(id_)]

    @cached_property
    def _rows(self) -> dict[str, int]:
        return {id_: row for row, id_ in enumerate(self.ids.tolist())}


@dataclass(frozen=True, eq=False)
class Ratings:
    """Distinct (user, item, rating) triples, sorted by user row and then by item row."""

    users: Vocabulary
    items: Vocabulary
    user_rows: np.ndarray  # (n,) int32
    item_rows: np.ndarray  # (n,) int32
    values: np.ndarray  # (n,) float32
    scale: Scale

    @classmethod
    def from_columns(cls, users: ArrayLike, items: ArrayLike, values: ArrayLike, scale: Scale) -> Self:
        """From three columns in any row order. Of a repeated (user, item), the highest rating counts.

        The highest, unlike the mean, is on the scale, and unlike the last it needs no order.
        """
        user_ids, user_rows = Vocabulary.encode(users)
        item_ids, item_rows = Vocabulary.encode(items)
        return cls(user_ids, item_ids, user_rows, item_rows, np.asarray(values, np.float32), scale).sorted()

    @classmethod
    def from_matrix(cls, users: list[str], items: list[str], matrix: np.ndarray, scale: Scale) -> Self:
        """From (users, items) ratings with no gaps, and the ids of its rows and columns."""
        user_ids, rows = np.unique(users, return_index=True)
        item_ids, columns = np.unique(items, return_index=True)
        user_rows, item_rows = np.indices((len(rows), len(columns)), np.int32).reshape(2, -1)
        values = matrix[np.ix_(rows, columns)].astype(np.float32).ravel()
        return cls(Vocabulary(user_ids), Vocabulary(item_ids), user_rows, item_rows, values, scale)

    def sorted(self) -> Self:
        pairs = self.pairs
        order = np.argsort(pairs)
        firsts = np.flatnonzero(np.diff(pairs[order], prepend=-1))
        return replace(self.select(order[firsts]), values=np.maximum.reduceat(self.values[order], firsts))

    def __len__(self) -> int:
        return len(self.values)

    def select(self, which: np.ndarray) -> Self:
        """Some of the triples, by mask or ascending positions, over the same users and items."""
        users, items = self.user_rows[which], self.item_rows[which]
        return replace(self, user_rows=users, item_rows=items, values=self.values[which])

    def copy(self) -> Self:
        """With arrays of its own, which may be written to."""
        users, items = Vocabulary(self.users.ids.copy()), Vocabulary(self.items.ids.copy())
        return replace(self.select(np.arange(len(self))), users=users, items=items)

    def with_item_order(self, order: np.ndarray) -> Self:
        """The same triples, with the item at row `order[i]` moved to row i."""
        new_rows = np.argsort(order).astype(np.int32)
        items = Vocabulary(self.items.ids[order])
        return replace(self, items=items, item_rows=new_rows[self.item_rows]).sorted()

    @cached_property
    def user_starts(self) -> np.ndarray:
        """(users + 1,) int64: user u's triples are at `user_starts[u]:user_starts[u + 1]`."""
        starts = np.searchsorted(self.user_rows, np.arange(len(self.users) + 1, dtype=np.int32))
        starts.flags.writeable = False
        return starts

    def of_user(self, user: int) -> tuple[np.ndarray, np.ndarray]:
        """The rows of the items that they rated, and those ratings."""
        theirs = slice(self.user_starts[user], self.user_starts[user + 1])
        return self.item_rows[theirs], self.values[theirs]

    @property
    def pairs(self) -> np.ndarray:
        """(n,) one number for each (user, item)."""
        return self.user_rows.astype(np.int64) * len(self.items) + self.item_rows

    @property
    def item_counts(self) -> np.ndarray:
        return np.bincount(self.item_rows, minlength=len(self.items))

    @property
    def relevance(self) -> np.ndarray:
        return self.scale.relevance(self.values)

    @property
    def liked(self) -> np.ndarray:
        return self.values >= np.float32(self.scale.liked)

    def digest(self) -> str:
        """Names the set of triples and the scale."""
        scale = [float(self.scale.low), float(self.scale.high), float(self.scale.liked)]
        digest = hashlib.sha256(repr((self.users.ids.tolist(), self.items.ids.tolist(), scale)).encode())
        values = self.values + np.float32(0)  # turns -0.0 into 0.0
        for column in (self.user_rows, self.item_rows, values):
            digest.update(np.ascontiguousarray(column).data)
        return digest.hexdigest()


@dataclass(frozen=True, eq=False)
class Dataset:
    """A log with what is known about it. `titles`, `genres` and `suppliers` are keyed by item id."""

    ratings: Ratings
    merged_rows: int = 0  # rows that repeated an earlier (user, item)
    rows_left_out: int = 0  # all others that are not in `ratings`
    titles: dict[str, str] = field(default_factory=dict)
    genres: dict[str, list[str]] = field(default_factory=dict)
    suppliers: dict[str, str] = field(default_factory=dict)
    # Where some items were shown at random, the two parts that `ratings` unites, over its users and items.
    self_selected: Ratings | None = None
    shown_at_random: Ratings | None = None
    # For a user's own log, the column that was taken for each role.
    columns: dict[str, str] = field(default_factory=dict)
    returned: dict[str, list[str]] = field(default_factory=dict)  # by user: bought, but not kept

    def with_returned(self) -> Ratings:
        """`ratings`, and as a miss each returned pair whose user and item they have."""
        users, items = self.ratings.users, self.ratings.items
        pairs = [(user, item) for user in self.returned if user in users for item in self.returned[user]]
        rows = [(users.row(user), items.row(item)) for user, item in pairs if item in items]
        return _with_misses(self.ratings, *np.array(rows, np.int32).reshape(-1, 2).T)


def merge_repeats(rows: Ratings, repeats: str | None) -> Ratings:
    """Canonical ratings from `rows`, which are in any order and may repeat a pair.

    Under "draw", each of a pair's rows is as likely to be kept, so a pair is a hit with the chance of its
    click rate. The draw depends on the pair's ids and values alone: not on row order, other pairs or a seed.
    """
    # In a log of clicks or thumbs, the highest would turn an item that is shown often into a hit.
    has_two_values = np.isin(rows.values, (rows.values.min(), rows.values.max())).all()
    if repeats == "highest" or (repeats is None and not has_two_values):
        return rows.sorted()
    pairs = rows.pairs
    order = np.lexsort((rows.values, pairs))
    firsts = np.flatnonzero(np.diff(pairs[order], prepend=-1))
    counts = np.diff(firsts, append=len(order))
    merged = rows.select(order[firsts])
    user_keys = _keys(rows.users, b"user")[merged.user_rows]
    item_keys = _keys(rows.items, b"item")[merged.item_rows]
    drawn = _mix(user_keys ^ item_keys) % counts.astype(np.uint64)
    return replace(merged, values=rows.values[order[firsts + drawn.astype(np.int64)]])


def _keys(ids: Vocabulary, role: bytes) -> np.ndarray:
    """(ids,) uint64, the same on every machine and in every release."""
    hashes = (hashlib.blake2b(id_.encode(), digest_size=8, person=role) for id_ in ids.ids.tolist())
    return np.frombuffer(b"".join(hash_.digest() for hash_ in hashes), "<u8")


def _mix(keys: np.ndarray) -> np.ndarray:
    """SplitMix64's finaliser, without which the draws of pairs that share a user or item would be related."""
    keys = (keys ^ (keys >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    keys = (keys ^ (keys >> 27)) * np.uint64(0x94D049BB133111EB)
    return keys ^ (keys >> 31)


def with_misses(ratings: Ratings, feedback: str | None) -> Ratings:
    """Explicit ratings have their own."""
    return with_uniform_misses(ratings) if feedback == "implicit" else ratings


def with_uniform_misses(positives: Ratings, seed: int = 0) -> Ratings:
    """Every item draws equally many, so its mean rating rises with its positives. The draw is fixed."""
    count = max(round(MISSES_PER_POSITIVE * len(positives) / len(positives.items)), 1)
    items = np.arange(len(positives.items), dtype=np.int32).repeat(count)
    users = np.random.default_rng(seed).choice(positives.user_rows, len(items))
    return _with_misses(positives, users, items)


def with_shuffled_misses(positives: Ratings, rng: np.random.Generator) -> Ratings:
    """Each user and item draws as many as it has positives, so only taste tells the two kinds apart."""
    return _with_misses(positives, rng.permutation(positives.user_rows), positives.item_rows)


def _with_misses(positives: Ratings, users: np.ndarray, items: np.ndarray) -> Ratings:
    """A drawn pair that is a positive stays one."""
    return replace(
        positives,
        user_rows=np.concatenate([positives.user_rows, users]),
        item_rows=np.concatenate([positives.item_rows, items]),
        values=np.concatenate([positives.values, np.full(len(users), positives.scale.low, np.float32)]),
    ).sorted()
