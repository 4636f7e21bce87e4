"""Which scale a log's ratings are on. Only five stars go without saying."""

import re

import numpy as np

from fairrec_gym.data.ratings import Ratings, Scale
from fairrec_gym.data.read_options import ReadOptions
from fairrec_gym.data.reading import limits
from fairrec_gym.data.reading.cells import Column
from fairrec_gym.data.reading.columns import NEEDS_MISSES, plain_name
from fairrec_gym.errors import InputError

# Four stars of five. As a share of the scale, it picks the same ratings from a rescaled copy.
_LIKED_SHARE = 0.75
_STRAY_SHARE = 0.01
_VALUES_SHOWN = 12
_WIDEST_USUAL_SCALE = 100
_NEVER_RATINGS = re.compile(
    r"(num|n|total)?(plays|listens|views|purchases)|(play|listen|view|click|purchase)?counts?"
    r"|quantity|qty|(unix|review|unixreview)?(time|timestamp|date|datetime)|ts"
)
UNRATED = "Correct such rows, or leave them out with unrated=VALUE."


def read_ratings(column: Column, name: str, options: ReadOptions) -> tuple[np.ndarray, Scale]:
    """Each row's rating, from the column called `name`, and the scale."""
    source = f"{column.table.name}: the rating column ({name})"
    if _NEVER_RATINGS.fullmatch(plain_name(name)):
        raise InputError(f"{source} holds counts or times, not ratings. {NEEDS_MISSES}")
    numbers = column.numbers(f"{UNRATED} If {name!r} is the wrong column, set columns=USER,ITEM,RATING.")
    values = numbers[column.codes]
    if numbers.min() == numbers.max():
        raise InputError(f"{source}: all {len(values):,} ratings are {values[0]:g}. {NEEDS_MISSES}")
    low, high = options.rating_scale or (0.5, 5)
    outside = (numbers < np.float32(low)) | (numbers > np.float32(high))
    if options.rating_scale:
        column.refuse(outside, f"lies outside rating_scale={low:g},{high:g}", UNRATED)
    else:
        if 0 < outside[column.codes].mean() <= _STRAY_SHARE and np.median(values) >= 3:
            remedy = f"{UNRATED} For another scale, set rating_scale=LOW,HIGH."
            column.refuse(outside, "lies off the five stars that nearly all others are on", remedy)
        low, high = _five_stars(source, *np.unique(values, return_counts=True))
    liked = low + _LIKED_SHARE * (high - low) if options.liked is None else options.liked
    return values, Scale(low, high, liked)


def check_hits_and_misses(source: str, ratings: Ratings) -> None:
    if (hits := int(ratings.liked.sum())) in (0, len(ratings)):
        raise InputError(
            f"{source}: {hits:,} of its {len(ratings):,} ratings reach liked={ratings.scale.liked:g}, and a "
            f"simulator needs both hits and misses. Set liked= above {ratings.values.min():g} and at most "
            f"{ratings.values.max():g}."
        )


def _five_stars(source: str, values: np.ndarray, counts: np.ndarray) -> tuple[float, float]:
    """The ends of the scale, from the ascending distinct `values`, if it is plainly five stars."""
    low, high, whole = float(values[0]), float(values[-1]), bool((values % 1 == 0).all())
    # Counts are mostly ones, and thin out from there.
    like_counts = whole and low == 1 and len(values) > 2 and counts[0] > counts.sum() / 2
    if high == 5 and low >= 0.5 and (values % 0.5 == 0).all() and not like_counts:
        return min(low, 1.0), 5.0

    commonest = np.sort(np.argsort(-counts, kind="stable")[:_VALUES_SHOWN])
    tally = ", ".join(f"{values[at]:.7g} ({counts[at]:,})" for at in commonest)
    seen = f"{source} has {len(values):,} values, {low:.10g} to {high:.10g}. Rows of the commonest: {tally}."
    if max(-low, high) > limits.RATING_SIZE:
        remedy = "Name the right column with columns=USER,ITEM,RATING."
        raise InputError(f"{seen} They look like counts, ids or timestamps. {remedy} {NEEDS_MISSES}")
    stated = f"State the scale, as in rating_scale={low:.7g},{high:.7g}, and with liked= the lowest hit."
    if like_counts or (whole and high > _WIDEST_USUAL_SCALE):
        raise InputError(f"{seen} They look like counts. {NEEDS_MISSES} Are they ratings? {stated}")
    if low in (-1, 0) and len(values) > 2 and values[1] > 0:
        stated += f" If {low:g} means unrated, set unrated={low:g} and rating_scale={values[1]:g},{high:g}."
    raise InputError(f"{seen} That is not plainly five stars. {stated}")
