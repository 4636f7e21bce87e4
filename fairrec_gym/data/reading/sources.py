"""A path or a data frame as a table."""

import os
from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from fairrec_gym.data.reading.columns import TableSpec
from fairrec_gym.data.reading.limits import table_files
from fairrec_gym.data.reading.table import DuckTable, FrameTable, InputTable
from fairrec_gym.data.reading.text_table import TextTable
from fairrec_gym.errors import InputError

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
        files = table_files(path) if source else []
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
