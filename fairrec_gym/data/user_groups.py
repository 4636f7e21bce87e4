"""Groups of users, by which results are reported. Nothing that is fitted or trained may read them."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fairrec_gym.data import formats
from fairrec_gym.data.datasets import DATASETS, dataset_files
from fairrec_gym.data.ratings import Ratings
from fairrec_gym.errors import InputError

MOST_USER_GROUPS = 50
BUILT_IN = ("activity", "gender", "age")
_ACTIVITY = ("least active", "moderately active", "most active")
# MovieLens-1M's own bands, by their lowest age.
_AGES = {0: "under 18", 18: "18-24", 25: "25-34", 35: "35-44", 45: "45-49", 50: "50-55", 56: "56+"}


@dataclass(frozen=True, eq=False)
class UserGroups:
    names: list[str]  # in the order in which they are reported
    of_user: dict[str, str]  # by id, for the users who have a group

    def labels(self, users: Iterable[object]) -> list[str]:
        """Empty for a user who has no group."""
        return [self.of_user.get(str(user), "") for user in users]

    def split(self, users: Iterable[object], values: ArrayLike) -> dict[str, np.ndarray]:
        """Each group's share of `values`, which has one for each of `users`."""
        labels = np.array(self.labels(users), object)
        return {name: np.asarray(values, np.float64)[labels == name] for name in self.names}


def load_user_groups(source: Any, ratings: Ratings, dataset: str) -> UserGroups:
    """Groups the users of a log.

    Args:
        source: "activity", "gender", "age", or a file, frame or mapping of user and group.
        ratings: The whole log.
        dataset: The name of the data set that the log is. Only MovieLens has gender and age.
    """
    if isinstance(source, str) and source == "activity":
        # Thirds by number of ratings. Users with the same number stay together.
        counts = np.diff(ratings.user_starts)
        thirds = np.searchsorted(np.quantile(counts, [1 / 3, 2 / 3]), counts)
        labels = dict(zip(ratings.users.ids.tolist(), (_ACTIVITY[at] for at in thirds), strict=True))
        order = list(_ACTIVITY)
    elif isinstance(source, str) and source in ("gender", "age"):
        labels = _by_attribute(source, dataset)
        order = list(_AGES.values()) if source == "age" else sorted(set(labels.values()))
    else:
        from fairrec_gym.data.side_files import read_user_groups

        labels = read_user_groups(source)
        order = sorted(set(labels.values()))
    of_user = {user: name for user, name in labels.items() if user in ratings.users}
    found = set(of_user.values())
    if not 2 <= len(found) <= MOST_USER_GROUPS:
        raise InputError(
            f"user_groups= puts {len(of_user):,} of the log's {len(ratings.users):,} users into "
            f"{len(found):,} group(s), and 2 to {MOST_USER_GROUPS} are needed. The log's ids look like "
            f"{str(ratings.users.ids[0])!r}."
        )
    return UserGroups([name for name in order if name in found], of_user)


def _by_attribute(attribute: str, dataset: str) -> dict[str, str]:
    file = DATASETS[dataset].people if dataset in DATASETS else None
    if file is None:
        raise InputError(
            f'Only MovieLens tells its users\' {attribute}. Give user_groups="activity", or a file of '
            "user and group."
        )
    people = formats.read_movielens_people(*dataset_files(dataset, (file,)))
    if attribute == "gender":
        return {user: gender for user, (gender, _) in people.items()}
    return {user: _AGES[max(low for low in _AGES if low <= age)] for user, (_, age) in people.items()}
