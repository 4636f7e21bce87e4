"""A user's own log, from text, gzip, JSON, Parquet or a data frame."""

import re

import numpy as np

from fairrec_gym.data.ratings import LIKES, Dataset, Ratings, Scale, merge_repeats
from fairrec_gym.data.read_options import LOG_ROLES, MISSING_IDS, ReadOptions
from fairrec_gym.data.reading import limits
from fairrec_gym.data.reading.cells import TRUTH, Column, as_ratings, read_columns
from fairrec_gym.data.reading.sources import TableSource, open_table
from fairrec_gym.data.reading.table import NEEDS_MISSES, TableSpec, plain_name
from fairrec_gym.errors import ColumnsNeeded, InputError, listed

# Four stars of five. As a share of the scale, it picks the same ratings from a rescaled copy.
_LIKED_SHARE = 0.75
_STRAY_SHARE = 0.01
_VALUES_SHOWN = 12
_WIDEST_USUAL_SCALE = 100
_NEVER_RATINGS = re.compile(
    r"(num|n|total)?(plays|listens|views|purchases)|(play|listen|view|click|purchase)?counts?"
    r"|quantity|qty|(unix|review|unixreview)?(time|timestamp|date|datetime)|ts"
)
_UNRATED = "Correct such rows, or leave them out with unrated=VALUE."
_HITS_AND_MISSES = ({1, 0}, {1, -1}, {1, 0, -1})
_ROUNDING = 1e-6  # In floats, 0.1 + 0.2 - 0.3 is not 0.
# In a log of at least so many rows, more items than this share of them are something else, such as times.
_ROWS_TO_JUDGE_ITEMS = 50
_MOST_ITEMS_PER_ROW = 0.9


def read_log(source: TableSource, options: ReadOptions = ReadOptions()) -> Dataset:
    """Ratings that a simulator can be fitted to."""
    if options.feedback == "implicit":
        return read_positives(source, options)
    columns, names = _read(source, LOG_ROLES, options)
    users, items, ratings = columns.values()
    rows = as_ratings(users, items, *_read_ratings(ratings, names["rating"], options))
    merged = merge_repeats(rows, options.repeats)
    if (hits := int(merged.liked.sum())) in (0, len(merged)):
        raise InputError(
            f"{users.table.name}: {hits:,} of its {len(merged):,} ratings reach "
            f"liked={merged.scale.liked:g}, and a simulator needs both hits and misses. Set liked= above "
            f"{merged.values.min():g} and at most {merged.values.max():g}."
        )
    return Dataset(merged, len(rows) - len(merged), users.left_out, columns=names)


def _read_ratings(column: Column, name: str, options: ReadOptions) -> tuple[np.ndarray, Scale]:
    """Each row's rating, from the column called `name`, and the scale."""
    source = f"{column.table.name}: the rating column ({name})"
    if _NEVER_RATINGS.fullmatch(plain_name(name)):
        raise InputError(f"{source} holds counts or times, not ratings. {NEEDS_MISSES}")
    numbers = column.numbers(f"{_UNRATED} If {name!r} is the wrong column, set columns=USER,ITEM,RATING.")
    values = numbers[column.codes]
    if numbers.min() == numbers.max():
        raise InputError(f"{source}: all {len(values):,} ratings are {values[0]:g}. {NEEDS_MISSES}")
    low, high = options.rating_scale or (0.5, 5)
    outside = (numbers < np.float32(low)) | (numbers > np.float32(high))
    if options.rating_scale:
        column.refuse(outside, f"lies outside rating_scale={low:g},{high:g}", _UNRATED)
    else:
        if 0 < outside[column.codes].mean() <= _STRAY_SHARE and np.median(values) >= 3:
            remedy = f"{_UNRATED} For another scale, set rating_scale=LOW,HIGH."
            column.refuse(outside, "lies off the five stars that nearly all others are on", remedy)
        low, high = _five_stars(source, *np.unique(values, return_counts=True))
    liked = low + _LIKED_SHARE * (high - low) if options.liked is None else options.liked
    return values, Scale(low, high, liked)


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


def read_positives(source: TableSource, options: ReadOptions) -> Dataset:
    """Every distinct (user, item) of a log, with the value 1. Of hits and misses, the pairs with a hit."""
    roles = LOG_ROLES[:2] if options.unrated is None else LOG_ROLES
    columns, names = _read(source, roles, options, purchases=True)
    is_hit = np.ones(len(columns["user"].rows), bool)
    if "rating" in columns and names["rating"] != names.get("quantity"):
        is_hit = _is_hit(columns["rating"], names["rating"], options)
        if is_hit.all() and options.unrated is None:
            del names["rating"]
    returned: dict[str, list[str]] = {}
    if "quantity" in columns:
        is_kept, sent_back = _net(columns, is_hit, options)
        for user, item in zip(sent_back.user_rows, sent_back.item_rows, strict=True):
            returned.setdefault(str(sent_back.users.ids[user]), []).append(str(sent_back.items.ids[item]))
        columns = {role: column.select(is_kept) for role, column in columns.items()}
        is_hit = is_hit[is_kept]
    pairs = as_ratings(columns["user"], columns["item"], is_hit.astype(np.float32), LIKES).sorted()
    bought = pairs.select(pairs.liked)
    hits = int(is_hit.sum())
    left_out = columns["user"].left_out + len(is_hit) - hits
    return Dataset(bought, hits - len(bought), left_out, columns=names, returned=returned)


