"""Where a rating comes from, and whether the user looks at the item at all."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from fairrec_gym import World, fixed_uniform
from fairrec_gym.engine.state import Step
from fairrec_gym.world.offers import find


class Feedback(NamedTuple):
    """The sources are named tuples whose hooks are compiled into the step, after those of the mechanics.

    Each hook takes `(row, step)`. `examine` sets `step.examined`. `look_up` sets `step.rating` and
    `step.logged` if it has a real rating, and otherwise `simulate` sets `step.rating`.
    """

    sources: tuple[tuple, ...]
    # In place of a `simulate` hook: from (n,) users and (n,) items to (n,) ratings, before the step.
    simulate_in_numpy: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None

    @classmethod
    def of(cls, world: World) -> Self:
        """The world's log, and its simulator where the log has no rating."""
        answers, log = world.answers, world.answers.log
        attention = PositionBias(world.visible.attention, world.noise_key + 3)
        sources = attention, LoggedRatings(log.user_starts, log.item_rows, log.values)
        simulator = answers.simulator.compiled(answers.model)
        return cls(sources, answers.simulated) if simulator is None else cls((*sources, simulator))


class PositionBias(NamedTuple):
    attention: np.ndarray  # (n,) the chance of a look at each position
    key: int

    def examine(self, row: int, step: Step) -> None:
        chance = self.attention[step.place]
        step.examined = chance == 1 or fixed_uniform(self.key, step.user, step.item) < chance


class LoggedRatings(NamedTuple):
    user_starts: np.ndarray
    items: np.ndarray
    ratings: np.ndarray

    def look_up(self, row: int, step: Step) -> None:
        at = find(self.user_starts, self.items, step.user, step.item)
        if at >= 0:
            step.logged = True
            step.rating = self.ratings[at]
