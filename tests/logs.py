"""Small generated logs, as frames."""

import pandas as pd

from fairrec_gym.data.synthetic import generate

CUSTOM = "FairRec-Custom-v0"
SYNTHETIC = "FairRec-Synthetic-v0"
TASKS = ["", "-Popularity", "-Platform", "-Engagement"]


def frame_of(ratings):
    users, items = ratings.users.ids[ratings.user_rows], ratings.items.ids[ratings.item_rows]
    return pd.DataFrame({"user": users, "item": items, "rating": ratings.values})


def small_log(seed=0, users=120, items=60):
    return frame_of(generate(users, items, ratings_per_user=22, seed=seed).ratings)


def synthetic(task=""):
    return f"FairRec-Synthetic{task}-v0"
