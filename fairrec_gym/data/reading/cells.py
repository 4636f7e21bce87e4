"""A table's cells as ids and as numbers. Each distinct value is looked at once."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from fairrec_gym.data.ratings import Ratings, Scale, Vocabulary
from fairrec_gym.data.reading import limits
from fairrec_gym.data.reading.table import InputTable
from fairrec_gym.errors import InputError

_CONTROL = re.compile("[\0-\x1f\ud800-\udfff]")
# What a spreadsheet leaves of a long number (9.78E+12) or of a failed formula. Many ids become one.
_SPOILED = re.compile(r"\d([.,]\d+)?[eE][+-]\d\d|#(N/A|NUM!|REF!|VALUE!|DIV/0!|NAME\?)")
_NUMPY_FLOAT = re.compile(r"\d\.\d{18}e\+\d\d")  # as `savetxt` writes any number, with all its digits
_SEVERAL = "holds several values"
TRUTH = {"true": "1", "false": "0", "yes": "1", "no": "0"}


@dataclass(frozen=True, eq=False)
class Column:
    """Row `rows[n]` of the table holds `distinct[codes[n]]`, and "" is a gap."""

    table: InputTable
    role: str
    rows: np.ndarray
    codes: np.ndarray
    distinct: np.ndarray
    left_out: int = 0  # how many of the table's rows `select` has dropped

    @cached_property
    def texts(self) -> list[str]:
        """The distinct values as text. A whole number reads the same whether it is an int or a float."""
        return [_text(value) for value in self.distinct]

    def equals(self, text: str) -> np.ndarray:
        return (self.distinct == text)[self.codes]

    def select(self, which: np.ndarray) -> "Column":
        codes = self.codes[which]
        is_kept = np.bincount(codes, minlength=len(self.distinct)) > 0
        new_codes = np.cumsum(is_kept, dtype=np.int32) - 1
        left_out = self.left_out + len(self.codes) - len(codes)
        rows, distinct = self.rows[which], self.distinct[is_kept]
        return Column(self.table, self.role, rows, new_codes[codes], distinct, left_out)

    def refuse(self, wrong: np.ndarray | Sequence[bool], problem: str, remedy: str) -> None:
        """Raises for the rows whose distinct value is `wrong`: "the ROLE VALUE `problem`"."""
        if np.any(wrong):
            at = np.flatnonzero(np.asarray(wrong)[self.codes])
            value = str(self.distinct[self.codes[at[0]]])[:40]
            subject = f"the {self.role} {value!r}" if value else f"the {self.role}"
            count = f"{len(pd.unique(self.rows[at])):,} of {len(pd.unique(self.rows)):,} rows"
            place = self.table.place(int(self.rows[at[0]]))
            raise InputError(f"{place}: {subject} {problem} ({count}). {remedy}")

    def names(self) -> list[str]:
        """The distinct values as text that can stand for a user, an item or a group."""
        names, fix = self.texts, "Save the column as text."
        self.refuse([isinstance(value, tuple) for value in self.distinct], _SEVERAL, "Keep one.")
        self.refuse([not name for name in names], "is missing", "Fill it in.")
        if self.table.is_text:
            names = [_exact(name) if _NUMPY_FLOAT.fullmatch(name) else name for name in names]
            is_spoiled = [bool(_SPOILED.fullmatch(name)) for name in names]
            self.refuse(is_spoiled, "was spoiled by a spreadsheet", fix)
        self.refuse([_is_inexact(value) for value in self.distinct], "is a float and no exact integer", fix)
        too_long = f"is longer than the limit of {limits.ID_CHARACTERS} characters"
        fix = "Check the columns, separators and quotes."
        self.refuse([len(name) > limits.ID_CHARACTERS for name in names], too_long, fix)
        self.refuse([bool(_CONTROL.search(name)) for name in names], "holds a tab or control character", fix)
        return names

    def ids(self) -> tuple[Vocabulary, np.ndarray]:
        """As `Vocabulary.encode` of the column."""
        ids = self.names()
        # In a text file, 12.0 may be an id of its own, or 12 from a column that passed through floats.
        floats = {id_ for id_ in ids if self.table.is_text and id_.endswith(".0") and id_[:-2].isdecimal()}
        if floats:
            doubtful = floats if len(floats) == len(ids) else floats & {f"{id_}.0" for id_ in ids}
            remedy = "Save the ids without '.0', or pass a data frame that holds them as text."
            self.refuse([id_ in doubtful for id_ in ids], "looks like an integer saved as a float", remedy)
        ordered, rows = np.unique(np.array(ids, dtype=str), return_inverse=True)
        return Vocabulary(ordered), rows.astype(np.int32)[self.codes]

    def parsed(self, words: Mapping[str, str] = TRUTH) -> np.ndarray:
        """The distinct values as float32, or NaN. A comma is a decimal point; `words` stand for digits."""
        numbers = np.array(pd.to_numeric(self.distinct, errors="coerce"), np.float64)
        others = np.flatnonzero(np.isnan(numbers))
        texts = (_text(value).lower().replace(",", ".") for value in self.distinct[others])
        numbers[others] = pd.to_numeric(np.array([words.get(t, t) for t in texts], object), errors="coerce")
        return np.where(np.abs(numbers) <= np.finfo(np.float32).max, numbers, np.nan).astype(np.float32)

    def numbers(self, remedy: str) -> np.ndarray:
        """The distinct values as finite float32."""
        self.refuse(self.distinct == "", "is missing", remedy)
        numbers = self.parsed()
        self.refuse(np.isnan(numbers), "is not a finite number", remedy)
        return numbers


def read_columns(table: InputTable, positions: Mapping[str, int]) -> list[Column]:
    """The column of each role, at four bytes a cell, without blank rows or repeats of the header."""
    known: dict[str, dict[object, int]] = {role: {} for role in positions}
    codes = {role: [np.empty(0, np.int32)] for role in positions}
    row_chunks, longest = [np.empty(0, np.int32)], {"user": 1, "item": 1}
    for chunk in table.chunks(list(positions.values())):
        row_chunks.append(chunk.index.to_numpy(np.int32))
        for index, (role, seen) in enumerate(known.items()):
            chunk_codes, values = _factorize(table, chunk.iloc[:, index])
            table_codes = np.array([seen.setdefault(value, len(seen)) for value in values], np.int32)
            codes[role].append(table_codes[chunk_codes])
            if role in longest:
                longest[role] = max(longest[role], *map(len, map(str, values)))
                most = min(limits.DISTINCT_IDS, limits.VOCABULARY_CHARACTERS // longest[role])
                limits.check(table.name, len(seen) - 1, most, f"{role}s, for ids of this length")
    rows = np.concatenate(row_chunks)
    distinct = {role: np.fromiter(seen, object) for role, seen in known.items()}
    columns = [Column(table, role, rows, np.concatenate(codes.pop(role)), distinct[role]) for role in known]
    skipped = np.all([column.equals("") for column in columns], axis=0)
    if table.is_text and table.names:
        skipped |= np.all([column.equals(table.names[positions[column.role]]) for column in columns], axis=0)
    if skipped.all():
        raise InputError(f"{table.name} holds no rows of data.")
    return [column.select(~skipped) for column in columns]


def as_ratings(users: Column, items: Column, values: np.ndarray, scale: Scale) -> Ratings:
    """In the table's order, and with any repeats."""
    user_ids, user_rows = users.ids()
    item_ids, item_rows = items.ids()
    return Ratings(user_ids, item_ids, user_rows, item_rows, values, scale)


