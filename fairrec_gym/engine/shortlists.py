"""Scores a user once for a visit, and keeps each group's best items to choose from."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from fairrec_gym import Context, InputError
from fairrec_gym.compiled import jit
from fairrec_gym.engine.observations import Observation
from fairrec_gym.engine.retrieval import empty_lists, keep_best
from fairrec_gym.engine.slates import squeezed
from fairrec_gym.world.offers import mask

_REMEMBERED_CELLS = 1 << 25
Lists = tuple[np.ndarray, np.ndarray, np.ndarray]  # (rows, K) items, scores, and whether they are on offer


@dataclass(frozen=True, eq=False, repr=False)
class Shortlist:
    """The items that each row chooses among at one step. A tie goes to the lowest item."""

    context: Context
    items: np.ndarray  # (rows, K) ascending
    scores: np.ndarray  # (rows, K) float32
    allowed: np.ndarray  # (rows, K) False for an item that may not be shown now
    is_whole: bool  # whether every row lists the whole catalogue
    _by_position: bool = False

    @classmethod
    def whole(cls, context: Context, scores: np.ndarray) -> "Shortlist":
        """Every item, for `scores` of (items,) or (rows, items) that change at each step."""
        allowed = context.allowed
        items = np.tile(np.arange(allowed.shape[1], dtype=np.int32), (len(allowed), 1))
        table = np.broadcast_to(scores, items.shape).astype(np.float32, "C")
        return cls(context, items, table, allowed, is_whole=True)

    @property
    def groups(self) -> np.ndarray:
        """(rows, K) each item's group."""
        return self.context.groups[self.items]

    @property
    def groups_left(self) -> np.ndarray:
        """(rows, l) whether each group has an allowed item."""
        left = np.zeros(self.context.ledger.shape, bool)
        _mark_groups(self.items, self.allowed, self.context.groups, left)
        return left

    def best(self, scores: np.ndarray | None = None, bonuses: np.ndarray | None = None) -> np.ndarray:
        """(rows,) the best allowed item. With slates it is (rows, n): the best n, in order.

        Args:
            scores: (rows, K), in place of its own.
            bonuses: (rows, l), added to the scores of each group's items.
        """
        table = np.ascontiguousarray(self.scores if scores is None else scores, np.float32)
        if table.shape != self.items.shape:
            raise InputError(f"This shortlist needs scores of shape {self.items.shape}, not {table.shape}.")
        added = np.zeros(self.context.ledger.shape, np.float64 if self._by_position else np.float32)
        added[:] = 0 if bonuses is None else bonuses
        slates = np.zeros((len(table), self.context.slate_size), np.int64)
        _choose(self.items, table, self.allowed.copy(), self.context.groups, added, self._by_position, slates)
        return squeezed(slates)

    def one_by_one(self, choose: "Callable[[Shortlist], np.ndarray]") -> np.ndarray:
        """As `Context.one_by_one`. Within a slate, a tie between groups goes to the lowest group."""
        by_position = replace(self, _by_position=self.context.slate_size > 1)
        return self.context.one_by_one(lambda moment: choose(by_position.at(moment)))

    def at(self, moment: Context) -> "Shortlist":
        """The same list at a later moment of the visit, without what has been shown since."""
        if moment is self.context:
            return self
        allowed = self.allowed.copy()
        _disallow(self.items, moment._allowed.used, allowed)
        return replace(self, context=moment, allowed=allowed)


