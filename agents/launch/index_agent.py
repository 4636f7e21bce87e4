"""What Launch's rules and `launcher` share: each gives every live item an index, and shows the highest."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from fairrec_gym.agents.launch.beliefs import Beliefs, Levels
from fairrec_gym.agents.launch.prior import MeritPrior
from fairrec_gym.engine.context import Context
from fairrec_gym.engine.rewards import fairness_share
from fairrec_gym.errors import InputError, check_number
from fairrec_gym.evaluation.rollout import Policy
from fairrec_gym.harness.agent import Agent, by_training_reward
from fairrec_gym.harness.search import Grids
from fairrec_gym.harness.training import Training
from fairrec_gym.tasks.launch import Launch
from fairrec_gym.world.visible import Visible


class IndexAgent(Agent):
    """Implement `scores`. The budget goes to `prior`, and then the hyperparameters are tuned.

    Args:
        visible: What it may know of the world.
        seed: For its random draws.
        fixed: Hyperparameters that are to keep these values.

    Attributes:
        GRIDS: The ascending values that each hyperparameter may take. It starts from the middle one.
    """

    GRIDS: ClassVar[Grids] = {}
    env_settings: ClassVar = {"action": "candidate", "observation": "dict"}
    checkpoint_score = by_training_reward

    def __init__(self, visible: Visible, seed: int = 0, **fixed: float) -> None:
        super().__init__(visible, seed)
        if reason := self.refusal(visible, fixed):
            raise InputError(f"{type(self).__name__} cannot play this environment: {reason}.")
        for name, value in fixed.items():
            if name not in self.GRIDS:
                names = ", ".join(self.GRIDS) or "none"
                raise InputError(f"{type(self).__name__} has no option {name!r}. It has: {names}.")
            check_number(name, value, 0, 1000)
        self.hyperparameters = {name: grid[len(grid) // 2] for name, grid in self.GRIDS.items()} | fixed
        self.adopt(MeritPrior.uniform())
        self.updates = 0
        self._grids = {name: grid for name, grid in self.GRIDS.items() if name not in fixed}
        # Under a bound, precision and cost count alike for every user.
        self._fixed_weight = fairness_share(visible.play) if visible.play.bound is None else 0.5

    @classmethod
    def refusal(cls, visible: Visible, options: Mapping[str, Any]) -> str | None:
        return None if isinstance(visible.task, Launch) else "it is for the Launch task"

    def scores(self, observation: Any, context: Context, *values: Any, **hyperparameters: Any) -> np.ndarray:
        """(rows, slots) each item's index, for any number of slots."""
        raise NotImplementedError

    def learn(self, training: Training) -> None:
        self.adopt(MeritPrior.learned(training, self.visible))
        self._plan()
        if self._grids:
            self.hyperparameters = training.tune(self._policy_with, self._grids, self.hyperparameters)
        self.updates = 1

    def policy(self) -> Policy:
        return self._policy_with(self.hyperparameters)

    def state(self) -> dict[str, np.ndarray]:
        return self.prior._asdict() | {name: np.array(value) for name, value in self.hyperparameters.items()}

    def restore(self, state: dict[str, np.ndarray]) -> None:
        self.adopt(MeritPrior(*(state[name] for name in MeritPrior._fields)))
        self.hyperparameters = {name: float(state[name]) for name in self.hyperparameters}

    def adopt(self, prior: MeritPrior) -> None:
        full_due = self.visible.play.horizon * self.visible.task.arrival_every
        self.prior = prior
        self.levels = Levels.of(prior, self.visible.settings["weights"], full_due)

    def beliefs(self, observation: Any, context: Context) -> Beliefs:
        return Beliefs(*self.levels.table(observation, context).swapaxes(0, 1))

    def stakes(self, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """What a unit of `Beliefs.appeal` adds to each user's reward, and what a unit of cost takes."""
        weight = eta if self._fixed_weight is None else np.full_like(eta, self._fixed_weight)
        return ((1 - weight) * self.prior.hit_relevance * self.prior.mean).astype(np.float32), weight

    def _plan(self) -> None:
        """Between learning the prior and tuning."""

    def _policy_with(self, hyperparameters: dict[str, float]) -> Policy:
        last: dict[str, Any] = {}

        def act(observation: Any, context: Context) -> np.ndarray:
            ages = observation["candidate_age"]
            if context.step.all() and last and last["ages"].shape == ages.shape:
                # A visit's first scores hold for as long as only the shown items' slots have changed.
                kept = (context.candidates == last["items"]) & (ages == last["ages"])
                if ((~kept).sum(1) == context.step).all():
                    return np.where(kept, last["scores"], -np.inf).argmax(1)
            scores = self.scores(observation, context, **hyperparameters)
            last.update(items=context.candidates, ages=ages, scores=scores)
            return scores.argmax(1)

        return act
