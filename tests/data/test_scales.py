import numpy as np
import pandas as pd
import pytest

from fairrec_gym.data.files import read_log
from fairrec_gym.data.ratings import Scale
from fairrec_gym.data.read_options import ReadOptions
from fairrec_gym.errors import InputError


def log(values, column="rating"):
    return pd.DataFrame({"user": range(len(values)), "item": "book", column: values})


@pytest.mark.parametrize(
    ("values", "low"),
    [([1, 2, 3, 4, 5], 1), ([3, 4, 5], 1), ([0.5, 3.5, 4, 5], 0.5), ([1, 3.5, 4, 5], 1), ([2.5, 4, 5], 1)],
)
def test_five_stars_need_no_options(values, low):
    ratings = read_log(log(values)).ratings
    assert (ratings.scale.low, ratings.scale.high) == (low, 5)
    assert ratings.values[ratings.liked].tolist() == [4, 5]


@pytest.mark.parametrize(
    ("values", "low", "high", "liked"),
    [
        (range(1, 11), 1, 10, 8),
        (range(101), 0, 100, 75),
        ([0, 0, 0, 1], 0, 1, 1),
        ([-1, 1], -1, 1, 1),
        (range(6), 0, 5, 4),
        ([1, 2, 3, 4], 1, 4, 4),
        ([1, 3.25, 4, 5], 1, 5, 4),
    ],
)
def test_other_scales_must_be_stated_and_the_suggestion_works(values, low, high, liked):
    with pytest.raises(InputError, match=f"rating_scale={low},{high}, "):
        read_log(log(values))
    options = ReadOptions(rating_scale=[low, high], liked=liked)
    assert read_log(log(values), options).ratings.scale == Scale(low, high, liked)


@pytest.mark.parametrize(("factor", "shift"), [(2, 0), (25, -25), (0.2, 0), (0.5, -1.5)])
def test_a_rescaled_copy_has_the_same_hits_and_relevance(factor, shift):
    stars = np.arange(1, 6)
    scaled = stars * factor + shift
    ratings = read_log(log(scaled), ReadOptions(rating_scale=(scaled[0], scaled[-1]))).ratings
    assert ratings.liked.tolist() == [False, False, False, True, True]
    np.testing.assert_allclose(ratings.relevance, (stars - 3) / 2, atol=1e-6)


def test_liked_alone_moves_the_threshold_on_five_stars():
    assert read_log(log([1, 3, 5]), ReadOptions(liked=3)).ratings.scale == Scale(1, 5, 3)


def test_clicks_may_be_true_and_false(write):
    clicks = log([True, False], "clicked")
    for source in (clicks, write(clicks.to_csv(index=False))):
        assert read_log(source, ReadOptions(rating_scale=(0, 1))).ratings.values.tolist() == [1, 0]


@pytest.mark.parametrize(
    ("data", "options", "cause"),
    [
        (log([1, 1, 1]), {}, "all 3 ratings are 1"),
        (log([1, 1, 1]), {"rating_scale": (0, 1)}, "all 3 ratings are 1"),
        (log([1, 1, 1]).drop(columns="rating"), {}, "no rating column"),
        (log([1, 3, 5], "plays"), {}, "no rating column"),
        (log([1, 3, 5], "play_count"), {"columns": [1, 2, 3], "rating_scale": (1, 5)}, "counts or times"),
        (log([1, 1, 1, 1, 2, 3, 5]), {}, "look like counts"),
        (log([3, 40, 900]), {}, "look like counts"),
        (log([881250949, 891717742]), {}, "8812509.* timestamps"),
    ],
)
def test_purchases_counts_and_times_are_sent_to_rank(data, options, cause):
    with pytest.raises(InputError, match=f"{cause}.*implicit.*`fairrec rank` takes"):
        read_log(data, ReadOptions(**options))


@pytest.mark.parametrize(
    ("values", "options", "cause"),
    [
        ([4, 5], {}, "2 of its 2 ratings reach liked=4.*above 4 and at most 5"),
        ([1, 5], {"rating_scale": (1, 10)}, "0 of its 2 ratings reach"),
        ([1, 5], {"liked": 8}, "liked=8 must lie"),
    ],
)
def test_a_log_needs_hits_and_misses(values, options, cause):
    with pytest.raises(InputError, match=cause):
        read_log(log(values), ReadOptions(**options))