class Shortlists:
    """Gives the `Shortlist` of each step. Make one for each policy, and call it with the step's arguments.

    A rule that adds a bonus for each group chooses from it just what it would choose from the catalogue.

    Args:
        scores: From (n,) users to (n, items) or (items,). It is called when a visit begins, and again if
            items close or open.
        size: About how many items to keep, or None for all. Each group keeps enough to fill a visit.
        updater: From an observation and a shortlist to (rows, K) scores that replace its own.
        memory: A dict in which policies with the same `scores` share their lists.
    """

    def __init__(
        self,
        scores: Callable[[np.ndarray], np.ndarray],
        size: int | None = 0,
        updater: Callable[[Observation, Shortlist], np.ndarray] | None = None,
        memory: dict[bytes, Lists] | None = None,
    ) -> None:
        self._score = scores
        self._size = size
        self._updater = updater
        self._memory = memory
        self._users = np.zeros(0, np.int64)
        self._open: np.ndarray | None = None

    def __call__(self, observation: Observation, context: Context) -> Shortlist:
        if len(self._users) != len(context.users):
            self._allocate(context)
        rows = np.flatnonzero(context.new_visit | (context.users != self._users) | self._has_changed(context))
        self._users = context.users
        if len(rows):
            self._items[rows], self._scores[rows], self._offered[rows] = self._lists(context, rows)
        allowed = self._offered.copy()
        _disallow(self._items, context._allowed.used, allowed)
        shortlist = Shortlist(context, self._items, self._scores, allowed, self._is_whole)
        if self._updater is None:
            return shortlist
        return replace(shortlist, scores=self._updater(observation, shortlist))

    def _allocate(self, context: Context) -> None:
        settings = context.ledger.shape[1], context.slate_ratings[0].size, self._size
        self._depth = _depth(*settings)
        shape = len(context.users), shortlist_width(context.groups, *settings)
        self._is_whole = shape[1] == len(context.groups)
        self._items = np.zeros(shape, np.int32)
        self._scores = np.zeros(shape, np.float32)
        self._offered = np.zeros(shape, bool)
        self._users = np.full(len(context.users), -1)
        self._open = None

    def _has_changed(self, context: Context) -> np.ndarray | bool:
        """(rows,) whether items have closed or opened since the last step."""
        closed_items, closed_groups, offers = context._allowed.availability
        if closed_items is None and closed_groups is None:
            return False
        self._memory = None
        before = self._open
        self._open = context.allowed.copy()
        if before is None:
            return True
        mask(before, False, offers, context.users, context._allowed.used)
        return (before != self._open).any(1)

    def _lists(self, context: Context, rows: np.ndarray) -> Lists:
        allowed = context._allowed.copy(rows)
        key = allowed.users.tobytes() + allowed.used.tobytes()
        if self._memory and key in self._memory:
            return self._memory[key]
        table = np.empty((len(rows), len(context.groups)), np.float32)
        table[:] = self._score(allowed.users)
        if np.isnan(table.max()):
            raise InputError("An item's score is NaN.")
        allowed.mask(table, -np.inf)
        if self._is_whole:
            items = np.arange(table.shape[1])
            scores = table
        else:
            best = empty_lists((len(rows), context.ledger.shape[1], self._depth))
            keep_best(table, context.groups, best)
            items = np.sort(best["item"].reshape(len(rows), -1))[:, -self._items.shape[1] :]
            scores = np.where(items < 0, -np.inf, np.take_along_axis(table, items, 1))
        offered = scores > -np.inf
        lists = np.maximum(items, 0), np.where(offered, scores, 0), offered
        if self._memory is not None and len(self._memory) * scores.size < _REMEMBERED_CELLS:
            self._memory[key] = lists
        return lists


def shortlist_width(groups: np.ndarray, group_count: int, visit_items: int, size: int | None) -> int:
    """K, for the (items,) `groups`. Leaving out less than half of the catalogue would save no time."""
    width = int(np.minimum(np.bincount(groups), _depth(group_count, visit_items, size)).sum())
    return len(groups) if size is None or 2 * width > len(groups) else width


def _depth(group_count: int, visit_items: int, size: int | None) -> int:
    return max(visit_items, (size or 0) // group_count)


@jit(cache=True)
def _disallow(items: np.ndarray, used: np.ndarray, allowed: np.ndarray) -> None:
    for row in range(len(items)):
        for item in used[row]:
            if item >= 0:
                # The last match, since a list that ran short is padded in front with item 0.
                slot = np.searchsorted(items[row], item, side="right") - 1
                if slot >= 0 and items[row, slot] == item:
                    allowed[row, slot] = False


@jit(cache=True)
def _mark_groups(items: np.ndarray, allowed: np.ndarray, groups: np.ndarray, left: np.ndarray) -> None:
    for row in range(len(items)):
        for slot in range(items.shape[1]):
            if allowed[row, slot]:
                left[row, groups[items[row, slot]]] = True


@jit(cache=True)
def _choose(
    items: np.ndarray,
    scores: np.ndarray,
    allowed: np.ndarray,
    groups: np.ndarray,
    bonuses: np.ndarray,
    ties_by_group: bool,
    slates: np.ndarray,
) -> None:
    """Fills the zeroed `slates`, as far as there are items, and takes those out of `allowed`."""
    for row in range(len(items)):
        for place in range(slates.shape[1]):
            best = best_group = -1
            highest = -np.inf
            for slot in range(items.shape[1]):
                group = int(groups[np.uint32(items[row, slot])])
                total = scores[row, slot] + bonuses[row, np.uint64(group)]
                if total >= highest and allowed[row, slot]:  # noqa: SIM102  (The first test seldom holds.)
                    if total > highest or (ties_by_group and group < best_group):
                        best = slot
                        best_group = group
                        highest = total
            if best >= 0:
                slates[row, place] = items[row, best]
                allowed[row, best] = False
