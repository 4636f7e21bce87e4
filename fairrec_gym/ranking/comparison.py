"""Methods scored on one split of a log."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from fairrec_gym.data.ratings import Ratings
from fairrec_gym.data.user_groups import UserGroups
from fairrec_gym.errors import InputError, check_whole
from fairrec_gym.ranking import metrics
from fairrec_gym.ranking.methods import METHODS, Fits, Fitted, Variant
from fairrec_gym.ranking.popularity import BANDS, head_mid_tail
from fairrec_gym.ranking.settings import Hyperparameters
from fairrec_gym.ranking.validation import split_interactions, validation_score

LIST_LENGTH = 10


@dataclass(frozen=True)
class Ranking:
    variant: Variant
    model: Fitted
    lists: np.ndarray  # (users, k) item rows: the lists that were scored
    metrics: dict[str, float]
    seconds: float  # of CPU time, to fit and to make the lists

    @property
    def summary(self) -> dict[str, str | float]:
        settings = {"lambda": self.variant.strength, "candidates": self.variant.candidates}
        cost = {"epochs": self.model.epochs, "seconds": self.seconds}
        return {"method": self.variant.method, **settings, **self.metrics, **cost}


class Comparison:
    """Fits and scores ranking methods on one 80/10/10 split of a log.

    Args:
        ratings: The log, as `load_interactions` gives it. Every rating counts as an interaction.
        hyperparameters: How each model is trained.
        seed: Sets the split and every model's random draws.
        k: The length of a list.
        groups: Maps item ids to the groups that ILE equalises, in place of head, mid and tail.

    Attributes:
        split: The `train`, `validation` and `test` interactions, and `seen`, which is the first two.
    """

    def __init__(
        self,
        ratings: Ratings,
        hyperparameters: Hyperparameters = Hyperparameters(),
        *,
        seed: int = 0,
        k: int = LIST_LENGTH,
        groups: Mapping[str, str] | None = None,
    ) -> None:
        check_whole("seed", seed, 0, 2**32 - 1)
        check_whole("k", k, 1, 1000)
        self.split = split_interactions(ratings, seed)
        self._k = k
        self._has_groups = groups is not None
        train = self.split.train
        bands = head_mid_tail(train.item_counts)
        grouping = (bands, BANDS) if groups is None else _own_groups(ratings, groups)
        score = validation_score(train, self.split.validation)
        self._fits = Fits(train, score, hyperparameters, seed, bands, *grouping)

    def rank(self, method: str, strength: float | None = None, candidates: int | None = None) -> Ranking:
        """Fits a method and scores its lists on the test interactions.

        Args:
            method: bpr, ile-std, ile-ent, ile-mad, ips, cp, pufr, als or implicit-bpr.
            strength: The paper's lambda. None takes the method's default.
            candidates: How many items cp re-ranks, the paper's N. None takes 100.

        Returns:
            The fitted `model`, its `lists` and their `metrics`.
        """
        return self.evaluate(Variant.of(method, strength, candidates))

    def evaluate(self, variant: Variant) -> Ranking:
        """`rank`, for a method whose settings are already checked."""
        name = variant.method
        method = METHODS[name]
        given = self._fits.hyperparameters
        if method.candidates and variant.candidates < self._k:
            raise InputError(f"candidates={variant.candidates} cannot fill a list of k={self._k}. Raise it.")
        if self._has_groups and not method.takes_groups:
            raise InputError(f"{name} does not use groups. Leave them out, or use an ile method.")
        if not method.uses_adam and given != Hyperparameters(factors=given.factors, epochs=given.epochs):
            raise InputError(f"{name} takes only factors and epochs, not a learning rate, batch size or l2.")
        model = method.fit(self._fits, variant)
        start = time.process_time()
        lists = model.lists(self.split.seen, self._k)
        seconds = model.seconds + time.process_time() - start
        return Ranking(variant, model, lists, self.score(lists), seconds)

    def score(self, lists: np.ndarray) -> dict[str, float]:
        """Scores any model's (users, k) item rows, best first and without `split.seen`, on the test part.

        It gives `ndcg`, `upd` (user popularity deviation), `ad` (aggregate diversity) and `ee` (equality of
        exposure).
        """
        train = self.split.train
        return {
            "ndcg": metrics.ndcg(lists, self.split.test),
            "upd": metrics.user_popularity_deviation(lists, train, self._fits.bands),
            "ad": metrics.aggregate_diversity(lists, len(train.items)),
            "ee": metrics.equality_of_exposure(lists, len(train.items)),
        }

    def ndcg_by_user_group(self, lists: np.ndarray, groups: UserGroups) -> dict[str, np.ndarray]:
        """For each group of `load_user_groups`, the nDCG of each of its users who has a test interaction."""
        values, users = metrics.user_ndcg(lists, self.split.test), self.split.test.users.ids
        is_tested = ~np.isnan(values)
        by_group = groups.split(users[is_tested], values[is_tested])
        return {name: own for name, own in by_group.items() if len(own)}


def _own_groups(ratings: Ratings, groups: Mapping[str, str]) -> tuple[np.ndarray, Sequence[str]]:
    group_of = {str(item): str(group) for item, group in groups.items()}
    items = ratings.items.ids.tolist()
    if missing := [item for item in items if item not in group_of]:
        raise InputError(
            f"{len(missing):,} of the {len(items):,} items have no group, such as {missing[0]!r}."
        )
    names, rows = np.unique([group_of[item] for item in items], return_inverse=True)
    if len(names) < 2:
        raise InputError("All items are in one group, so there is nothing to equalise. Give at least two.")
    return rows, names.tolist()
