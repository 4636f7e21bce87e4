"""A delimited text file, gzipped or not, parsed by pandas.

pandas counts neither lines nor a row's fields, so `csv` shows the first rows and finds the line of a fault.
"""

import codecs
import csv
import gzip
import io
import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, islice
from pathlib import Path
from statistics import median
from typing import Any

import pandas as pd

from fairrec_gym.data.reading import limits
from fairrec_gym.data.reading.table import InputTable, TableSpec
from fairrec_gym.errors import InputError, listed

Rows = Iterator[tuple[int, list[str]]]  # each with the line that it starts on

_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|true|false", re.IGNORECASE)
_DIGIT = re.compile(r"\d")
_HEAD_ROWS = 100
_NOT_TEXT = re.compile("[\0\udc80-\udcff]")
_UNIT_SEPARATOR = "\x1f"  # stands for "::", since fast parsers split at one character
_CHUNK_CHARACTERS = 32_000_000
_AS_IS = dict.fromkeys(["index_col", "na_filter", "skip_blank_lines", "low_memory"], False)
_read_csv: Any = partial(pd.read_csv, skipinitialspace=True, **_AS_IS)


def _find_start(rows: dict[int, list[str]], spec: TableSpec, place: Callable[[int], str]) -> tuple[int, bool]:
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
    in_table = (number for number, row in rows.items() if is_list or _filled(row) > 1 or _has_number(row))
    top = next(in_table, min(rows))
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


