"""What Launch's rules and `launcher` share: each gives every live item an index, and shows the highest."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from fairrec_gym.agents.launch.beliefs import ItemBeliefs, Levels
from fairrec_gym.agents.launch.prior import MeritPrior
from fairrec_gym.engine.context import Context
from fairrec_gym.engine.observations import Observation
from fairrec_gym.engine.rewards import fairness_share, fairness_weights
from fairrec_gym.errors import InputError
from fairrec_gym.evaluation.rollout import Policy
from fairrec_gym.harness.rule import TunedAgent
from fairrec_gym.harness.training import Training
from fairrec_gym.tasks.launch import Launch
from fairrec_gym.world.cache import Arrays
from fairrec_gym.world.visible import Visible


class IndexAgent(TunedAgent):
    """Implement `scores`. The budget goes to `prior`, and then the hyperparameters are tuned."""

    env_settings: ClassVar = {"action": "candidate", "observation": "dict"}
    _RANGE = (0, 1000)

    def __init__(self, visible: Visible, seed: int = 0, **fixed: float) -> None:
        if reason := self.refusal(visible, fixed):
            raise InputError(f"{type(self).__name__} cannot play this environment: {reason}.")
        super().__init__(visible, seed, **fixed)
        self.adopt(MeritPrior.uniform())
        # Under a bound, precision and cost count alike for every user.
        self._fixed_weight = fairness_share(visible.play) if visible.play.bound is None else 0.5

    @classmethod
    def refusal(cls, visible: Visible, options: Mapping[str, object]) -> str | None:
        return None if isinstance(visible.task, Launch) else "it is for the Launch task"

    def scores(
        self, observation: Observation, context: Context, *values: Any, **hyperparameters: Any
    ) -> np.ndarray:
        """(rows, slots) each item's index, for any number of slots."""
        raise NotImplementedError

    def state(self) -> Arrays:
        return self.prior._asdict() | super().state()

    def restore(self, state: Arrays) -> None:
        super().restore(state)
        self.adopt(MeritPrior(*(state[name] for name in MeritPrior._fields)))

    def adopt(self, prior: MeritPrior) -> None:
        full_due = self.visible.play.horizon * self.visible.task.arrival_every
        self.prior = prior
        self.levels = Levels.of(prior, self.visible.settings["weights"], full_due)

    def beliefs(self, observation: Observation, context: Context) -> ItemBeliefs:
        return ItemBeliefs(*self.levels.table(observation, context).swapaxes(0, 1))

    def reward_weights(self, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """What a unit of `ItemBeliefs.appeal` adds to each user's reward, and what a unit of cost takes."""
        weight = fairness_weights(eta, self._fixed_weight)
        return ((1 - weight) * self.prior.hit_relevance * self.prior.mean).astype(np.float32), weight

    def _learn_model(self, training: Training) -> None:
        self.adopt(MeritPrior.learned(training, self.visible))

    def _stored_names(self) -> list[str]:
        return list(self.hyperparameters)

    def _policy_with(self, hyperparameters: dict[str, float], memory: dict | None = None) -> Policy:
        last: dict = {}

        def act(observation: Observation, context: Context) -> np.ndarray:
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
