"""Where a table starts among the first rows of a text file, and whether it starts with names."""

import re
from collections.abc import Callable

from fairrec_gym.data.reading.columns import TableSpec, listed
from fairrec_gym.errors import InputError

_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|true|false", re.IGNORECASE)
_DIGIT = re.compile(r"\d")


def find_start(rows: dict[int, list[str]], spec: TableSpec, place: Callable[[int], str]) -> tuple[int, bool]:
    """The table's first row among the non-blank `rows`, and whether it is a header."""
    remedy = spec.remedy + spec.advice("skip_lines", "it is no part of the table")
    top = max(rows, key=lambda number: spec.roles_in(rows[number]))
    is_list = spec.roles == ("user",)  # Any line of it may be an id.
    if spec.roles_in(rows[top]) >= (1 if is_list else 2):
        taken = [at for role in spec.roles for at in spec.candidates(role, rows[top])]
        # A lost row of a side file shows as an item that lacks its group. A lost rating would not show.
        for number, row in rows.items():
            cells = [cell for at, cell in enumerate(row) if at in taken and number < top]
            if is_list:
                is_data = number < top and _filled(row) == _filled(rows[top])
            else:
                is_data = "user" in spec.roles and _filled(row) >= _filled(rows[top]) and _has_number(cells)
            if is_data:
                raise InputError(f"{place(number)} looks like data but lies above the header. {remedy}")
        return top, True

    # What stands alone on a line above the table is its title.
    top = next(
        (number for number, row in rows.items() if is_list or _filled(row) > 1 or _has_number(row)), min(rows)
    )
    first, *rest = (row for number, row in rows.items() if number >= top)
    if spec.roles == ("item",):
        # Vectors: an id, and numbers whose columns are often named 0, 1, 2.
        is_header = not first[0] or spec.roles_in(first) > 0 or not _has_number(first[1:])
        is_unclear = len(first) > 3 and (_counts_up(first[1:]) or _counts_up(["0", *first[1:]]))
    else:
        is_header = spec.roles_in(first) > 0 and not _has_number(first)
        # In a side file whose columns are placed, an unknown header is only one more item that nobody rated.
        is_settled = spec.option("skip_lines") is not None or (spec.prefix and spec.placed)
        is_unclear = not is_settled and (_counts_up(first) or _could_be_names(first, rest))
    if is_unclear and not is_header:
        if spec.placed:
            remedy = f"If it is, set skip_lines={top + 1}. If it is data, set skip_lines={top}."
        raise InputError(f"{place(top)} ({listed(first)}) may be column names. {remedy}")
    return top, is_header


def used(row: list[str]) -> int:
    """The number of fields, up to the last that is not blank."""
    return max((count for count, cell in enumerate(row, 1) if cell.strip()), default=0)


def _filled(row: list[str]) -> int:
    return sum(map(bool, row))


def _has_number(cells: list[str]) -> bool:
    return any(map(_NUMBER.fullmatch, cells))


def _counts_up(cells: list[str]) -> bool:
    return cells == [str(position) for position in range(len(cells))]


def _could_be_names(first: list[str], rest: list[list[str]]) -> bool:
    """Words on top of a column that has digits all the way down."""
    columns = zip(first, *rest, strict=False) if rest and not _has_number(first) else ()
    return any(re.fullmatch(r"\D+", top) and all(map(_DIGIT.search, below)) for top, *below in columns)