class TextTable(InputTable):
    is_text = True

    def __init__(self, path: Path, gzipped: bool, spec: TableSpec) -> None:
        self.name = str(path)
        self._open = gzip.open if gzipped else open
        self._spec = spec
        self._encoding = spec.option("encoding") or "utf-8"
        self._skipped = spec.option("skip_lines") or 0
        self._lines, self._characters = self._measure()
        self._separator = spec.option("separator") or self._choose_separator()
        head = self._head(self._blocks(), self._separator)
        if not head:
            raise InputError(f"{path} holds no rows.")
        if re.match(r'[\[{]+("|$)', head[min(head)][0]):
            raise InputError(f"{path} is JSON. End its name in .json to have it read as that.")
        top, is_header = _find_start(head, spec, self.place)
        first, *rest = (row for number, row in head.items() if number >= top)
        if is_header and self._separator == " " and first[0] == "#":
            first = first[1:]  # NumPy writes its header as a comment
        limits.check(self.name, len(first), limits.COLUMNS, "columns")
        # A separator at the end of each line adds no column.
        self.width = max(used(row[: len(first)]) for row in [first, *rest])
        self.names = first[: self.width] if is_header else None
        self._top = top + is_header
        self._fields = len(first)
        self._room = 2 + max(map(len, head.values()))
        # With no names to go by, a short row may have its values in other places.
        fewest = 0 if is_header else used(first)
        if any(used(row) > len(first) or len(row) < fewest for row in rest):
            self._check_rows(fewest)

    def place(self, row: int) -> str:
        line, _ = next(islice(self._rows(self._blocks(), self._separator), row, None))
        return f"{self.name}, line {line}"

    def chunks(self, positions: Sequence[int]) -> Iterator[pd.DataFrame]:
        # Columns past the last show a row that is too long. Of unwanted cells one byte is kept.
        kinds = {at: object if at in positions else "S1" for at in range(self._room)}
        size = min(limits.CHUNK_CELLS // self._room, _CHUNK_CHARACTERS * self._lines // self._characters)
        if pd.__version__.startswith(("2.", "3.0.")) and self._lines > size:
            # Before 3.1, pandas silently cuts a row that is too long, if it is the first of a chunk.
            lines = (line for block in self._blocks() for line in block.split("\n"))
            if any(line.count(self._separator) >= self._room for line in lines):
                self._check_rows()
        delimiter = self._separator.replace("::", _UNIT_SEPARATOR)
        text = _Stream(block.replace(self._separator, delimiter) for block in self._blocks())
        try:
            for chunk in _read_csv(text, sep=delimiter, names=list(kinds), dtype=kinds, chunksize=size):
                if (chunk.loc[self._top :, self._fields :].to_numpy("S1") != b"").any():
                    self._check_rows()
                yield chunk.loc[self._top :, list(positions)]
        except pd.errors.ParserError as error:
            self._check_rows(strict=True)
            raise InputError(f"{self.name} cannot be read: {' '.join(str(error).split())}") from error
        if chunk.index.stop + self._skipped < self._lines:
            self._check_rows(strict=True)  # A cell spans lines, and a stray quote could be swallowing rows.

    def _choose_separator(self) -> str:
        """Of those that split most lines: one that shows a header, is rare in values, or comes first."""
        merits = {}
        for separator in ("\t", "::", ",", ";", "|"):
            rows = self._head(islice(self._blocks(), 1), separator).values()
            if rows and 2 * sum(len(row) > 1 for row in rows) >= len(rows):
                has_header = max(map(self._spec.roles_in, rows)) >= 2
                first_field = median([len(row[0]) for row in rows])
                merits[separator] = has_header, separator in ("\t", "::"), -first_field
        # In a list of users whose first line is one word, a space is part of an id.
        first_line = next(self._blocks(), "").partition("\n")[0]
        is_list = self._spec.roles == ("user",) and " " not in first_line.strip()
        return max(merits, key=merits.__getitem__, default="," if is_list else " ")

    def _head(self, blocks: Iterable[str], separator: str) -> dict[int, list[str]]:
        rows = enumerate([cell.strip() for cell in row] for _, row in self._rows(blocks, separator))
        return dict(islice(((number, row) for number, row in rows if any(row)), _HEAD_ROWS))

    def _check_rows(self, fewest: int = 0, strict: bool = False) -> None:
        rows = islice(self._rows(self._blocks(), self._separator, strict), self._top, None)
        wrong = ((n, row) for n, row in rows if used(row) > self._fields or (used(row) and len(row) < fewest))
        if found := next(wrong, None):
            line, row = found
            raise InputError(
                f"{self.name}, line {line} ({listed(row)}) has {used(row)} fields where the table has "
                f"{self._fields}. The rows differ in length ({1 + sum(1 for _ in wrong):,} of them). Give "
                f"each the same columns, with no bare {self._separator!r} or lone quote inside a value."
                + self._spec.advice("separator", "that is not the separator")
                + self._spec.advice("skip_lines", "the table starts lower down")
            )

    def _rows(self, blocks: Iterable[str], separator: str, strict: bool = False) -> Rows:
        delimiter = separator.replace("::", _UNIT_SEPARATOR)
        lines = chain.from_iterable(io.StringIO(block.replace(separator, delimiter)) for block in blocks)
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
        line = self._skipped + 1
        try:
            for row in reader:
                yield line, row
                line = self._skipped + reader.line_num + 1
        except csv.Error as error:
            problem = 'a quote is not closed where its field ends. Write a quote inside a field as "".'
            raise InputError(f"{self.name}, line {line}: {problem}") from error

    def _measure(self) -> tuple[int, int]:
        """Lines and characters, by a pass that keeps nothing: a file past a limit costs no memory."""
        lines, characters = self._skipped, 0
        for block in self._blocks():
            if ("\0" in block or not block.isascii()) and (fault := _NOT_TEXT.search(block)):
                raise self._not_text(f", line {lines + 1 + block.count(chr(10), 0, fault.start())}")
            lines += block.count("\n") + (not block.endswith("\n"))
            characters += len(block)
            last_line = len(block) - 2 - block.rfind("\n", 0, -1)
            limits.check(f"{self.name}, line {lines}", last_line, limits.LINE_CHARACTERS, "characters")
            limits.check(self.name, lines, limits.ROWS, "lines")
            limits.check(self.name, characters, limits.TEXT_CHARACTERS, "characters")
        return lines, characters

    def _not_text(self, line: str = "") -> InputError:
        cause = f"{self.name}{line} is not {self._encoding} text."
        if not codecs.lookup(self._encoding).name.startswith("utf-8"):
            return InputError(f"{cause} If the file is UTF-8, leave out {self._spec.prefix}encoding=.")
        advice = self._spec.advice("encoding", "all of it is cp1252, latin-1, utf-16 or the like")
        return InputError(
            f"{cause} If the file is UTF-8 but for a stray byte there, correct that line: another encoding "
            f"would garble its other names.{advice}"
        )

    def _blocks(self) -> Iterator[str]:
        """Whole lines, a few at a time. Only the last line of a block can be past the limit."""
        encoding = "utf-8-sig" if codecs.lookup(self._encoding).name == "utf-8" else self._encoding
        try:
            with self._open(self.name, "rt", encoding=encoding, errors="surrogateescape") as text:
                next(islice(text, self._skipped, self._skipped), None)  # passes over that many lines
                while block := text.read(limits.LINE_CHARACTERS):
                    yield block + text.readline(limits.LINE_CHARACTERS + 1)
        except UnicodeError as error:
            raise self._not_text() from error
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise InputError(f"{self.name} is a damaged gzip file ({error}).") from error


class _Stream(io.TextIOBase):
    def __init__(self, blocks: Iterator[str]) -> None:
        self._blocks = blocks

    def read(self, size: int | None = -1) -> str:
        return next(self._blocks, "")
