"""A delimited text file. DuckDB's sniffer names the separator, and pandas parses the rows.

The sniffer is trusted with nothing else: left to itself it drops every row above one that is too long,
and takes `#` for a comment and `'` for a quote. pandas counts rows and not lines, so the `csv` module
walks the file where a line has to be named.
"""

from __future__ import annotations

import codecs
import csv
import gzip
import io
import re
import tempfile
import zlib
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

import duckdb
import pandas as pd

from fairrec_gym.data import limits
from fairrec_gym.data.header import Row
from fairrec_gym.data.read_options import ReadOptions
from fairrec_gym.data.table import CHUNK_CELLS, Table, connect
from fairrec_gym.errors import InputError

_HEAD_ROWS = 100
_CHUNK_CHARACTERS = 32_000_000
_NOT_TEXT = re.compile("[\0\udc80-\udcff]")
_SEPARATORS = re.compile(r"[,;|\t]")
# Fast parsers split at one character, so "::" reaches them as ASCII's unit separator.
_UNIT_SEPARATOR = "\x1f"


class TextTable(Table):
    """Look at `head`, then say with `start_at` where the table begins. Side files have no `options`."""

    is_text = True

    def __init__(self, path: Path, gzipped: bool, options: ReadOptions | None) -> None:
        self.name, self._path, self._gzipped = str(path), path, gzipped
        self._takes_options = options is not None
        options = options or ReadOptions()
        self._encoding, self._skipped = options.encoding or "utf-8", options.skip_lines or 0
        self._separator, self._is_sniffed = "", options.separator is None
        self._lines, self._characters = self._measure()
        self._separator = options.separator or self._sniff()
        self._delimiter = self._separator.replace("::", _UNIT_SEPARATOR)
        self.head = list(islice((row for row in self._rows() if row.filled), _HEAD_ROWS))
        if not self.head:
            raise InputError(f"{path} holds no rows.")
        if re.match(r'[\[{]+("|$)', self.head[0].cells[0]):
            raise InputError(f"{path} is JSON. Save it as CSV, or read it with pandas and pass the frame.")

    def start_at(self, first: Row, is_header: bool) -> None:
        rows = self.head[self.head.index(first) :]
        is_commented = is_header and self._separator == " " and first.cells[0] == "#"
        cells = first.cells[1:] if is_commented else first.cells
        limits.check(self.name, len(cells), limits.COLUMNS, "columns")
        # A separator at the end of each line adds no column.
        used = [column for row in rows for column, cell in enumerate(row.cells[: len(cells)]) if cell]
        self.width = max(used, default=0) + 1
        self.names = cells[: self.width] if is_header else None
        self._first_row, self._fields = first.number + is_header, len(cells)
        if not is_header and self._is_sniffed and all(_SEPARATORS.search(row.cells[0]) for row in rows):
            remedy = self._remedy("separator=", "add a header")
            raise InputError(f"{first} and the lines below could be split in more than one way: {remedy}")
        for row in rows[1:]:
            # With no names to go by, a row of another length may have its values in other places.
            if any(row.cells[self._fields :]) or (not is_header and any(cells[len(row.cells) :])):
                raise self._ragged(row)

    def place(self, row: int) -> str:
        return next(islice(self._rows(), row, None)).place

    def chunks(self, positions: Sequence[int]) -> Iterator[pd.DataFrame]:
        # Columns past the last show a row that is too long. Of unwanted cells one byte is kept.
        room = 2 + max(len(row.cells) for row in self.head)
        size = min(CHUNK_CELLS // room, _CHUNK_CHARACTERS * self._lines // self._characters)
        rows = 0
        try:
            with pd.read_csv(
                _Stream(self._table_text()),
                sep=self._delimiter,
                names=list(range(room)),
                index_col=False,
                dtype={column: object if column in positions else "S1" for column in range(room)},
                na_filter=False,
                skip_blank_lines=False,
                skipinitialspace=True,
                low_memory=False,
                chunksize=max(1, size),
            ) as chunks:
                for chunk in chunks:
                    rows += len(chunk)
                    chunk = chunk.loc[self._first_row :]
                    if any((chunk[column].to_numpy() != b"").any() for column in range(self._fields, room)):
                        self._check_rows()
                    yield chunk[list(positions)]
        except pd.errors.ParserError as error:
            self._check_rows()
            raise InputError(f"{self.name} cannot be read: {' '.join(str(error).split())}") from error
        if rows + self._skipped < self._lines:
            self._check_rows()  # A cell spans lines, and a stray quote could be swallowing rows.

    def _check_rows(self) -> None:
        for row in islice(self._rows(strict=True), self._first_row, None):
            if any(row.cells[self._fields :]):
                raise self._ragged(row)

    def _ragged(self, row: Row) -> InputError:
        above = " If lines above the table were taken for its start, " + self._remedy(
            "skip_lines=N", "delete them"
        )
        return InputError(
            f"{row} has {len(row.cells)} fields where the table has {self._fields}. "
            f"Put quotes around a value that holds the separator {self._separator!r}.{above}"
            + (" If that is not the separator, set separator=." if self._takes_options else "")
        )

    def _remedy(self, option: str, edit: str) -> str:
        return f"set {option}." if self._takes_options else f"{edit}."

    def _rows(self, strict: bool = False) -> Iterator[Row]:
        lines = chain.from_iterable(map(io.StringIO, self._table_text()))
        reader = csv.reader(lines, delimiter=self._delimiter, skipinitialspace=True, strict=strict)
        place = f"{self.name}, line {self._skipped + 1}"
        try:
            for number, cells in enumerate(reader):
                yield Row(number, place, [cell.strip() for cell in cells])
                place = f"{self.name}, line {self._skipped + reader.line_num + 1}"
        except csv.Error as error:
            raise InputError(
                f'{place}: a quote is not closed where its field ends. Write a quote inside a field as "".'
            ) from error

    def _sniff(self) -> str:
        lines = chain.from_iterable(map(io.StringIO, self._table_text()))
        head = list(islice((line for line in lines if line.strip()), _HEAD_ROWS))
        # The sniffer knows , ; | and tab. It is shown "::" as a tab, and what it cannot split has spaces.
        tab = "\t" if any("\t" in line for line in head) else "::"
        with tempfile.TemporaryDirectory() as folder, connect() as database:
            sample = Path(folder, "head.csv")
            sample.write_text("".join(head).replace(tab, "\t"), encoding="utf-8")
            try:
                [(separator,)] = database.execute(
                    "select Delimiter from sniff_csv(?, all_varchar=true, null_padding=true, parallel=false, "
                    "comment='')",
                    [str(sample)],
                ).fetchall()
            except duckdb.Error as error:
                remedy = self._remedy("separator=", "save it as CSV")
                raise InputError(f"The separator of {self.name} is not clear: {remedy}") from error
        separator = separator.replace("\t", tab)
        return separator if 2 * sum(separator in line for line in head) >= len(head) else " "

    def _measure(self) -> tuple[int, int]:
        """One pass that keeps nothing, so that a file past a limit costs no memory."""
        lines = characters = 0
        for block in self._blocks():
            if ("\0" in block or not block.isascii()) and (fault := _NOT_TEXT.search(block)):
                raise self._not_text(f", line {lines + 1 + block.count(chr(10), 0, fault.start())}")
            lines += block.count("\n") + (not block.endswith("\n"))
            characters += len(block)
            last_line = len(block) - 1 - block.rfind("\n", 0, -1)
            limits.check(f"{self.name}, line {lines}", last_line - 1, limits.LINE_CHARACTERS, "characters")
            limits.check(self.name, lines, limits.ROWS, "lines")
            limits.check(self.name, characters, limits.TEXT_CHARACTERS, "characters")
        return lines, characters

    def _not_text(self, line: str = "") -> InputError:
        remedy = self._remedy("encoding=, such as cp1252 or utf-16", "read it with pandas and pass the frame")
        return InputError(
            f"{self.name}{line} is not {self._encoding} text. Save it as UTF-8 CSV, or {remedy}"
        )

    def _table_text(self) -> Iterator[str]:
        for block in self._blocks(self._skipped):
            yield block.replace("::", _UNIT_SEPARATOR) if self._separator == "::" else block

    def _blocks(self, skipped: int = 0) -> Iterator[str]:
        """Whole lines, a few at a time. Only the last line of a block can be past the limit."""
        encoding = "utf-8-sig" if codecs.lookup(self._encoding).name == "utf-8" else self._encoding
        open_text = gzip.open if self._gzipped else open
        try:
            with open_text(self._path, "rt", encoding=encoding, errors="surrogateescape") as text:
                while skipped and text.readline():
                    skipped -= 1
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
