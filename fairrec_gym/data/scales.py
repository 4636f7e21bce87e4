"""Which scale a log's ratings are on. Only five stars go without saying."""

from __future__ import annotations

import re

import numpy as np

from fairrec_gym.data import limits
from fairrec_gym.data.columns import NEEDS_MISSES, plain_name
from fairrec_gym.data.ratings import Ratings, Scale
from fairrec_gym.data.read_options import ReadOptions
from fairrec_gym.errors import InputError

# Four stars of five. As a share of the scale, it picks the same ratings from a rescaled copy.
_LIKED_SHARE = 0.75
_STRAY_SHARE = 0.01
_USUAL_SCALES = ((0, 1), (-1, 1), (1, 5), (0.5, 5), (0, 5), (1, 10), (0, 10), (-10, 10), (0, 100))
_NEVER_RATINGS = re.compile(
    r"(num|n|total)?(plays|listens|views|purchases)|(play|listen|view|click|purchase)?counts?"
    r"|quantity|qty|(unix|review|unixreview)?(time|timestamp|date|datetime)|ts"
)


def check_rating_name(source: str, name: str) -> None:
    if _NEVER_RATINGS.fullmatch(plain_name(name)):
        raise InputError(f"{source}: the column {name!r} holds counts or times, not ratings. {NEEDS_MISSES}")


def off_five_stars(values: np.ndarray) -> np.ndarray:
    return (values < 0.5) | (values > 5)


def has_strays(values: np.ndarray) -> bool:
    """Five stars but for a few values, which are likelier to be mistakes than a wider scale."""
    return bool(0 < off_five_stars(values).mean() <= _STRAY_SHARE and np.median(values) >= 3)


def settle_scale(source: str, values: np.ndarray, options: ReadOptions) -> Scale:
    low, high = options.rating_scale or _five_stars(source, *np.unique(values, return_counts=True))
    return Scale(low, high, low + _LIKED_SHARE * (high - low) if options.liked is None else options.liked)


def check_hits_and_misses(source: str, ratings: Ratings) -> None:
    _check_several_values(source, ratings.values, len(ratings))
    if (hits := int(ratings.liked.sum())) in (0, len(ratings)):
        raise InputError(
            f"{source}: {hits:,} of its {len(ratings):,} ratings reach liked={ratings.scale.liked:g}, and a "
            f"simulator needs both hits and misses. Set liked= above {ratings.values.min():g} and at most "
            f"{ratings.values.max():g}."
        )


def _check_several_values(source: str, values: np.ndarray, count: int) -> None:
    if values.min() == values.max():
        raise InputError(f"{source}: all {count:,} ratings are {values[0]:g}. {NEEDS_MISSES}")


def _five_stars(source: str, values: np.ndarray, counts: np.ndarray) -> tuple[float, float]:
    """The ends of the scale, from the ascending distinct `values`, if it is plainly five stars."""
    _check_several_values(source, values, counts.sum())
    low, high, whole = float(values[0]), float(values[-1]), bool((values % 1 == 0).all())
    # Counts are mostly ones, and thin out from there.
    like_counts = (
        whole and low >= 0 and high > 2 and len(values) > 2 and counts[values <= 1].sum() > counts.sum() / 2
    )
    if high == 5 and not like_counts:
        if whole and low >= 1:
            return 1.0, 5.0
        if low == 0.5 and (values % 0.5 == 0).all():
            return 0.5, 5.0

    seen = f"{source}: its ratings take {len(values):,} values from {low:.10g} to {high:.10g}"
    if max(-low, high) > limits.RATING_SIZE:
        raise InputError(
            f"{seen}, like counts, ids or timestamps, which are not ratings. "
            f"Name the right column with columns=USER,ITEM,RATING. {NEEDS_MISSES}"
        )
    usual = [(a, b) for a, b in _USUAL_SCALES if a <= low and high <= b]
    bottom, top = usual[0] if usual else (low, high)
    liked = values[values >= min(bottom + _LIKED_SHARE * (top - bottom), high)][0]
    stated = f"rating_scale={bottom:g},{top:g} and liked={liked:g}"
    if like_counts or not usual:
        raise InputError(f"{seen}, as counts do. {NEEDS_MISSES} If they are ratings after all, set {stated}.")
    raise InputError(
        f"{seen}, which is not plainly five stars. State the scale and the lowest liked rating, "
        f"probably {stated}." + (" If 0 means unrated, delete those rows." if low == 0 and high > 1 else "")
    )
