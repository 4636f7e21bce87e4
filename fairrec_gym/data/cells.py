"""A table's cells as ids and as numbers. Each distinct value is looked at once in a chunk."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fairrec_gym.data import limits
from fairrec_gym.data.ratings import Vocabulary
from fairrec_gym.data.table import Table
from fairrec_gym.errors import InputError

_CONTROL = re.compile("[\0-\x1f\ud800-\udfff]")
# What a spreadsheet leaves of a long number (9.78E+12) or of a failed formula. Many ids become one.
_SPOILED = re.compile(r"\d([.,]\d+)?[eE][+-]\d\d|#(N/A|NUM!|REF!|VALUE!|DIV/0!|NAME\?)")
_SEVERAL_VALUES = "a cell holds several values where one is needed."
_TRUTH = {"true": "1", "false": "0"}
_OUTCOMES = _TRUTH | {"yes": "1", "no": "0", "": "0"}


@dataclass(frozen=True)
class Cells:
    """One column of one chunk. Row `rows[n]` of the table holds `distinct[codes[n]]`; "" is a gap."""

    table: Table
    rows: np.ndarray
    codes: np.ndarray
    distinct: np.ndarray

    def matches(self, text: str) -> np.ndarray:
        if self.distinct.dtype != object:
            return (pd.isna(self.distinct) & (text == ""))[self.codes]
        return (self.distinct == text)[self.codes]

    def select(self, which: np.ndarray) -> Cells:
        codes, kept = pd.factorize(self.codes[which])
        return Cells(self.table, self.rows[which], codes, self.distinct[kept])

    def refuse(self, wrong: np.ndarray | Sequence[bool], problem: Callable[[str], str]) -> None:
        """Raises for the first row whose distinct value is `wrong`. `problem` is given that value."""
        if np.any(wrong):
            first = np.asarray(wrong)[self.codes].argmax()
            value = self.distinct[self.codes[first]]
            raise InputError(f"{self.table.place(int(self.rows[first]))}: {problem(repr(str(value)[:40]))}")

    def texts(self) -> list[str]:
        """The distinct values as text. A whole number reads the same whether it is an int or a float."""
        if self.distinct.dtype.kind in "iu":
            return list(map(str, self.distinct.tolist()))
        return [_text(value) for value in self.distinct]

    def ids(self, role: str) -> list[str]:
        """The distinct values as ids."""
        if self.distinct.dtype.kind in "iu":
            return self.texts()
        ids = self.texts()
        self.refuse([isinstance(value, tuple) for value in self.distinct], lambda _: _SEVERAL_VALUES)
        self.refuse([not id_ for id_ in ids], lambda _: f"the {role} is missing.")
        if self.table.is_text:
            self.refuse(
                [bool(_SPOILED.fullmatch(id_)) for id_ in ids],
                lambda id_: f"the {role} {id_} was spoiled by a spreadsheet. Export the column as text.",
            )
        else:
            self.refuse(
                [_is_inexact(value) for value in self.distinct],
                lambda id_: (
                    f"the {role} {id_} is a float, and not a whole number that a float holds exactly. "
                    "Give the column as text or integers."
                ),
            )
        self.refuse(
            [len(id_) > limits.ID_CHARACTERS for id_ in ids],
            lambda id_: f"the {role} {id_}... is longer than the limit of {limits.ID_CHARACTERS} characters.",
        )
        self.refuse(
            [bool(_CONTROL.search(id_)) for id_ in ids],
            lambda id_: (
                f"the {role} {id_} holds a tab, line break or control character. "
                "Check the separators and quotes."
            ),
        )
        return ids

    def numbers(self, role: str, remedy: str = "") -> np.ndarray:
        """The distinct values as finite float32. A comma is a decimal point; true and false are 1 and 0."""
        numbers = self.distinct
        if numbers.dtype.kind not in "iufb":
            texts = self.texts()
            self.refuse([not text for text in texts], lambda _: f"the {role} is missing.")
            numbers = _as_numbers(texts, _TRUTH)
        else:
            self.refuse(pd.isna(numbers), lambda _: f"the {role} is missing.")
        with np.errstate(over="ignore"):
            numbers = numbers.astype(np.float32)
        self.refuse(~np.isfinite(numbers), lambda text: f"the {role} {text} is not a finite number.{remedy}")
        return numbers

    def outcomes(self) -> np.ndarray:
        """The distinct values as numbers, with no and a gap as 0, and NaN for what is not a finite one."""
        numbers = _as_numbers(self.texts(), _OUTCOMES)
        return np.where(np.isfinite(numbers), numbers, np.nan)


def _as_numbers(texts: list[str], words: dict[str, str]) -> np.ndarray:
    """NaN for a text that is neither a number nor one of `words`."""
    digits = [words.get(text.lower(), text.replace(",", ".")) for text in texts]
    return np.asarray(pd.to_numeric(pd.Series(digits, dtype=object), errors="coerce"), np.float64)


def read_cells(table: Table, positions: Sequence[int]) -> Iterator[list[Cells]]:
    """Those columns, a chunk at a time, without blank rows or repeats of the header."""
    is_empty = True
    for chunk in table.chunks(positions):
        columns = [_cells(table, chunk.iloc[:, index]) for index in range(len(positions))]
        skipped = np.logical_and.reduce([cells.matches("") for cells in columns])
        if table.is_text and table.names:
            names = [table.names[position] for position in positions]
            skipped |= np.logical_and.reduce([c.matches(n) for c, n in zip(columns, names, strict=True)])
        if not skipped.all():
            is_empty = False
            yield [cells.select(~skipped) for cells in columns] if skipped.any() else columns
    if is_empty:
        raise InputError(f"{table.name} holds no rows of data.")


class IdColumn:
    """Gathers a column of ids over chunks, at four bytes a row."""

    def __init__(self, table: Table, role: str) -> None:
        self._table, self._role = table, role
        self._codes: dict[str, int] = {}
        self._chunks: list[np.ndarray] = []
        self._longest = 0

    def add(self, cells: Cells) -> None:
        ids, known = cells.ids(self._role), self._codes
        codes = np.array([known.setdefault(id_, len(known)) for id_ in ids], np.int32)
        self._chunks.append(codes[cells.codes])
        self._longest = max(self._longest, *map(len, ids))
        most = min(limits.DISTINCT_IDS, limits.VOCABULARY_CHARACTERS // self._longest)
        limits.check(self._table.name, len(known), most, f"{self._role}s, for ids of this length")

    def encode(self) -> tuple[Vocabulary, np.ndarray]:
        """As `Vocabulary.encode` of the whole column."""
        refuse_float_ids(self._table, self._role, self._codes)
        ids, rows = np.unique(np.array(list(self._codes), dtype=str), return_inverse=True)
        return Vocabulary(ids), rows.astype(np.int32)[np.concatenate(self._chunks)]


def refuse_float_ids(table: Table, role: str, ids: Collection[str]) -> None:
    """In a text file, 12.0 may be an id of its own, or 12 from a column that passed through floats."""
    floats = [id_ for id_ in ids if table.is_text and id_.endswith(".0") and id_[:-2].isdecimal()]
    for id_ in floats:
        if id_[:-2] in ids or len(floats) == len(ids):
            raise InputError(
                f"{table.name}: the {role} {id_!r} looks like {id_[:-2]!r} saved as a float. "
                "Save the ids without '.0', or pass a data frame that holds them as text."
            )


def _cells(table: Table, column: pd.Series) -> Cells:
    rows = column.index.to_numpy()
    try:
        codes, index = pd.factorize(column, use_na_sentinel=False)
    except (TypeError, NotImplementedError) as error:
        row = next(row for row, value in zip(rows, column, strict=True) if not pd.api.types.is_scalar(value))
        raise InputError(f"{table.place(int(row))}: {_SEVERAL_VALUES}") from error
    # With a gap among them, integers would become floats and lose digits.
    plain = isinstance(column.dtype, np.dtype) and column.dtype.kind in "iufb"
    if plain or (not index.hasnans and np.asarray(index).dtype.kind in "iufb"):
        return Cells(table, rows, codes, np.asarray(index))
    distinct = np.array(index.astype(object))
    distinct[pd.isna(distinct)] = ""
    distinct[:] = [value.strip() if isinstance(value, str) else value for value in distinct]
    return Cells(table, rows, codes, distinct)


def _text(value: object) -> str:
    if isinstance(value, float | np.floating):
        return "" if np.isnan(value) else str(int(value) if float(value).is_integer() else value)
    return value.decode(errors="surrogateescape") if isinstance(value, bytes) else str(value)


def _is_inexact(value: object) -> bool:
    """Past 2 ** 53 (2 ** 24 in float32), neighbouring ids share a float."""
    if not isinstance(value, float | np.floating):
        return False
    return not (float(value).is_integer() and abs(np.spacing(value)) <= 1)
