"""What was understood of a log, before anything is fitted."""

from __future__ import annotations

from typing import Any

import numpy as np

from fairrec_gym.data.ratings import Ratings
from fairrec_gym.data.side_files import column_names
from fairrec_gym.data.user_groups import BUILT_IN, load_user_groups
from fairrec_gym.draws import stream
from fairrec_gym.models.purchases import ImplicitFeedback
from fairrec_gym.world.build import visible_part
from fairrec_gym.world.cold_start import with_newcomers
from fairrec_gym.world.eligible import eligible_offers, playable
from fairrec_gym.world.groups import assign_groups, has_own_genres, named_groups, own_groups, target_shares
from fairrec_gym.world.log import own_titles, read_dataset
from fairrec_gym.world.settings import WorldSettings, of_world
from fairrec_gym.world.split import assign_roles, shuffle_items
from fairrec_gym.world.vectors import own_vectors


def describe_log(settings: WorldSettings, steps: int) -> dict[str, Any]:
    """Refuses whatever building the world would."""
    dataset = read_dataset(settings)
    seed = int(settings.world_seed)
    if isinstance(settings.simulator_part, ImplicitFeedback):
        settings.simulator_part.check(dataset.ratings)
    if settings.user_groups is not None:
        load_user_groups(settings.user_groups, dataset.ratings, settings.dataset)
    ratings = shuffle_items(dataset.ratings, seed)
    visible = visible_part(ratings, settings)
    roles = assign_roles(visible, seed)
    if settings.cold_start is not None:
        visible = with_newcomers(visible, roles, settings.cold_start, stream(seed, "newcomers"))
    if settings.item_vectors is not None:
        own_vectors(visible, of_world(settings.user_vectors, seed), of_world(settings.item_vectors, seed))
    offers = eligible_offers(settings.protocol_part.offers(visible, ratings), visible, settings.eligible)
    splits = playable(offers, len(ratings.items), roles.splits, steps)
    suppliers = own_groups(settings)
    if suppliers is None:
        groups, names = assign_groups(visible, dataset, settings)
    else:
        groups, names = named_groups(visible, suppliers, settings.catalogue.max_groups)
    targets, titles = target_shares(groups, names, settings.group_weights), own_titles(settings)
    by_genre = suppliers is None and settings.groups == "genre"
    is_built_in = isinstance(settings.user_groups, str) and settings.user_groups in BUILT_IN
    columns = dict(dataset.columns)
    for role, source, is_read in [
        ("group", settings.groups, suppliers is not None),
        ("title", settings.titles, bool(titles)),
        ("genres", settings.titles, by_genre and has_own_genres(dataset, settings)),
        ("user group", settings.user_groups, settings.user_groups is not None and not is_built_in),
    ]:
        columns |= column_names(source, role, settings.catalogue) if is_read else {}
    titles = dataset.titles | titles
    return {
        "columns": columns,
        "ratings": len(ratings),
        "users": len(ratings.users),
        "items": len(ratings.items),
        "items_with_titles": sum(item in titles for item in ratings.items.ids.tolist()),
        "rating_scale": [ratings.scale.low, ratings.scale.high],
        "liked": float(ratings.values[ratings.liked].min()),
        "share_liked": float(ratings.liked.mean()),
        "rows_merged": dataset.merged_rows,
        "rows_left_out": dataset.rows_left_out,
        **({} if suppliers is None else _supplier_counts(suppliers, ratings, names)),
        "users_left_out": len(ratings.users) - sum(map(len, splits.values())),
        **{f"{split}_users": len(rows) for split, rows in splits.items()},
        "groups": [
            {"group": name, "items": int(size), "target": float(target)}
            for name, size, target in zip(names, np.bincount(groups), targets, strict=True)
        ],
    }


def _supplier_counts(suppliers: dict[str, str], ratings: Ratings, names: list[str]) -> dict[str, int]:
    """What was pooled, and what the file lists beyond the log, of which nothing can be simulated."""
    rated = [name for item, name in suppliers.items() if item in ratings.items]
    return {
        "items_without_a_group": len(ratings.items) - len(rated),
        "groups_pooled": len(set(rated) - set(names)),
        "unrated_items_left_out": len(suppliers) - len(rated),
        "unrated_groups_left_out": len(set(suppliers.values()) - set(rated)),
    }
