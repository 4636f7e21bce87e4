"""What a simulator implements, the look-up that stands in for one on a full matrix, and `Answers`.

That is the hidden side of a world: the logged rating where there is one, and otherwise the simulator's.
"""

from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import numpy as np

from fairrec_gym.data.ratings import Ratings
from fairrec_gym.errors import InputError, check_returned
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

        `model` is what `fit` returned, read-only. `users` and `items` are (n,) rows.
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

    def compiled(self, model: Model) -> tuple | None:
        """A named tuple whose `simulate(row, step)` sets `step.rating`, to be compiled into the step."""
        return None

    def fit_key(self) -> list[object]:
        """All that `fit` depends on, beside the data, the seed and its own code."""
        return [name_of(type(self)), self.settings()]


class Matrix(NamedTuple):
    ratings: np.ndarray  # (users, items)

    def simulate(self, row: int, step: Any) -> None:
        step.rating = self.ratings[step.user, step.item]
        step.logged = True


class RealAnswers(Simulator):
    """For data in which every user answered every item.

    It alone is handed the full matrix. Any other simulator is fitted to the thin sample.
    """

    def fit(self, ratings: Ratings, rng: np.random.Generator) -> Model:
        return {"ratings": ratings.values.reshape(len(ratings.users), len(ratings.items))}

    def rate(self, model: Model, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return model["ratings"][users, items].astype(np.float64)

    def expected_ratings(self, model: Model, users: np.ndarray, item_count: int) -> np.ndarray:
        return model["ratings"][users].astype(np.float64)

    def compiled(self, model: Model) -> Matrix:
        return Matrix(model["ratings"])


@dataclass(frozen=True, eq=False, repr=False)
class Answers:
    log: Ratings
    simulator: Simulator
    model: Model
    # (items,) each new item's hit rate over all users. Empty where the protocol has no new items.
    merits: np.ndarray = field(default_factory=partial(np.empty, 0))

    @classmethod
    def fitted(cls, log: Ratings, simulator: Simulator, rng: np.random.Generator) -> Self:
        model = simulator.fit(log.copy(), rng)
        if not isinstance(model, dict) or any(np.asarray(a).dtype.kind not in "biuf" for a in model.values()):
            name = name_of(type(simulator))
            raise InputError(f"The simulator {name} must return a dict of arrays of numbers from fit().")
        return cls(log, simulator, {name: np.asarray(array) for name, array in model.items()})

    @cached_property
    def lowest_hit(self) -> float:
        """NumPy would round a plain float to a float32 rating's precision, and so to the best miss."""
        own = self.simulator.lowest_hit(self.model)
        return np.float64(np.float32(self.log.scale.liked) if own is None else own)

    @cached_property
    def best_miss(self) -> float:
        own = self.simulator.best_miss(self.model)
        return float(self.log.values[~self.log.liked].max(initial=self.log.scale.low)) if own is None else own

    def simulated(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """(n,) the simulator's ratings, checked. Logged ratings play no part."""
        scale, ratings = self.log.scale, self.simulator.rate(self.model, users, items)
        source = f"The simulator {name_of(type(self.simulator))}"
        return check_returned(source, "rating", ratings, (len(users),), scale.low, scale.high)

    def hit_chances(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        chances = self.simulator.hit_chances(self.model, users, items)
        return 1.0 * (self.simulated(users, items) >= self.lowest_hit) if chances is None else chances

    def expected_relevance(self, users: np.ndarray) -> np.ndarray:
        """(len(users), items) before any noise is drawn. Logged ratings play no part."""
        ratings = self.simulator.expected_ratings(self.model, users, len(self.log.items))
        return self.log.scale.relevance(ratings)
