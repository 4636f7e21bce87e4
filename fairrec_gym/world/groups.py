"""Which group each item is in, and each group's target share of exposure."""

import json
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fairrec_gym.data.ratings import Dataset, Ratings
from fairrec_gym.draws import stream
from fairrec_gym.errors import InputError, check_number, listed
from fairrec_gym.settings import MAX_GROUPS
from fairrec_gym.world.settings import WorldSettings

Grouping = tuple[np.ndarray, list[str]]  # each item's group (items,), and the groups' names
POOL = "(others)"
_some = partial(listed, width=None)  # Names stay whole, since the user must type them.


def geometric(visible: Ratings, dataset: Dataset, settings: WorldSettings) -> Grouping:
    """Group g has a probability proportional to 0.35 * 0.65^g, and at least one item."""
    count, rng = _group_count(visible, settings), stream(settings.world_seed, "groups")
    odds = 0.35 * 0.65 ** np.arange(count)
    groups = rng.choice(count, len(visible.items), p=odds / odds.sum())
    groups[rng.choice(len(groups), count, replace=False)] = np.arange(count)
    return groups, [f"group {g + 1}" for g in range(count)]


def popularity(visible: Ratings, dataset: Dataset, settings: WorldSettings) -> Grouping:
    count = _group_count(visible, settings)
    return popularity_bands(visible.item_counts, count), [f"band {g + 1}" for g in range(count)]


def popularity_bands(item_counts: np.ndarray, bands: int) -> np.ndarray:
    """Equal-sized bands, the most rated items in band 0."""
    ranks = np.argsort(np.argsort(-item_counts, kind="stable"))
    return ranks * bands // len(ranks)


def genre(visible: Ratings, dataset: Dataset, settings: WorldSettings) -> Grouping:
    """Of an item's genres, the rarest, which says most about it."""
    known, options = dataset.genres, settings.catalogue
    if has_own_genres(dataset, settings):
        from fairrec_gym.data.side_files import read_genres

        known = read_genres(settings.titles, options)
    if not known:
        raise InputError("This log has no genres. Give titles=, a file with a column of them.")
    genres = {item: known.get(item) or ["unknown"] for item in visible.items.ids.tolist()}
    sizes = Counter(name for names in genres.values() for name in names)
    rarest = {item: min(names, key=lambda n: (sizes[n], n)) for item, names in genres.items()}
    return named_groups(visible, rarest, options.max_groups)


def has_own_genres(dataset: Dataset, settings: WorldSettings) -> bool:
    is_asked_for = "genres" in (settings.catalogue.title_columns or ())
    return settings.titles is not None and (is_asked_for or not dataset.genres)


def supplier(visible: Ratings, dataset: Dataset, settings: WorldSettings) -> Grouping:
    if not dataset.suppliers:
        raise InputError(
            "Only Steam and X-Wines name their suppliers. Give groups= a file of item and supplier."
        )
    return named_groups(visible, dataset.suppliers, settings.catalogue.max_groups)


GROUPINGS: dict[str, Callable[[Ratings, Dataset, WorldSettings], Grouping]] = {
    "geometric": geometric,
    "popularity": popularity,
    "genre": genre,
    "supplier": supplier,
}


def own_groups(settings: WorldSettings) -> dict[str, str] | None:
    """Item id -> supplier, unless `groups` names a grouping. Refuses keywords that would go unused."""
    source = settings.groups
    grouping = source if isinstance(source, str) else None
    for name, value in vars(settings.catalogue).items():
        if value and name.startswith("title_") and settings.titles is None:
            raise InputError(f"{name}= is for reading titles=, which is not given.")
        if value and name.startswith("group_") and grouping in GROUPINGS:
            raise InputError(f"{name}= is for reading a file, and groups={grouping} is none.")
    if settings.catalogue.max_groups and grouping in ("geometric", "popularity"):
        raise InputError(f"max_groups= pools suppliers or genres. For groups={grouping}, set group_count=.")
    if grouping in GROUPINGS:
        return None
    if source is None or (isinstance(source, str) and not Path(source).expanduser().exists()):
        raise InputError(f"groups={source!r} is neither a file nor one of: {', '.join(GROUPINGS)}.")
    from fairrec_gym.data.side_files import read_groups

    return read_groups(source, settings.catalogue)


