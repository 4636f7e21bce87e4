"""What a user may say about their own files. Each field is a keyword of `gym.make` and of `--set`."""

import io
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Integral, Real
from typing import Annotated, Any

from fairrec_gym.data.reading import limits
from fairrec_gym.errors import InputError
from fairrec_gym.plugins import Parsed, Role, check_fields, keyword

LOG_ROLES = ("user", "item", "rating")
ABOUT_RATINGS = ("rating_scale", "liked", "repeats")
ROLES = {"": LOG_ROLES, "group_": ("item", "group"), "title_": ("item", "title", "genres")}
_SEPARATOR_WORDS = {"tab": "\t", "\\t": "\t", "space": " "}
# What databases and languages write for no value, and in any letter case what catalogues write too.
_NULLS = ("NULL", "null", "\\N", "nan", "NaN", "None", "<NA>", "undefined")
MISSING_IDS = ("NA", "N/A", "n/a", "(not set)", *_NULLS)
MISSING_GROUPS = (*MISSING_IDS, "-", "unknown")
# In the order of their roles, or by role: each a name, or a position counted from 1.
Columns = Mapping[str, str | int] | Sequence[str | int] | str
Names = Sequence[str] | str | bool  # True for all


def _number(value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, Real | str) or not math.isfinite(float(value)):
        raise ValueError
    return float(value)


def _whole(value: object, lowest: int = 0) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < lowest:
        raise ValueError
    return int(value)


def _rating_scale(value: str | Sequence[float]) -> tuple[float, float]:
    low, high = map(_number, value.split(",") if isinstance(value, str) else value)
    if not -limits.RATING_SIZE <= low < high <= limits.RATING_SIZE:
        raise ValueError
    return low, high


def _columns(roles: tuple[str, ...], value: Any) -> dict[str, str | int]:
    if isinstance(value, str):
        value = [int(part) if part.strip().isdecimal() else part for part in value.split(",")]
    if not isinstance(value, Mapping):
        value = dict(zip(roles[: max(2, len(value))], value, strict=True))
    places = {role: value[role] for role in roles if role in value}
    columns = {role: at.strip() if isinstance(at, str) else _whole(at, 1) for role, at in places.items()}
    if not value or len(set(columns.values()) - {""}) != len(value):
        raise ValueError
    return columns


def _separator(value: str) -> str:
    separator = _SEPARATOR_WORDS.get(value, value)
    if separator != "::" and (ord(separator) > 127 or separator.isalnum() or separator in '"\r\n\0'):
        raise ValueError
    return separator


def _encoding(value: str) -> str:
    io.TextIOWrapper(io.BytesIO(), encoding=value)  # refuses what `open` would
    return value


def _names(value: Names) -> list[str] | bool | None:
    if isinstance(value, bool):
        return value or None
    return sorted({str.strip(name) for name in (value.split(",") if isinstance(value, str) else value)})


def _one_of(choices: Sequence[object], expected: str) -> Parsed:
    return Parsed(lambda value: choices[choices.index(value)], expected)


def _columns_of(prefix: str) -> Parsed:
    expected = f"different columns for {', '.join(ROLES[prefix])}, by name or counted from 1"
    return Parsed(partial(_columns, ROLES[prefix]), expected)


# Each value is put in one JSON-serialisable form, so that two ways to say the same thing compare equal.
_RANGE = f"two ratings within {limits.RATING_SIZE:,} of zero, such as 1,10"
_Scale = Annotated[Sequence[float] | None, Parsed(_rating_scale, _RANGE)]
_LIKED = Parsed(_number, "the lowest rating that counts as liked, such as 4")
_MARK = Parsed(lambda value: value if isinstance(value, str) else _number(value), "a number or a text")
_Mark = Annotated[float | str | None, _MARK]
_GroupColumns = Annotated[Columns | None, _columns_of("group_")]
_LINES = Parsed(_whole, "the number of lines above the table")
_FEEDBACK = Parsed({"explicit": None, "implicit": "implicit"}.__getitem__, "explicit or implicit")
_MERGING = _one_of((True, False, "keep-case"), "true, false or keep-case")
_Repeats = Annotated[str | None, _one_of(("draw", "highest"), "draw or highest")]
_Switch = Annotated[bool | None, _one_of((True, False), "true or false")]
_Names = Annotated[Names | None, Parsed(_names, "names such as NA,NULL, or true for all")]
_Separator = Annotated[str | None, Parsed(_separator, "one punctuation mark, ::, tab or space")]
_Encoding = Annotated[str | None, Parsed(_encoding, "the name of a text encoding, such as cp1252 or utf-16")]
_READ = Role.WORLD | Role.MANY_SPELLINGS


