"""Small generated logs, as frames."""

import numpy as np
import pandas as pd

from fairrec_gym.data.files import read_positives
from fairrec_gym.data.ratings import FIVE_STARS, Dataset, Ratings
from fairrec_gym.data.read_options import ReadOptions
from fairrec_gym.data.synthetic import generate

CUSTOM = "FairRec-Custom-v0"
SYNTHETIC = "FairRec-Synthetic-v0"
TASKS = ["", "-Popularity", "-Platform", "-Engagement"]


def frame_of(ratings):
    users, items = ratings.users.ids[ratings.user_rows], ratings.items.ids[ratings.item_rows]
    return pd.DataFrame({"user": users, "item": items, "rating": ratings.values})


def read_interactions(source, options=ReadOptions()):
    return read_positives(source, options).ratings


def small_log(seed=0, users=120, items=60):
    return frame_of(generate(users, items, ratings_per_user=22, seed=seed).ratings)


def small_matrix(users=150, items=100):
    """A full matrix of stars, in which items differ in quality and users in taste."""
    rng = np.random.default_rng(0)
    tastes = rng.normal(size=(users, 2)) @ rng.normal(size=(2, items))
    stars = np.rint(3 + 0.5 * tastes + 0.6 * rng.normal(size=items) + 0.5 * rng.normal(size=(users, items)))
    ids = [[str(row) for row in range(count)] for count in (users, items)]
    return Dataset(Ratings.from_matrix(*ids, stars.clip(1, 5), FIVE_STARS))


def synthetic(task=""):
    return f"FairRec-Synthetic{task}-v0"


# Launch, at a size that fits `small_log` and `small_matrix`.
SMALL_LAUNCH = {"live_items": 5, "arrival_every": 2, "visits": 12, "horizon": 2}
