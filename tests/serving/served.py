"""The small log that is served, and ways to play its users."""

import numpy as np

from tests.logs import small_log

LOG = small_log()
USERS = LOG["user"].unique().tolist()
ITEMS = LOG["item"].unique().tolist()
HORIZON = 4


def play(recommender, user, steps, rating=5):
    items = []
    while len(items) < steps and (item := recommender.recommend(user)) is not None:
        recommender.answer(user, item, rating)
        items.append(item)
    return items


def disparity(recommender):
    groups = recommender.exposure()
    return (groups["target"] - groups["exposure"]).clip(lower=0).sum()


def group_rows(recommender, items):
    visible = recommender.visible
    return visible.groups[[visible.ratings.items.row(item) for item in items]]


def cost(groups, targets, length, shares=None):
    """Of showings that are cut into episodes of `length`."""
    shares = np.ones(len(groups)) if shares is None else shares
    excess = 0
    for first in range(0, len(groups), length):
        shown = np.bincount(groups[first : first + length], shares[first : first + length], len(targets))
        excess += (shown - targets * shown.sum()).clip(0).sum()
    return excess / shares.sum()
