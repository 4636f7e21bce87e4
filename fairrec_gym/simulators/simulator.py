"""What a simulator implements."""

from __future__ import annotations

from typing import Any

import numpy as np

from fairrec_gym.data.ratings import Ratings
from fairrec_gym.plugins import Part, name_of

Model = dict[str, np.ndarray]


class Simulator(Part):
    """Answers for a user where the log is silent. Implement `fit` and `rate`.

    A subclass's annotated fields are keywords of `gym.make`. Choose it with `simulator="module:Class"`.
    """

    def fit(self, ratings: Ratings, rng: np.random.Generator) -> Model:
        """Returns the model as named arrays of numbers, which are cached on disk.

        Args:
            ratings: The whole log, hidden ratings included.
            rng: The only source of chance that it may use.
        """
        raise NotImplementedError(f"{type(self).__name__} needs a fit() method.")

    def rate(self, model: Model, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """Returns (n,) ratings on the data's scale. A pair must always get the same one.

        Args:
            model: What `fit` returned, read-only.
            users: (n,) rows of users.
            items: (n,) rows of items.
        """
        raise NotImplementedError(f"{type(self).__name__} needs a rate() method.")

    def expected_ratings(self, model: Model, users: np.ndarray, item_count: int) -> np.ndarray:
        """(len(users), items) ratings before any noise is drawn, for `oracle`. By default, `rate`'s."""
        items = np.arange(item_count)
        return np.stack([self.rate(model, np.full(item_count, user), items) for user in users])

    def predict(self, model: Model, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """(n,) the best guess at each pair's real rating, for the audit's RMSE. By default, `rate`'s."""
        return self.rate(model, users, items)

    def hit_chances(self, model: Model, users: np.ndarray, items: np.ndarray) -> np.ndarray | None:
        """(n,) the chance that each pair's rating is a hit, for the audit; None if the model has no odds."""
        return None

    def lowest_hit(self, model: Model) -> float | None:
        """The lowest rating that is a hit, if that is not the data's `liked`."""
        return None

    def best_miss(self, model: Model) -> float | None:
        """What a bored user gives, if that is not the log's highest rating that is no hit."""
        return None

    def compiled(self, model: Model) -> Any:
        """A named tuple whose `simulate(row, step)` sets `step.rating`, to be compiled into the step."""
        return None

    def fit_key(self) -> list[object]:
        """All that `fit` depends on, beside the data, the seed and its own code."""
        return [name_of(type(self)), self.settings()]
