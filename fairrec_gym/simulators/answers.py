"""The hidden side of a world: the logged rating where there is one, and otherwise the simulator's."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np

from fairrec_gym.data.ratings import Ratings
from fairrec_gym.errors import InputError, check_returned
from fairrec_gym.plugins import name_of
from fairrec_gym.simulators.simulator import Model, Simulator


@dataclass(frozen=True, eq=False, repr=False)
class Answers:
    log: Ratings
    simulator: Simulator
    model: Model
    # (items,) each new item's hit rate over all users. Empty where the protocol has no new items.
    merits: np.ndarray = field(default_factory=partial(np.empty, 0))

    @classmethod
    def fitted(cls, log: Ratings, simulator: Simulator, rng: np.random.Generator) -> Answers:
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
