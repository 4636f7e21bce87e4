"""What was understood of a log, before anything is fitted."""

from typing import Any

import numpy as np

from fairrec_gym.data.ratings import Ratings
from fairrec_gym.data.side_files import column_names
from fairrec_gym.data.user_groups import BUILT_IN
from fairrec_gym.models.purchases import ImplicitFeedback
from fairrec_gym.world.build import Prepared
from fairrec_gym.world.groups import has_own_genres
from fairrec_gym.world.log import read_dataset
from fairrec_gym.world.settings import WorldSettings


def describe_log(settings: WorldSettings, steps: int) -> dict[str, Any]:
    """Refuses whatever building the world would, and writes nothing."""
    dataset = read_dataset(settings)  # afresh, since the cache does not hold its columns
    ratings = dataset.ratings
    if isinstance(settings.simulator_part, ImplicitFeedback):
        settings.simulator_part.check(ratings)
    prepared = Prepared(settings, dataset, ratings.digest(), steps, uses_cache=False)
    suppliers, names, titles = prepared.suppliers, prepared.group_names, prepared.own_titles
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
        "users_left_out": prepared.left_out,
        **{f"{split}_users": len(rows) for split, rows in prepared.splits.items()},
        "groups": [
            {"group": name, "items": int(size), "target": float(target)}
            for name, size, target in zip(names, np.bincount(prepared.groups), prepared.targets, strict=True)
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
