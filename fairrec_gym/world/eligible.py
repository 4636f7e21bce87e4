"""`eligible=`, which limits what each user may be shown, and who can still be played under such limits."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from fairrec_gym.data.ratings import Ratings, Vocabulary
from fairrec_gym.errors import InputError
from fairrec_gym.world.cache import read_only
from fairrec_gym.world.offers import Offers

if TYPE_CHECKING:
    from fairrec_gym.data.reading.sources import TableSource


def eligible_offers(offers: Offers, visible: Ratings, source: TableSource | None) -> Offers:
    """`source` is a file or frame of user and item. Ids that the log lacks are ignored."""
    if source is None:
        return offers
    from fairrec_gym.data.side_files import read_pairs

    pairs = read_pairs(source)
    users = _rows_in(visible.users, pairs.users, "user")[pairs.user_rows]
    items = _rows_in(visible.items, pairs.items, "item")[pairs.item_rows]
    known = (users >= 0) & (items >= 0)
    return offers.within(users[known], items[known], len(visible.items))


def playable(
    offers: Offers, item_count: int, splits: Mapping[str, np.ndarray], steps: int
) -> dict[str, np.ndarray]:
    """The users who can be offered `steps` items. Only an allow-list may leave anybody out."""
    counts = offers.counts(item_count)
    kept = {name: read_only(rows[counts[rows] >= steps]) for name, rows in splits.items()}
    if not offers.is_allow_list:
        fewest = int(counts[np.concatenate(list(splits.values()))].min())
        if fewest < steps:
            raise InputError(
                f"A visit needs {steps} items, but of the log's {item_count:,} items only "
                f"{fewest:,} can be offered to every user. Add items, or lower horizon= or slate_size=."
            )
    elif not all(map(len, kept.values())):
        sizes = ", ".join(f"{len(rows)} {name}" for name, rows in kept.items())
        raise InputError(
            f"Only {sizes} users can be offered {steps} items. Offer more, or lower horizon= or slate_size=."
        )
    return kept


def _rows_in(known: Vocabulary, listed: Vocabulary, role: str) -> np.ndarray:
    rows = np.array([known.row(id_) if id_ in known else -1 for id_ in listed.ids.tolist()])
    if (rows < 0).all():
        raise InputError(
            f"eligible= names no {role} of the log. Its {role}s look like {str(listed.ids[0])!r}, and the "
            f"log's like {str(known.ids[0])!r}."
        )
    return rows
