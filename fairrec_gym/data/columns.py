"""Which column of a table holds what: by the user's word, by its usual name, or by position."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from fairrec_gym.errors import InputError

NEEDS_MISSES = (
    "Purchases or play counts alone are not enough: a simulator needs the misses too. "
    "`fairrec rank` takes such a log as it is."
)


def _id_names(nouns: str) -> tuple[set[str], ...]:
    return {f"{noun}id" for noun in nouns.split()}, set(nouns.split())


_USERS = _id_names("user u customer reviewer member visitor reader")
_ITEMS = _id_names("item i movie film book product article song track video anime game business")
# For each role, tiers of names. The first tier that a table has wins, so `movieId` beats `movie`.
USUAL_NAMES = {
    "user": (_USERS[0], _USERS[1] - {"u"} | {"username"}),
    "item": (_ITEMS[0], _ITEMS[1] - {"i"} | {"isbn", "asin", "sku"}),
    "rating": (
        {"rating", "ratings"},
        {"stars", "score", "overall", "bookrating", "userrating", "starrating"},
        {"label", "click", "clicked", "isclick", "like", "liked", "thumb", "thumbs", "thumbsup"},
    ),
    "group": (
        {"supplier", "group", "suppliername", "groupname"},
        {"supplierid", "groupid"},
        {"provider", "seller", "vendor", "brand", "publisher", "studio"},
    ),
    "title": ({"title", "movietitle", "booktitle", "itemtitle"}, {"name", "itemname", "productname"}),
}


def plain_name(name: str) -> str:
    """Without case, punctuation or RecBole's type: `User-ID` and `user_id:token` are both `userid`."""
    return re.sub(r":(token|float)(_seq)?$|[\W_]", "", name.strip().casefold())


@dataclass(frozen=True)
class Layout:
    """The columns wanted from a table, and what to tell a user whose table does not show them."""

    roles: tuple[str, ...]
    remedy: str
    named: Mapping[str, str | int] = field(default_factory=dict)

    def candidates(self, role: str, names: Sequence[str]) -> list[int]:
        """The positions that the names alone suggest for `role`."""
        wanted = self.named.get(role)
        if isinstance(wanted, str) and wanted in names:
            return [position for position, name in enumerate(names) if name == wanted]
        tiers = ({plain_name(wanted)},) if isinstance(wanted, str) else USUAL_NAMES[role]
        if role == "item" and "user" not in self.roles:
            tiers = (*tiers, {"id"})
        plain = [plain_name(name) for name in names]
        found = ([position for position, name in enumerate(plain) if name in tier] for tier in tiers)
        return next(filter(None, found), [])

    def roles_in(self, names: Sequence[str]) -> int:
        return sum(bool(self.candidates(role, names)) for role in self.roles)

    def positions(self, source: str, names: Sequence[str] | None, width: int) -> list[int]:
        """The column of each role. A table without `names` has them in the order of `roles`."""
        found = {role: self.candidates_or_position(role, names) for role in self.roles}
        if names is not None and "group" in self.roles and width == 2:
            # Anything can be a group, so of two columns, naming one names the other.
            for role, other in (self.roles, self.roles[::-1]):
                found[role] = found[role] or [1 - position for position in found[other]]
        has = f"{width} column(s)" if names is None else f"the columns {_listed(names)}"
        for role, positions in found.items():
            if len(positions) > 1:
                raise InputError(f"{source} has {has}, and more than one could be the {role}. {self.remedy}")
            if not positions or positions[0] >= width:
                wanted = f" {self.named[role]!r}" if role in self.named else ""
                misses = f" {NEEDS_MISSES}" if role == "rating" and not wanted and width > 1 else ""
                raise InputError(f"{source} has {has} and no {role} column{wanted}. {self.remedy}{misses}")
        chosen = [positions[0] for positions in found.values()]
        if len(set(chosen)) < len(chosen):
            raise InputError(f"{source} has {has}, and one would be taken for two things. {self.remedy}")
        return chosen

    def candidates_or_position(self, role: str, names: Sequence[str] | None) -> list[int]:
        wanted = self.named.get(role)
        if isinstance(wanted, int):
            return [wanted - 1]
        if names is None:
            return [] if wanted else [self.roles.index(role)]
        return self.candidates(role, names)


VECTOR_IDS = Layout(("item",), "Keep one column of ids, named item.")


def vector_positions(source: str, names: Sequence[str] | None, width: int) -> list[int]:
    """The column of ids, which is the first unless another is named so, and then those of the numbers."""
    [ids] = VECTOR_IDS.positions(source, names if names and VECTOR_IDS.roles_in(names) else None, width)
    # Beside a column of ids, a first one without a name holds the row numbers that pandas wrote.
    first = 1 if names and names[0] in ("", "Unnamed: 0") else 0
    numbers = [position for position in range(first, width) if position != ids]
    if not numbers:
        raise InputError(f"{source} has no numbers beside its ids.")
    return [ids, *numbers]


def _listed(names: Sequence[str]) -> str:
    return ", ".join(repr(name[:40]) for name in names[:12]) + (", ..." if len(names) > 12 else "")