@dataclass(frozen=True)
class ReadOptions:
    """How to read the log of `ratings=`."""

    rating_scale: _Scale = keyword(None, _READ, "The lowest and highest possible rating, such as `1,10`.")
    liked: Annotated[float | None, _LIKED] = keyword(None, _READ, "The lowest rating that is a hit.")
    columns: Annotated[Columns | None, _columns_of("")] = keyword(
        None, _READ, 'The user, item and rating columns, such as `2,1,3`, or one: `{"rating": "score"}`.'
    )
    separator: _Separator = keyword(None, _READ, "What stands between the log's cells, such as `tab`.")
    encoding: _Encoding = keyword(None, _READ, "The log's text encoding, if it is not UTF-8.")
    skip_lines: Annotated[int | None, _LINES] = keyword(None, _READ, "The number of lines above the table.")
    repeats: _Repeats = keyword(None, _READ, "Which row of a repeated pair counts: `draw` or `highest`.")
    unrated: _Mark = keyword(None, _READ, "Leaves out the rows with this rating.")
    skip_missing_ids: _Switch = keyword(None, _READ, "Leaves out the rows that lack a user or an item.")
    real_ids: _Names = keyword(None, _READ, "Marks for no value, such as NA, that are real ids. True is all.")
    check_columns: _Switch = keyword(True, _READ, "Refuses items that hardly repeat, or an unused column.")
    feedback: Annotated[str | None, _FEEDBACK] = keyword(None, _READ, "Is `implicit` for purchases alone.")
    blank_is_miss: _Switch = keyword(False, _READ, "Takes a blank in the purchases' rating column as a miss.")
    net_quantities: _Switch = keyword(True, _READ, "Leaves out a purchase whose quantities sum to 0 or less.")

    def __post_init__(self) -> None:
        check_fields(self)
        if self.feedback and (given := [name for name in ABOUT_RATINGS if getattr(self, name) is not None]):
            raise InputError(f'{given[0]}= is about ratings, and with feedback="implicit" there are none.')


@dataclass(frozen=True)
class CatalogueOptions:
    """How to read the files of `groups=` and `titles=`, with any log."""

    group_columns: _GroupColumns = keyword(None, _READ, "The item and group columns of the file of groups.")
    group_separator: _Separator = keyword(None, _READ, "As `separator`, for the groups.")
    group_encoding: _Encoding = keyword(None, _READ, "As `encoding`, for the groups.")
    check_group_columns: _Switch = keyword(True, _READ, "Refuses two columns that could be the supplier.")
    title_columns: Annotated[Columns | None, _columns_of("title_")] = keyword(
        None, _READ, "The item, title and optionally genres columns of the file of titles."
    )
    title_separator: _Separator = keyword(None, _READ, "As `separator`, for the titles.")
    title_encoding: _Encoding = keyword(None, _READ, "As `encoding`, for the titles.")
    max_groups: Annotated[int | None, Parsed(partial(_whole, lowest=2), "a whole number of 2 or more")] = (
        keyword(None, _READ, "Pools the smallest groups, and the items that have none, to leave this many.")
    )
    merge_group_names: Annotated[bool | str, _MERGING] = keyword(
        True, _READ, "Joins names that differ in Unicode form, kind of space or (unless `keep-case`) case."
    )
    real_groups: _Names = keyword(None, _READ, "The marks for no value, such as NA, that are real groups.")
    genre_separators: Annotated[str | None, Parsed(str.lower, "the characters between genres, such as ;")] = (
        keyword(None, _READ, "What parts genres: by default `|` or `,`, and in a `token_seq` column a space.")
    )

    def __post_init__(self) -> None:
        check_fields(self)
