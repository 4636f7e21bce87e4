"""What a user may say about their own files. Each field is a keyword of `gym.make` and of `--set`."""

import io
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Integral, Real
from typing import Any

from fairrec_gym.data.reading import limits
from fairrec_gym.data.repeats import REPEATS
from fairrec_gym.errors import InputError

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


class _Options:
    """Values are put in one JSON-serialisable form, so two ways to say the same thing compare equal."""

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            normalise, expected = _FORMS[name]
            try:
                object.__setattr__(self, name, None if value is None else normalise(value))
            except (TypeError, ValueError, LookupError, OverflowError) as error:
                raise InputError(f"{name}={value!r} cannot be used. Give {expected}.") from error


@dataclass(frozen=True)
class ReadOptions(_Options):
    """How to read the log of `ratings=`."""

    rating_scale: Sequence[float] | None = None  # (low, high)
    liked: float | None = None  # the lowest rating that is a hit
    columns: Columns | None = None  # user, item and rating
    separator: str | None = None
    encoding: str | None = None
    skip_lines: int | None = None  # lines at the top that are no part of the table
    repeats: str | None = None  # by default "draw" for a log of two values, and else "highest"
    unrated: float | str | None = None  # rows with this rating are left out
    skip_missing_ids: bool | None = None  # leaves out rows that lack a user or an item
    real_ids: Names | None = None  # those of `MISSING_IDS` that are ids here
    check_columns: bool = True  # refuses items that hardly repeat, and a third column that is of no use
    feedback: str | None = None  # "implicit" for purchases or plays alone
    blank_is_miss: bool = False  # of purchases: in the rating column, which `columns` then need not name
    net_quantities: bool = True  # of purchases: leaves out a pair whose quantities sum to 0 or less

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.feedback and (given := [name for name in ABOUT_RATINGS if getattr(self, name) is not None]):
            raise InputError(f'{given[0]}= is about ratings, and with feedback="implicit" there are none.')


@dataclass(frozen=True)
class CatalogueOptions(_Options):
    """How to read the files of `groups=` and `titles=`, with any log."""

    group_columns: Columns | None = None  # item and group
    group_separator: str | None = None
    group_encoding: str | None = None
    check_group_columns: bool = True  # refuses two that could be the supplier, and does not rank their names
    title_columns: Columns | None = None  # item, title and genres
    title_separator: str | None = None
    title_encoding: str | None = None
    max_groups: int | None = None  # the smallest groups are pooled, with the items that have none
    # Names that differ only in Unicode form, kind of space or, unless it is "keep-case", letter case are one.
    merge_group_names: bool | str = True
    real_groups: Names | None = None  # as `real_ids`, of `MISSING_GROUPS`
    genre_separators: str | None = None  # by default | and comma, and in RecBole's token_seq a space


def _number(value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real | str) or not math.isfinite(float(value)):
        raise ValueError
    return float(value)


def _whole(value: Any, lowest: int = 0) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < lowest:
        raise ValueError
    return int(value)


def _rating_scale(value: Any) -> tuple[float, float]:
    low, high = map(_number, value.split(",") if isinstance(value, str) else value)
    if not -limits.RATING_SIZE <= low < high <= limits.RATING_SIZE:
        raise ValueError
    return low, high


def _columns(roles: tuple[str, ...], value: Any) -> dict[str, str | int]:
    if isinstance(value, str):
        value = [int(part) if part.strip().isdecimal() else part for part in value.split(",")]
    if not isinstance(value, Mapping):
        value = dict(zip(roles[: max(2, len(value))], value, strict=True))
    columns = {
        role: value[role].strip() if isinstance(value[role], str) else _whole(value[role], lowest=1)
        for role in roles
        if role in value
    }
    if not value or len(set(columns.values()) - {""}) != len(value):
        raise ValueError
    return columns


def _separator(value: Any) -> str:
    separator = _SEPARATOR_WORDS.get(value, value)
    if separator != "::" and (ord(separator) > 127 or separator.isalnum() or separator in '"\r\n\0'):
        raise ValueError
    return separator


def _encoding(value: Any) -> str:
    io.TextIOWrapper(io.BytesIO(), encoding=value)  # refuses what `open` would
    return value


def _names(value: Any) -> list[str] | bool | None:
    if isinstance(value, bool):
        return value or None
    return sorted({str.strip(name) for name in (value.split(",") if isinstance(value, str) else value)})


def _one_of(choices: Sequence[Any], value: Any) -> Any:
    return choices[choices.index(value)]


_FORMS: dict[str, tuple[Callable[[Any], Any], str]] = {
    "rating_scale": (_rating_scale, f"two ratings within {limits.RATING_SIZE:,} of zero, such as 1,10"),
    "liked": (_number, "the lowest rating that counts as liked, such as 4"),
    "skip_lines": (_whole, "the number of lines above the table"),
    "repeats": (partial(_one_of, REPEATS), " or ".join(REPEATS)),
    "unrated": (lambda value: value if isinstance(value, str) else _number(value), "a number or a text"),
    "feedback": ({"explicit": None, "implicit": "implicit"}.__getitem__, "explicit or implicit"),
    "max_groups": (partial(_whole, lowest=2), "a whole number of 2 or more"),
    "merge_group_names": (partial(_one_of, (True, False, "keep-case")), "true, false or keep-case"),
    "genre_separators": (str.lower, "the characters between genres, such as ;"),
    **dict.fromkeys(["real_ids", "real_groups"], (_names, "names such as NA,NULL, or true for all")),
    **dict.fromkeys(
        ["skip_missing_ids", "check_columns", "check_group_columns", "blank_is_miss", "net_quantities"],
        (partial(_one_of, (True, False)), "true or false"),
    ),
}
for _prefix, _roles in ROLES.items():
    _different = f"different columns for {', '.join(_roles)}, by name or counted from 1"
    _FORMS[f"{_prefix}columns"] = partial(_columns, _roles), _different
    _FORMS[f"{_prefix}separator"] = _separator, "one punctuation mark, ::, tab or space"
    _FORMS[f"{_prefix}encoding"] = _encoding, "the name of a text encoding, such as cp1252 or utf-16"
