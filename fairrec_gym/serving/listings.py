"""Items that were added after training."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from fairrec_gym.data.ratings import Vocabulary
from fairrec_gym.data.read_options import MISSING_GROUPS
from fairrec_gym.data.side_files import plain_form
from fairrec_gym.errors import InputError
from fairrec_gym.world.cache import read_only
from fairrec_gym.world.groups import target_shares
from fairrec_gym.world.visible import Visible


def with_listings(visible: Visible, added: dict[str, str]) -> Visible:
    """Items and groups that `visible` lacks get its next rows. A new item's vector is zero."""
    new = {item: group for item, group in added.items() if item not in visible.ratings.items}
    if not new:
        return visible
    names = list(dict.fromkeys([*visible.group_names, *new.values()]))
    groups = np.append(visible.groups, [names.index(group) for group in new.values()]).astype(np.int32)
    weights = "size" if visible.task.new_item_server else visible.settings["weights"]
    if isinstance(weights, list):
        weights = dict(zip(visible.group_names, weights, strict=True))
    return replace(
        visible,
        ratings=replace(visible.ratings, items=Vocabulary(np.append(visible.item_ids, list(new)))),
        item_vectors=read_only(np.pad(visible.item_vectors, ((0, len(new)), (0, 0)))),
        groups=read_only(groups),
        group_names=tuple(names),
        targets=read_only(target_shares(groups, names, weights)),
    )


def known_spelling(names: Iterable[str], group: str) -> str:
    """As in a file of suppliers, names that differ only in case or spacing are one."""
    form = plain_form(group).casefold()
    alike = [name for name in names if plain_form(name).casefold() == form]
    if not alike and form in map(str.casefold, ("", *MISSING_GROUPS)):
        raise InputError(
            f"{group!r} marks a missing supplier, and would get a share of its own. Give a name."
        )
    return alike[0] if alike and group not in alike else group
