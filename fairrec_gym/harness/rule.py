"""Agents whose hyperparameters are tuned, and among them those that are a predictor and a rule."""

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

import numpy as np

from fairrec_gym import Shortlist, Training, Visible
from fairrec_gym.engine.observations import Observation, Policy
from fairrec_gym.errors import InputError, check_number, check_whole
from fairrec_gym.harness.agent import Agent, by_training_reward
from fairrec_gym.harness.predictor import SHORTLIST, Predictor, restore_predictor, state_of_predictor
from fairrec_gym.harness.search import Grids
from fairrec_gym.world.cache import Arrays

Allocator = Callable[[Observation, Shortlist], np.ndarray]


class TunedAgent(Agent):
    """Implement `_policy_with`. One that also has a model adds `_learn_model`, `state` and `restore`.

    `Rule` explains `fixed`, `GRIDS` and `START`.
    """

    GRIDS: ClassVar[Grids] = {}
    START: ClassVar[dict[str, float]] = {}
    checkpoint_score = by_training_reward
    updates = 0
    _OTHER_OPTIONS: ClassVar[tuple[str, ...]] = ()
    _RANGE: ClassVar[tuple[float, ...]] = ()  # of a fixed hyperparameter, if it is not that of its grid

    def __init__(self, visible: Visible, seed: int = 0, **fixed: float) -> None:
        super().__init__(visible, seed)
        for name, value in fixed.items():
            if name not in self.GRIDS:
                names = ", ".join([*self._OTHER_OPTIONS, *self.GRIDS]) or "none"
                raise InputError(f"{type(self).__name__} has no option {name!r}. It has: {names}.")
            allowed = self._RANGE or self.GRIDS[name]
            check_number(name, value, min(allowed), max(allowed))
        middles = {name: grid[len(grid) // 2] for name, grid in self.GRIDS.items()}
        self.hyperparameters = middles | self.START | fixed
        self._grids = {name: grid for name, grid in self.GRIDS.items() if name not in fixed}

    def learn(self, training: Training) -> None:
        self._learn_model(training)
        if self._grids:
            policy_with = partial(self._policy_with, memory={})
            self.hyperparameters = training.tune(policy_with, self._grids, self.hyperparameters)
        self.updates = 1

    def policy(self) -> Policy:
        return self._policy_with(self.hyperparameters)

    def state(self) -> Arrays:
        return {name: np.array(self.hyperparameters[name]) for name in self._stored_names()}

    def restore(self, state: Arrays) -> None:
        stored = {name: float(state[name]) for name in self._stored_names()}
        self.hyperparameters = self.hyperparameters | stored

    def _learn_model(self, training: Training) -> None:
        """Gets the budget, before the hyperparameters are tuned."""

    def _policy_with(self, hyperparameters: dict[str, float], memory: dict | None = None) -> Policy:
        """A fresh policy. The trials of a search share `memory`, for work that is the same in each."""
        raise NotImplementedError

    def _stored_names(self) -> list[str]:
        return list(self._grids)


class Rule(TunedAgent):
    """Implement `allocator`. The predictor gets the budget, and then the hyperparameters are tuned.

    Args:
        predictor: "learned", "visible", "fitted", "frozen", or the `module:Class` of a `Predictor`.
        shortlist: About how many of a user's best items it chooses among, or None for all.
        fixed: Hyperparameters that are to keep these values.

    Attributes:
        GRIDS: The ascending values that each hyperparameter may take.
        START: The value of each before it is tuned. By default, the middle of its grid.
    """

    _OTHER_OPTIONS = ("predictor", "shortlist")
    _PREDICTOR_KEY = "predictor."

    def __init__(
        self,
        visible: Visible,
        seed: int = 0,
        predictor: str | type = "learned",
        shortlist: int | None = SHORTLIST,
        **fixed: float,
    ) -> None:
        super().__init__(visible, seed, **fixed)
        if shortlist is not None:
            check_whole("shortlist", shortlist, 0, 10**9)
        self.predictor = Predictor.named(predictor, visible, seed)
        self._shortlist = shortlist

    def allocator(self, *values: Any, **hyperparameters: Any) -> Allocator:
        """Returns a fresh function `(observations, shortlist) -> items`. It may keep state for each row."""
        raise NotImplementedError(f"{type(self).__name__} needs an allocator() method.")

    def policy(self) -> Policy:
        self.predictor.fitted()
        return super().policy()

    def state(self) -> Arrays:
        return state_of_predictor(self.predictor, self._PREDICTOR_KEY) | super().state()

    def restore(self, state: Arrays) -> None:
        super().restore(state)
        restore_predictor(self.predictor, state, self._PREDICTOR_KEY)

    def _learn_model(self, training: Training) -> None:
        self.predictor.is_fitted = True
        self.predictor.learn(training.part(training.steps))

    def _policy_with(self, hyperparameters: dict[str, float], memory: dict | None = None) -> Policy:
        shortlists = self.predictor.shortlists(self._shortlist, memory)
        allocate = self.allocator(**hyperparameters)
        return lambda observation, context: allocate(observation, shortlists(observation, context))
