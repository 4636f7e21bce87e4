"""Files that are written whole or not at all, by one process at a time, and read back across releases."""

import csv
import glob
import gzip
import hashlib
import json
import os
import re
import shutil
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, TextIO, TypeVar

from fairrec_gym.errors import InputError

if TYPE_CHECKING:
    import pandas as pd
    from pydantic import TypeAdapter

Document = dict[str, Any]  # a JSON object, of no fixed shape
Migration = Callable[[Document], Document]
Record = TypeVar("Record")

# A killed process leaves a folder of this name behind. It holds nothing of value.
SCRATCH_PREFIX = ".writing-"
# A spreadsheet would compute such a cell. A signed number is harmless, and may be an id.
_FORMULA = re.compile(r"\s*(?![+-]?\d+(\.\d+)?\Z)[=+\-@]|[\t\r]")
_LONGEST_NAME = 50  # characters, each of up to four of a file name's 255 bytes


def file_name(text: str) -> str:
    """One harmless part of a path. Where text had to be dropped, a digest keeps different texts apart."""
    safe = re.sub(r"[^\w.=+-]+", "-", text).strip("-.")[:_LONGEST_NAME]
    return text if safe == text else f"{safe}-{hashlib.sha256(text.encode(errors='replace')).hexdigest()[:6]}"


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A scratch path, for a file or a new folder, that becomes `path` only once it is written in full."""
    scratch = path.parent / f"{SCRATCH_PREFIX}{os.urandom(6).hex()}" / path.name
    # Not 0o700, as in `tempfile`. On Windows, what is moved out of such a folder stays its owner's alone.
    scratch.parent.mkdir(0o740, parents=True)
    try:
        yield scratch
        if path.is_file():
            shutil.copymode(path, scratch)
        scratch.replace(path)
    finally:
        shutil.rmtree(scratch.parent, ignore_errors=True)


def remove_leftovers(path: Path) -> None:
    """What killed processes wrote of `path`. Nobody else may be writing it."""
    for leftover in list(path.parent.glob(f"{SCRATCH_PREFIX}*/{glob.escape(path.name)}")):
        shutil.rmtree(leftover.parent)


def write(path: Path, content: str | bytes) -> None:
    """Whole or not at all, even if the power fails. Text is UTF-8."""
    with replacing(path) as scratch, scratch.open("wb") as file:
        file.write(content.encode() if isinstance(content, str) else content)
        file.flush()
        os.fsync(file.fileno())


def write_rows(path: Path, header: Sequence[object], rows: Iterable[Sequence[object]]) -> None:
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        dump_rows(file, header, rows)


def dump_rows(file: TextIO, header: Sequence[object], rows: Iterable[Sequence[object]]) -> None:
    """Text is quoted, so that 007 is not taken for 7."""
    writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerow(header)
    writer.writerows(rows)


def write_csv(path: Path, frame: "pd.DataFrame") -> None:
    """Without its index. A missing value is an empty cell, and no text can be run as a formula."""
    columns = []
    for _, column in frame.items():
        cells = column.to_numpy(object, na_value="").tolist()
        columns.append(without_formulas(cells) if column.dtype.kind == "O" else cells)
    write_rows(path, without_formulas(map(str, frame)), zip(*columns, strict=True))


def without_formulas(cells: Iterable[object]) -> list[object]:
    return [f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell for cell in cells]


@contextmanager
def claimed(lock: Path, refusal: str | None = None) -> Iterator[None]:
    """Holds the file `lock`. If another process does, waits for it, or raises `refusal` if there is one."""
    from filelock import FileLock, Timeout

    lock.parent.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(lock).acquire(blocking=refusal is None)
    except Timeout as error:
        raise InputError(refusal) from error
    with held:
        yield


@dataclass(frozen=True)
class Store(Generic[Record]):
    """Records of one kind, as JSON that says which format it is in. A name that ends in .gz is gzipped."""

    kind: type[Record]  # a dataclass or a TypedDict, which may hold others
    remedy: str  # what to do about a damaged one
    migrations: Sequence[Migration] = ()  # the nth turns format n into n + 1

    @property
    def format(self) -> int:
        return 1 + len(self.migrations)

    def write(self, path: Path, record: Record | Document) -> None:
        document = {"format": self.format} | (record if isinstance(record, dict) else vars(record))
        if path.suffix == ".gz":
            text = json.dumps(document, default=_plain)
            write(path, gzip.compress(text.encode(), compresslevel=6, mtime=0))
        else:
            write(path, json.dumps(document, default=_plain, indent=1) + "\n")

    def read(self, path: Path) -> Record:
        """In today's format. The file stays as it is."""
        content = path.read_bytes()
        try:
            document = json.loads(gzip.decompress(content) if path.suffix == ".gz" else content)
        except (gzip.BadGzipFile, EOFError, zlib.error, ValueError) as error:
            raise self.damaged(path, error) from error
        return self.load(document, path)

    def load(self, document: Document, source: Path | str) -> Record:
        """Migrates a document, and checks it against `kind`. `source` names it in a refusal."""
        from pydantic import ValidationError

        try:
            document = dict(document)
            written_in = document.pop("format", 1)
            if 1 <= written_in <= self.format:
                for migrate in self.migrations[written_in - 1 :]:
                    document = migrate(document)
                return self._adapter.validate_python(document)
        except ValidationError as error:
            first = error.errors()[0]
            place = ".".join(map(str, first["loc"]))
            raise self.damaged(source, f"{place}: {first['msg']}" if place else first["msg"]) from error
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise self.damaged(source, error) from error
        raise InputError(f"{source} is in format {written_in}. Upgrade fairrec-gym to read it.")

    def read_or_make(self, path: Path, make: Callable[[], Record]) -> Record:
        if not path.exists():
            self.write(path, make())
        return self.read(path)

    def damaged(self, source: Path | str, cause: object) -> InputError:
        return InputError(f"{source} is damaged ({cause}). {self.remedy}")

    @cached_property
    def _adapter(self) -> "TypeAdapter[Record]":
        from pydantic import TypeAdapter  # Only now, so that start-up does not pay for it.

        return TypeAdapter(self.kind)


def _plain(part: object) -> object:
    return sorted(part) if isinstance(part, set) else vars(part)
