import numpy as np
import pandas as pd
import pytest

from fairrec_gym.data.datasets import load_dataset
from fairrec_gym.data.synthetic import STAR_SHARES, generate


@pytest.fixture(scope="module")
def dataset():
    return load_dataset("synthetic")


@pytest.fixture(scope="module")
def log(dataset):
    ratings = dataset.ratings
    genres = np.array([dataset.genres[item][0] for item in ratings.items.ids])
    columns = {"user": ratings.user_rows, "item": ratings.item_rows, "rating": ratings.values}
    return pd.DataFrame(columns | {"genre": genres[ratings.item_rows]})


def test_the_seed_decides_the_log():
    first, again, other = (generate(40, 60, 20, seed).ratings.digest() for seed in (1, 1, 2))
    assert first == again != other


def test_the_default_log_stays_the_same(dataset):
    """Published figures for FairRec-Synthetic-v0 hold only for this log."""
    assert len(dataset.ratings) == 120_288
    assert dataset.ratings.digest()[:16] == "610845c8cf27fa23"


def test_size_and_titles(dataset, log):
    assert (len(dataset.ratings.users), len(dataset.ratings.items)) == (1500, 800)
    assert log.groupby("user").size().min() >= 12
    assert len(log) / 1500 == pytest.approx(80, rel=0.05)
    assert dataset.titles.keys() == set(dataset.ratings.items.ids)


def test_stars_have_the_stated_shares(log):
    np.testing.assert_allclose(
        log["rating"].value_counts(normalize=True).sort_index(), STAR_SHARES, atol=1e-3
    )


def test_a_fifth_of_the_items_draw_most_ratings(dataset):
    assert np.sort(dataset.ratings.item_counts)[-160:].sum() > 0.5 * len(dataset.ratings)


def test_users_pick_the_genres_that_they_rate_highly(log):
    by_genre = log.groupby(["user", "genre"])["rating"].agg(["size", "mean"])
    within_user = by_genre - by_genre.groupby("user").transform("mean")
    assert within_user["size"].corr(within_user["mean"]) > 0.3


def test_some_users_are_narrow_and_some_broad(log):
    favourite_share = log.groupby("user")["genre"].value_counts(normalize=True).groupby("user").max()
    assert favourite_share.quantile(0.9) > 1.7 * favourite_share.quantile(0.1)
