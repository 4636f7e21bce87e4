"""Where a table starts among the first rows of a text file, and whether it starts with names."""

from __future__ import annotations

import re
from dataclasses import dataclass

from fairrec_gym.data.columns import VECTOR_IDS, Layout
from fairrec_gym.errors import InputError

_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|true|false", re.IGNORECASE)


@dataclass(frozen=True)
class Row:
    number: int  # among the rows read, from 0
    place: str
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))

    @property
    def numbers(self) -> int:
        return sum(bool(_NUMBER.fullmatch(cell)) for cell in self.cells)

    def __str__(self) -> str:
        return f"{self.place} ({', '.join(self.cells)[:80]!r})"


def find_start(rows: list[Row], layout: Layout, top_is_stated: bool) -> tuple[Row, bool]:
    """The table's first row among the non-blank `rows`, and whether it is a header."""
    header = max(rows, key=lambda row: layout.roles_in(row.cells))
    if layout.roles_in(header.cells) >= 2:
        taken = [position for role in layout.roles for position in layout.candidates(role, header.cells)]
        # A lost row of a side file shows as an item that lacks its group. A lost rating would not show.
        for row in rows[: rows.index(header)] if "user" in layout.roles else ():
            cells = [cell for position, cell in enumerate(row.cells) if position in taken and cell]
            if (
                row.filled >= header.filled
                and len(cells) == len(taken)
                and any(map(_NUMBER.fullmatch, cells))
            ):
                raise InputError(f"{row} looks like data but lies above the header. {layout.remedy}")
        return header, True

    first, *rest = _below_title(rows)
    if layout.roles_in(first.cells) and not first.numbers:
        return first, True
    if not top_is_stated and _could_be_names(first, rest):
        raise InputError(f"{first} may be column names, though not the usual ones. {layout.remedy}")
    has_spare_column = "user" in layout.roles and len(first.cells) > len(layout.roles)
    if has_spare_column and not layout.named and _are_numbered([first, *rest]):
        raise InputError(f"{first} starts a column that counts 0, 1, 2, like row numbers. {layout.remedy}")
    return first, False


def find_vectors_start(rows: list[Row]) -> tuple[Row, bool]:
    """As `find_start`, for an id followed by numbers, whose columns are often named 0, 1, 2."""
    first = _below_title(rows)[0]
    id_name, *names = first.cells
    is_header = not id_name or VECTOR_IDS.roles_in(first.cells) > 0 or not any(map(_NUMBER.fullmatch, names))
    if not is_header and len(names) > 2 and (_counts_up(names) or _counts_up(["0", *names])):
        raise InputError(f"{first} may be column names or a vector. Name the first column item.")
    return first, is_header


def _below_title(rows: list[Row]) -> list[Row]:
    start = next((index for index, row in enumerate(rows) if row.filled > 1 or row.numbers), 0)
    return rows[start:]


def _counts_up(cells: list[str]) -> bool:
    return cells == [str(position) for position in range(len(cells))]


def _are_numbered(rows: list[Row]) -> bool:
    return len(rows) >= 20 and _counts_up([row.cells[0] for row in rows])


def _could_be_names(first: Row, rest: list[Row]) -> bool:
    """Words on top of a column that has digits all the way down, or the 0, 1, 2 that pandas writes."""
    if first.numbers:
        return _counts_up(first.cells)
    columns = zip(first.cells, *(row.cells for row in rest), strict=False)
    return bool(rest) and any(
        top and not re.search(r"\d", top) and all(re.search(r"\d", cell) for cell in below)
        for top, *below in columns
    )
