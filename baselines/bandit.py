"""A bandit over items that is blind to the user. What it gains is what exploring alone is worth."""

from typing import ClassVar

import numpy as np

from fairrec_gym.baselines.group_rules import by_quota
from fairrec_gym.engine.context import Context
from fairrec_gym.engine.shortlists import Shortlist, Shortlists
from fairrec_gym.errors import check_number
from fairrec_gym.evaluation.rollout import Policy
from fairrec_gym.harness.agent import Agent, by_training_reward
from fairrec_gym.harness.training import Training
from fairrec_gym.world.scores import SHRINKAGE, shrunk_means
from fairrec_gym.world.visible import Visible


class ItemBandit(Agent):
    """Thompson sampling of each item's mean rating, under `quota`'s group rule.

    Visible ratings come from users who chose the item, so they count as at most `trust` trials.
    """

    env_settings: ClassVar = {"action": "item", "reward": "relevance"}
    checkpoint_score = by_training_reward

    def __init__(self, visible: Visible, seed: int = 0, explore: float = 1.0, trust: float = 30.0) -> None:
        super().__init__(visible, seed)
        check_number("explore", explore, 0, 100)
        check_number("trust", trust, 1, 1e9)
        self._explore = explore * float(visible.ratings_with_misses.relevance.std())
        self._trials = np.minimum(visible.ratings.item_counts + SHRINKAGE, trust).astype(np.float64)
        self._means = shrunk_means(visible).astype(np.float64)

    def learn(self, training: Training) -> None:
        rng, items = np.random.default_rng(self.seed), len(self._means)

        def sample(_: object, context: Context) -> np.ndarray:
            draws = self._means + self._explore / np.sqrt(self._trials) * rng.standard_normal(items)
            return by_quota(Shortlist.whole(context, draws), self.visible.targets)

        for step in training.play(sample, rows=8):
            _, shown, relevance = step.answers
            np.add.at(self._trials, shown, 1)
            np.add.at(self._means, shown, (relevance - self._means[shown]) / self._trials[shown])

    def policy(self) -> Policy:
        shortlists = Shortlists(lambda _: self._means)
        return lambda observation, context: by_quota(shortlists(observation, context), self.visible.targets)

    def state(self) -> dict[str, np.ndarray]:
        return {"means": self._means, "trials": self._trials}

    def restore(self, state: dict[str, np.ndarray]) -> None:
        self._means, self._trials = state["means"], state["trials"]
