"""The ids that a caller gives."""

import warnings
from collections.abc import Iterable, Mapping
from numbers import Integral

from fairrec_gym.errors import InputError

Id = str | int
RatingsById = Mapping[str, float] | Mapping[int, float] | Mapping[Id, float]


def id_text(role: str, id_: object) -> str:
    if isinstance(id_, bool) or not isinstance(id_, str | Integral) or id_ == "":
        raise InputError(f"Each {role}'s id is text or a whole number, not {id_!r}.")
    return str(id_)


def id_texts(role: str, ids: Iterable[Id]) -> list[str]:
    if hasattr(ids, "columns"):
        raise InputError(f"The {role}s must be a list of ids, or one column, and not a whole table.")
    if isinstance(ids, str | bytes) or not isinstance(ids, Iterable):
        raise InputError(f"The {role}s must be a list of ids, not {ids!r}.")
    return [id_text(role, id_) for id_ in ids]


def warn_of(ids: list[str], problem: str) -> None:
    if ids:
        more = f" and {len(ids) - 5:,} more" if len(ids) > 5 else ""
        warnings.warn(f"These {problem}: {', '.join(map(repr, ids[:5]))}{more}.", stacklevel=3)
