"""A table that is read a chunk at a time, and which column holds what: by the user's word, or by its name."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from fairrec_gym.data.reading import limits
from fairrec_gym.errors import InputError, listed

NEEDS_MISSES = (
    'For purchases or plays alone, set feedback="implicit". `fairrec rank` takes such a log as it is.'
)
_USERS = "user|customer|reviewer|member|visitor|reader"
_ITEMS = "item|movie|film|book|product|article|song|track|video|anime|game|business"
# These often describe an item too, so they are taken for it only where nothing else is.
_OTHER_ITEMS = "artist|album|recipe|news|beer|place|venue|app|course|job|ad|content"
_SUPPLIERS = "provider|seller|vendor|brand|publisher|studio"
# No name outranks another here: beside a `manufacturer_id`, a `brand` may be just "National" or "Private".
_ANY_SUPPLIER = (
    f"(item|product|book)?(supplier|group|{_SUPPLIERS}|manufacturer|maker|producer|merchant|author|creator)"
    "(name|id|code)?"
)
_CLICKS = "label|click|clicked|isclick|liked?|thumbs?|thumbsup"
# For each role, tiers of patterns. The first tier that a table has wins, so `movieId` beats `movie`.
USUAL_NAMES = {
    "user": [f"({_USERS}|u)id", f"{_USERS}|username"],
    "item": [f"({_ITEMS}|i)id", f"{_ITEMS}|isbn|asin|sku", f"({_OTHER_ITEMS})id|stockcode"],
    "rating": ["ratings?", "stars|score|overall|(book|user|star)rating", _CLICKS],
    "quantity": ["(order|item|product)?(quantity|qty)(ordered|sold)?|units(sold)?"],
    "group": ["(supplier|group)(name)?", "(supplier|group)id", _SUPPLIERS],
    "title": ["(movie|book|item)?title", "(item|product)?name"],
    "genres": ["genres?", "class"],
}


def plain_name(name: str) -> str:
    """Without case, punctuation or RecBole's type: `User-ID` and `user_id:token` are both `userid`."""
    return re.sub(r":(token|float)(_seq)?$|[\W_]", "", name.strip().casefold())


@dataclass(frozen=True)
class TableSpec:
    """What is wanted of a table, and what the user has said of it."""

    roles: tuple[str, ...]
    keywords: Mapping[str, Any]  # those that start with `prefix` are about this table
    prefix: str = ""

    def option(self, name: str) -> Any:
        return self.keywords.get(self.prefix + name)

    def advice(self, name: str, condition: str) -> str:
        return f" If {condition}, set {self.prefix}{name}=." if self.prefix + name in self.keywords else ""

    @property
    def placed(self) -> dict[str, str | int]:
        return self.option("columns") or {}

    @property
    def remedy(self) -> str:
        if not self.keywords and "user" in self.roles:
            return f"Name its columns {' and '.join(self.roles)}."
        if not self.keywords:
            return "Keep one column of ids, and name it item."
        value = "ITEM,TITLE,GENRES" if "genres" in self.roles else ",".join(self.roles).upper()
        return f"Say which columns to take with {self.prefix}columns={value} (names, or positions from 1)."

    def candidates(self, role: str, names: Sequence[str] | None) -> list[int]:
        place = self.placed.get(role)
        return [place - 1] if isinstance(place, int) else self._named(role, names or ())

    def roles_in(self, names: Sequence[str]) -> int:
        return sum(bool(self._named(role, names)) for role in self.roles)

    def _named(self, role: str, names: Sequence[str]) -> list[int]:
        place = self.placed.get(role)
        tiers = list(USUAL_NAMES[role])
        if isinstance(place, str):
            if place in names:
                return [position for position, name in enumerate(names) if name == place]
            tiers = [plain_name(place)]
        elif role == "group" and self.keywords.get("check_group_columns"):
            tiers = [_ANY_SUPPLIER]
        elif role == "item" and "user" not in self.roles:
            tiers.insert(2, "id")
        plain = [plain_name(name) for name in names]
        if tiers == [_ANY_SUPPLIER]:  # `brand_id` is no rival of `brand` or `brand_name`.
            named = {name.removesuffix("name") for name in plain}
            plain = ["" if name.endswith("id") and name[:-2] in named else name for name in plain]
        found = ([at for at, name in enumerate(plain) if re.fullmatch(tier, name)] for tier in tiers)
        return next(filter(None, found), [])


class InputTable(ABC):
    name: str
    names: list[str] | None  # of the columns, if it has any
    width: int
    is_text = False

    @abstractmethod
    def place(self, row: int) -> str:
        """Where the user finds the row that `chunks` numbered so."""

    @abstractmethod
    def chunks(self, positions: Sequence[int]) -> Iterator[pd.DataFrame]:
        """Those columns, indexed by row number."""

    def positions(self, spec: TableSpec) -> dict[str, int]:
        names, width = self.names, self.width
        found = {role: spec.candidates(role, names) for role in spec.roles}
        if "group" in spec.roles and width == 2:
            # Anything can be a group, so of two columns, naming one names the other.
            for role, other in (spec.roles, spec.roles[::-1]):
                if not found[role] and role not in spec.placed:
                    found[role] = [1 - position for position in found[other]]
        has = f"{self.name} has {width} column(s)" + (f", named {listed(names)}," if names else "")
        remedy = spec.remedy + (spec.advice("separator", "they are not split") if width == 1 else "")
        for role, positions in found.items():
            if len(positions) > 1:
                rivals = listed([names[at] for at in positions if names])
                raise InputError(f"{has} and more than one could be the {role}: {rivals}. {remedy}")
            if not positions or not 0 <= positions[0] < width:
                place = f" {spec.placed[role]!r}" if role in spec.placed else ""
                misses = f" {NEEDS_MISSES}" if role == "rating" and not place else ""
                raise InputError(f"{has} and no {role} column{place}. {remedy}{misses}")
        chosen = {role: positions[0] for role, positions in found.items()}
        if len(set(chosen.values())) < len(chosen):
            raise InputError(f"{has} and one would be taken for two things. {remedy}")
        return chosen

    def names_at(self, positions: Mapping[str, int]) -> dict[str, str]:
        return {role: self.names[at] if self.names else f"column {at + 1}" for role, at in positions.items()}

    def preview(self) -> str:
        """For a user who must say which column is which."""
        first = next(self.chunks(range(min(self.width, 8))), pd.DataFrame()).head(3)
        rows = " / ".join(listed(row) for row in first.to_numpy(object).tolist())
        return f"{self.name} has {self.width} columns and no header with the usual names. It starts {rows}."

    def _describe(self, name: str, labels: Sequence[object], rows: int) -> None:
        limits.check(name, rows, limits.ROWS, "rows")
        limits.check(name, len(labels), limits.COLUMNS, "columns")
        names = [str(label) for label in labels]
        self.name, self.width = name, len(names)
        self.names = None if names == [str(position) for position in range(len(names))] else names