def _factorize(table: InputTable, cells: pd.Series) -> tuple[np.ndarray, list[object]]:
    """The last value is "", which a gap's code of -1 picks."""
    try:
        codes, distinct = pd.factorize(cells)
    except (TypeError, NotImplementedError) as error:
        row = cells.index[int(cells.map(pd.api.types.is_scalar).argmin())]
        raise InputError(f"{table.place(int(row))}: a cell {_SEVERAL}. Keep one.") from error
    # NumPy's floats keep their precision, by which an inexact id shows.
    array = np.asarray(distinct)
    values = array if array.dtype.kind == "f" else distinct.tolist()
    return codes, [*(value.strip() if isinstance(value, str) else value for value in values), ""]


def _text(value: object) -> str:
    if isinstance(value, float | np.floating):
        return str(int(value) if float(value).is_integer() else value)
    return value.decode(errors="surrogateescape") if isinstance(value, bytes) else str(value)


def _exact(text: str) -> str:
    return text if _is_inexact(float(text)) else _text(float(text))


def _is_inexact(value: object) -> bool:
    """Past 2 ** 53 (2 ** 24 in float32), neighbouring ids share a float."""
    if not isinstance(value, float | np.floating):
        return False
    return not (float(value).is_integer() and abs(np.spacing(value)) <= 1)
