"""Which items may be shown in each row now."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fairrec_gym.compiled import inlined
from fairrec_gym.world.offers import Offers, mask


class Availability(NamedTuple):
    """What takes items off offer. The engine reads these arrays at each step, so write into them in place.

    Attributes:
        closed_items: (rows, items) booleans: True for an item that may not be shown in that row now.
        closed_groups: (rows, groups) booleans: the same for all of a group's items.
        offers: Each user's list, which is fixed. The world's comes from `protocol=` and `eligible=`.
    """

    closed_items: np.ndarray | None = None
    closed_groups: np.ndarray | None = None
    offers: Any = None


class Closures:
    """Joins several parts' `Availability`: whatever any of them closes is closed."""

    def __init__(self, parts: Sequence[Availability], offers: Offers) -> None:
        self.unions: list[tuple[np.ndarray, list[np.ndarray]]] = []
        items = self._joined([part.closed_items for part in parts])
        groups = self._joined([part.closed_groups for part in parts])
        self.availability = Availability(items, groups, offers)

    def update(self) -> None:
        for union, tables in self.unions:
            np.logical_or.reduce(tables, out=union)

    def _joined(self, parts: list[np.ndarray | None]) -> np.ndarray | None:
        """One part's table is used as it is, so that a step's cost does not grow with the catalogue."""
        tables = [table for table in parts if table is not None]
        if len(tables) <= 1:
            return tables[0] if tables else None
        self.unions.append((np.logical_or.reduce(tables), tables))
        return self.unions[-1][0]


class Allowed(NamedTuple):
    """An item is allowed if it is available to the row's user, and their visit has not used it yet."""

    availability: Availability
    groups: np.ndarray  # (items,)
    users: np.ndarray  # (rows,)
    used: np.ndarray  # as in `State`

    def mask(self, table: np.ndarray, value: float) -> None:
        """Writes `value` into `table` (rows, items) wherever the item is not allowed."""
        closed_items, closed_groups, offers = self.availability
        mask(table, value, offers, self.users, self.used)
        if closed_groups is not None:
            np.putmask(table, closed_groups[:, self.groups], value)
        if closed_items is not None:
            np.putmask(table, closed_items, value)

    def copy(self, rows: slice | np.ndarray = slice(None)) -> "Allowed":
        items, groups = (None if table is None else table[rows].copy() for table in self.availability[:2])
        availability = Availability(items, groups, self.availability.offers)
        return Allowed(availability, self.groups, self.users[rows].copy(), self.used[rows].copy())


@inlined()
def is_closed(table: np.ndarray | None, row: int, column: int) -> bool:
    """Looks into one of an `Availability`'s tables. Where there is none, this compiles to nothing."""
    if table is None:
        return False
    return table[row, column]


@inlined()
def contains(values: np.ndarray, wanted: int) -> bool:
    """With no early return, so that the loop is vectorised."""
    found = False
    for value in values:
        found |= value == wanted
    return found
