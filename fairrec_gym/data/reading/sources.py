"""A path or a data frame as a table, and the kinds of table that need no parsing of ours."""

import glob
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import duckdb
import pandas as pd

from fairrec_gym.data.reading import limits
from fairrec_gym.data.reading.table import InputTable, TableSpec
from fairrec_gym.data.reading.text_table import TextTable
from fairrec_gym.errors import InputError, listed

TableSource = str | os.PathLike[str] | pd.DataFrame

_PARQUET_START = b"PAR1\x15"
_GZIP_START = b"\x1f\x8b"
_REFUSED_STARTS = {
    (b"PK\3\4",): "is a zip archive or a workbook. Unzip the table in it, or save it as CSV",
    (b"\xd0\xcf\x11\xe0",): "is a workbook. Save it as CSV",
    (b"BZh91AY&", b"\xfd7zXZ", b"(\xb5/\xfd", b"7z\xbc\xaf"): "is compressed, and not by gzip. Unpack it",
}
_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")


def open_table(source: object, what: str, spec: TableSpec) -> InputTable:
    if isinstance(source, Mapping | pd.Series) and spec.prefix:
        frame = pd.DataFrame(list(source.items()), columns=list(spec.roles[:2]), dtype=object)
        return FrameTable(frame.set_axis(frame["item"].to_numpy()), f"The {what} mapping")
    if isinstance(source, pd.DataFrame):
        return FrameTable(source, f"The {what} frame")
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"The {what} must be a path or a pandas DataFrame, not {type(source).__name__}.")
    try:
        path = Path(source).expanduser()
        files = limits.table_files(path) if source else []
        if not files:
            raise InputError(
                f"{str(source)!r} is not a file on this computer, nor a folder of .parquet files."
            )
        with files[0].open("rb") as file:
            start = file.read(8)
    except (OSError, RuntimeError) as error:
        raise InputError(f"The {what} cannot be opened: {error}") from error
    for starts, problem in _REFUSED_STARTS.items():
        if start.startswith(starts):
            raise InputError(f"{path} {problem}.")
    if start.startswith(_PARQUET_START) or path.is_dir():
        return DuckTable(path, files, "Parquet", spec)
    if path.name.lower().removesuffix(".gz").endswith(_JSON_SUFFIXES):
        return DuckTable(path, files, "JSON", spec)
    return TextTable(path, start.startswith(_GZIP_START), spec)


class FrameTable(InputTable):
    def __init__(self, frame: pd.DataFrame, name: str) -> None:
        self._labels = frame.index
        # After `set_index` or `groupby`, the ids are in the index.
        in_index = [level for level in frame.index.names if level is not None and level not in frame.columns]
        self._frame = frame.reset_index(in_index) if in_index else frame
        self._describe(name, list(self._frame.columns), len(frame))

    def place(self, row: int) -> str:
        return f"{self.name}, row {self._labels[row : row + 1].tolist()[0]!r}"

    def chunks(self, positions: Sequence[int]) -> Iterator[pd.DataFrame]:
        size = limits.CHUNK_CELLS // len(positions)
        for first in range(0, len(self._frame), size):
            chunk = self._frame.iloc[first : first + size, list(positions)]
            yield chunk.set_axis(pd.RangeIndex(first, first + len(chunk)))


class DuckTable(InputTable):
    """Parquet files or a JSON file, read by DuckDB."""

    def __init__(self, path: Path, files: Sequence[Path], kind: str, spec: TableSpec) -> None:
        self.name = str(path)
        self.is_text = kind == "JSON"
        self._kind = kind
        # DuckDB takes every path for a pattern, and folders named a=b for columns, even those above `path`.
        self._arguments: dict[str, object] = {
            "hive_partitioning": path.is_dir() and any(path.glob("*=*/")),
            "hive_types_autocast": False,
            "union_by_name": len(files) > 1,
        }
        self._patterns = [glob.escape(str(file.resolve())) for file in files]
        [schema] = self._query("describe")
        names = schema["column_name"].tolist()
        self._types = schema["column_type"].tolist()
        is_nested = all(kind.startswith(("STRUCT", "MAP")) for kind in self._types)
        if self.is_text:
            # Types that were guessed from the first rows would round later ratings and respell ids.
            self._types = [kind if kind.endswith("]") else "VARCHAR" for kind in self._types]
            self._arguments["columns"] = dict(zip(names, self._types, strict=True))
        [size] = self._query("select count(*) as n")
        if self.is_text and size["n"].item() == 1 and (is_nested or not spec.roles_in(names)):
            record = ", ".join(f'"{role}": ...' for role in spec.roles)
            raise InputError(
                f"{self.name} is one JSON object, with the keys {listed(names)}. An object that maps ids to "
                f"values is not read. Save a list of records, as in [{{{record}}}, ...], or CSV."
            )
        self._describe(self.name, names, size["n"].item())

    def place(self, row: int) -> str:
        return f"{self.name}, row {row + 1}"

    def chunks(self, positions: Sequence[int]) -> Iterator[pd.DataFrame]:
        columns, first = ", ".join(map(self._column, positions)), 0
        for chunk in self._query(f"select {columns}", limits.CHUNK_CELLS // len(positions)):
            yield chunk.set_axis(pd.RangeIndex(first, first + len(chunk)))
            first += len(chunk)

    def _column(self, position: int) -> str:
        column, kind = f"#{position + 1}", self._types[position]
        if kind.endswith(("FLOAT", "DOUBLE", "INT", "INTEGER", "]")) and "HUGE" not in kind:
            return column
        # As text, a decimal keeps all its digits. Cut, since a few bytes can repeat a huge cell endlessly.
        return f"left({column}::varchar, {4 * limits.ID_CHARACTERS})"

    def _query(self, query: str, rows: int = limits.CHUNK_CELLS) -> Iterator[pd.DataFrame]:
        source = f"read_{self._kind}(?, {', '.join(f'{name}=?' for name in self._arguments)})"
        values = [self._patterns, *self._arguments.values()]
        try:
            with duckdb.connect(config={"autoload_known_extensions": False}) as database:
                database.execute("set enable_progress_bar = false")
                result = database.execute(f"{query} from {source}", values)
                while len(chunk := result.fetch_df_chunk(max(1, min(rows // 2048, 128)))):
                    yield chunk
        except duckdb.Error as error:
            cause = str(error).splitlines()[0]
            raise InputError(f"{self.name} cannot be read as {self._kind}: {cause}") from error