def _net(columns: dict[str, Column], is_hit: np.ndarray, options: ReadOptions) -> tuple[np.ndarray, Ratings]:
    """For each row, whether any of its item was kept; and the returned pairs. A missing quantity is 1."""
    column = columns["quantity"]
    numbers = np.where(_is_missing(column, options), 1, column.parsed({}))
    column.refuse(np.isnan(numbers), "is not a number", "Correct it, or set net_quantities=false.")
    if (numbers < 0).any():  # Without returns, only the sign matters.
        is_unclear = [bool(re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", text)) for text in column.texts]
        column.refuse(is_unclear, "may be thousands or a fraction", "Write it without the comma.")
    rows = as_ratings(columns["user"], columns["item"], numbers[column.codes] * is_hit, LIKES)
    _, firsts, pairs = np.unique(rows.pairs, return_index=True, return_inverse=True)
    moved = np.bincount(pairs, np.abs(rows.values))
    is_kept = np.bincount(pairs, rows.values) > _ROUNDING * moved
    if not is_kept.any():
        raise InputError(
            f"{column.table.name}: no user's quantities of an item sum to more than 0. If its rows are "
            "purchases all the same, set net_quantities=false."
        )
    return is_kept[pairs], rows.select(firsts[~is_kept & (moved > 0)])


def _is_hit(column: Column, name: str, options: ReadOptions) -> np.ndarray:
    """For each row. All are hits, unless the column holds hits and misses."""
    outcomes = column.parsed(TRUTH | {"": "0"})
    if plain_name(name) in ("rating", "ratings") and not options.blank_is_miss:
        outcomes[_is_missing(column, options)] = 1  # A purchase needs no rating.
    if set(outcomes[~np.isnan(outcomes)].tolist()) not in _HITS_AND_MISSES:
        if (outcomes != 1).any():
            _check_unused(column, name, options)
        return np.ones(len(column.rows), bool)
    column.refuse(np.isnan(outcomes), "is neither a hit nor a miss", _UNRATED)
    if not options.blank_is_miss:
        remedy = "If a blank is a miss, set blank_is_miss=true. If every row counts, set columns=USER,ITEM."
        column.refuse((column.distinct == "") & (outcomes == 0), f"in {name!r} is blank", remedy)
    return (outcomes > 0)[column.codes]


def _check_unused(column: Column, name: str, options: ReadOptions) -> None:
    """Every row is about to count as a hit. Refuses a third column that may mark some as dislikes."""
    is_named = options.feedback and options.unrated is None and "rating" in (options.columns or ())
    if options.check_columns and len(column.distinct) > 1 and (is_named or np.isnan(column.parsed()).all()):
        raise InputError(
            f"{column.table.name}: {name!r} holds {listed(sorted(column.texts))}, and not hits and misses "
            "such as 1 and 0, or yes and no. Leave out the rows that do not count, as with unrated=VALUE. "
            "If every row counts, leave the column out, or set check_columns=false."
        )


def _read(
    source: object, roles: tuple[str, ...], options: ReadOptions, purchases: bool = False
) -> tuple[dict[str, Column], dict[str, str]]:
    """The columns of `roles`, for purchases also any of ratings and quantities, and their names."""
    spec = TableSpec(roles, vars(options))
    table = open_table(source, "ratings", spec)
    if table.names is None and table.width >= len(roles) and not spec.placed.keys() >= set(roles):
        rest = ",3" if "rating" in roles else " (1,2,3 if a third column tells hits from misses)"
        raise ColumnsNeeded(
            f"{table.preview()} A log has a row for each user and item. Say where "
            f"{', '.join(roles)} are, counted from 1: in that order, columns=1,2{rest}."
        )
    positions = table.positions(spec)
    optional = {
        "rating": options.blank_is_miss or spec.placed.keys() != {"user", "item"},
        "quantity": purchases and options.net_quantities,
    }
    for role, is_wanted in optional.items():
        if is_wanted and (found := spec.candidates(role, table.names)) and found[0] < table.width:
            positions[role] = found[0]
    columns = read_columns(table, positions)

    left_out = np.zeros(len(columns[0].rows), bool)
    for column in columns[:2] if options.skip_missing_ids else ():
        left_out |= _is_missing(column, options)[column.codes]
    if isinstance(options.unrated, str):
        left_out |= columns[2].equals(options.unrated)
    elif options.unrated is not None:
        left_out |= (columns[2].parsed() == np.float32(options.unrated))[columns[2].codes]
    if left_out.all():
        raise InputError(f"{table.name}: unrated= and skip_missing_ids= leave none of its rows.")
    if left_out.any():
        columns = [column.select(~left_out) for column in columns]

    users, items = columns[:2]
    remedy = "Leave such rows out with skip_missing_ids=true. Name an id that is real, as in real_ids=NA."
    for column in (users, items):
        column.refuse(_is_missing(column, options), "is missing", remedy)
    rows = len(items.rows)
    hardly_repeat = rows >= _ROWS_TO_JUDGE_ITEMS and len(items.distinct) > _MOST_ITEMS_PER_ROW * rows
    if options.check_columns and hardly_repeat:
        raise InputError(
            f"{items.table.name}: nearly every row has an item of its own ({len(items.distinct):,} items in "
            f"{rows:,} rows), such as {listed(items.texts[:2])}. If these are times or row numbers, name the "
            "items with columns=. If cells hold lists, give each item a row. Else set check_columns=false."
        )
    return dict(zip(positions, columns, strict=True)), table.names_at(positions)


def _is_missing(column: Column, options: ReadOptions) -> np.ndarray:
    """For each distinct value."""
    real = MISSING_IDS if options.real_ids is True else options.real_ids or ()
    marks = {"", *MISSING_IDS}.difference(real)
    return np.array([text in marks for text in column.texts])