def named_groups(visible: Ratings, group_of: Mapping[str, str], max_groups: int | None) -> Grouping:
    """With `max_groups`, the groups with fewest rated items are pooled with the items that have none."""
    items = visible.items.ids.tolist()
    sizes = Counter(group_of[item] for item in items if item in group_of)
    missing = sorted(item for item in items if item not in group_of)
    if missing and (max_groups is None or not sizes):
        remedy = (
            f"Add them, or pool them as one more group with max_groups={min(len(sizes) + 1, MAX_GROUPS)}. "
            "A cell such as NA, - or unknown is no group, unless real_groups= names it."
            if sizes
            else f"It gives one to [{_some(list(group_of), 5)}]. Choose its columns with group_columns=."
        )
        raise InputError(
            f"groups= gives no group to {len(missing):,} of the {len(items):,} rated items: "
            f"{_some(missing, 5)}. {remedy}"
        )
    if max_groups is not None and len(sizes) + bool(missing) > max_groups:
        largest = set(sorted(sizes, key=lambda name: (-sizes[name], name))[: max_groups - 1])
        group_of = {item: name for item, name in group_of.items() if name in largest}
    labels = [group_of.get(item, POOL) for item in items]
    names = sorted(set(labels))
    if not 2 <= len(names) <= MAX_GROUPS:
        remedy = " Pool the smallest with max_groups=, such as 100." if len(names) > MAX_GROUPS else ""
        raise InputError(
            f"The rated items must fall into 2 to {MAX_GROUPS:,} groups, not {len(names):,}.{remedy}"
        )
    index = {name: g for g, name in enumerate(names)}
    return np.array([index[label] for label in labels]), names


def known_spelling(typed: str, names: Collection[str]) -> str:
    """The name that differs from `typed` at most in Unicode form, kind of space or letter case, if any."""
    from fairrec_gym.data.side_files import plain_form

    forms = plain_form, lambda name: plain_form(name).casefold()
    alike = (name for form in forms for name in names if form(name) == form(typed))
    return typed if typed in names else next(alike, typed)


def target_shares(groups: np.ndarray, names: list[str], weights: Any) -> np.ndarray:
    """(l,) `x*_g = w_g / sum(w)`. `weights` is None, "size", a mapping by name, or one number per group."""
    if hasattr(weights, "items"):
        by_name = {known_spelling(str(name), names): weight for name, weight in weights.items()}
        if len(by_name) < len(weights):
            raise InputError(f"weights= spells one group in two ways. The groups are {_some(names, 20)}.")
        if unknown := sorted(by_name.keys() - set(names)):
            raise InputError(f"weights= names {_some(unknown, 5)}, but the groups are {_some(names, 20)}.")
        weights = [by_name.get(name, 1) for name in names]
    elif weights is None:
        weights = [1] * len(names)
    elif isinstance(weights, str) and weights == "size":
        weights = np.bincount(groups).tolist()
    elif not isinstance(weights, list | tuple | np.ndarray) or len(weights) != len(names):
        raise InputError(
            f'weights= must be "size", a mapping by group name such as {json.dumps({names[0]: 2})}, '
            f"or {len(names)} numbers for {_some(names, 5)}."
        )
    for name, weight in zip(names, weights, strict=True):
        check_number(f"The weight of {name!r}: weight", weight, 1e-9, 1e15)
    shares = np.array(weights, np.float64)
    return shares / shares.sum()


def _group_count(visible: Ratings, settings: WorldSettings) -> int:
    if settings.group_count > len(visible.items):
        raise InputError(f"{len(visible.items)} items cannot fill group_count={settings.group_count} groups.")
    return settings.group_count
