"""Precision and return by group of users."""

import pandas as pd

from fairrec_gym.data.user_groups import UserGroups
from fairrec_gym.gaps import Gap, widest_gap

BY_USER_GROUP = ("precision", "return")


def per_user(visits: pd.DataFrame) -> pd.DataFrame:
    """A row for each user, with the means over their visits, which are not independent of each other."""
    if visits["user"].is_unique:
        return visits
    return visits.drop(columns="episode").groupby("user", sort=False, as_index=False).mean(numeric_only=True)


def group_means(visits: pd.DataFrame, groups: UserGroups) -> pd.DataFrame:
    """A row for each group that has a user among `visits`."""
    users = per_user(visits)
    by_metric = {metric: groups.split(users["user"], users[metric]) for metric in BY_USER_GROUP}
    rows = [
        (name, len(own), *(float(values[name].mean()) for values in by_metric.values()))
        for name, own in by_metric["return"].items()
        if len(own)
    ]
    return pd.DataFrame(rows, columns=["user_group", "users", *BY_USER_GROUP])


def user_gaps(visits: pd.DataFrame, groups: UserGroups) -> dict[str, Gap]:
    """With intervals over the users of one world."""
    users = per_user(visits)
    gaps = {metric: widest_gap(groups.split(users["user"], users[metric])) for metric in BY_USER_GROUP}
    return {metric: gap for metric, gap in gaps.items() if gap}
