"""Which files hold a table, and the largest that is read. A cached log needs it, so it loads no pandas."""

from pathlib import Path

from fairrec_gym.errors import InputError

ROWS = 100_000_000
COLUMNS = 5_000
TEXT_CHARACTERS = 8_000_000_000  # after gzip
LINE_CHARACTERS = 100_000
ID_CHARACTERS = 256
DISTINCT_IDS = 10_000_000
# A vocabulary gives every id the room of its longest.
VOCABULARY_CHARACTERS = 400_000_000
VECTOR_CELLS = 250_000_000
RATING_SIZE = 1_000
CHUNK_CELLS = 3_000_000  # held at a time


def check(what: str, count: int, limit: int, unit: str) -> None:
    if count > limit:
        raise InputError(f"{what} has more than the limit of {limit:,} {unit}.")


def table_files(path: Path) -> list[Path]:
    """The file itself, or a folder's Parquet files but for those that their writer hid behind _ or a dot."""
    if path.is_file():
        return [path]
    files = sorted(file for file in path.rglob("*.parquet") if file.is_file())
    return [file for file in files if not any(part[0] in "_." for part in file.relative_to(path).parts)]
