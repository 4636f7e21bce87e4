"""Two bandits: one over items that is blind to the user, and LinUCB (Li et al. 2010)."""

from typing import ClassVar

import numpy as np

from fairrec_gym import Agent, Context, Shortlist, Shortlists, Training, Visible
from fairrec_gym.baselines.rerank import by_quota
from fairrec_gym.engine.observations import Policy
from fairrec_gym.errors import check_number
from fairrec_gym.harness.agent import by_training_reward
from fairrec_gym.world.visible import SHRINKAGE, relevance_gain, shrunk_means

# The bound costs k^2 for each item, so it is worked out for a user's best this many.
_CANDIDATES = 512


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


class LinUCB(Agent):
    """The ridge pulls towards `u . e`, so it starts as `mf` does. It is solved anew after each visit."""

    env_settings: ClassVar = {"action": "item", "reward": "relevance"}
    checkpoint_score = by_training_reward

    def __init__(self, visible: Visible, seed: int = 0, explore: float = 0.3, ridge: float = 10.0) -> None:
        super().__init__(visible, seed)
        check_number("explore", explore, 0, 100)
        check_number("ridge", ridge, 1e-6, 1e9)
        self._explore = explore
        self._ridge = ridge
        self._gain = relevance_gain(visible)
        self._k = k = visible.item_vectors.shape[1]
        self._weights = np.concatenate([np.zeros(k), np.ones(k), np.zeros(k + 1)])

    def learn(self, training: Training) -> None:
        gram, moments = self._ridge * np.eye(len(self._weights)), self._ridge * self._weights
        bounds = np.zeros((64, len(self.visible.groups)), np.float32)
        inverse = np.linalg.inv(gram)

        def optimistic(_: object, context: Context) -> np.ndarray:
            for row in np.flatnonzero(context.new_visit):
                bounds[row] = self._upper_bounds(context.users[row], inverse, context.allowed[row])
            return context.best(bounds)

        for count, step in enumerate(training.play(optimistic, len(bounds)), 1):
            asked, shown, relevance = step.answers
            users, items = self._users(asked), self.visible.item_vectors[shown]
            features = np.column_stack([items, users * items, users, np.ones(len(users))])
            gram += features.T @ features
            moments += relevance @ features
            if count % self.visible.play.horizon == 0:
                inverse[:] = np.linalg.inv(gram)
                self._weights = inverse @ moments

    def policy(self) -> Policy:
        return lambda _, context: context.best(self._means(context.users))

    def state(self) -> dict[str, np.ndarray]:
        return {"weights": self._weights}

    def restore(self, state: dict[str, np.ndarray]) -> None:
        self._weights = state["weights"]

    def _users(self, rows: np.ndarray | int) -> np.ndarray:
        return self.visible.user_vectors[rows] * self._gain

    def _means(self, users: np.ndarray | int) -> np.ndarray:
        """Less the terms of the user alone, which no choice can change."""
        k = self._k
        direction = self._weights[:k] + self._weights[k : 2 * k] * self._users(users)
        return direction.astype(np.float32) @ self.visible.item_vectors.T

    def _upper_bounds(self, user: int, inverse: np.ndarray, allowed: np.ndarray) -> np.ndarray:
        """(items,) `mean + explore * sqrt(x' A^-1 x)`, with x written out as a linear function of e."""
        k, u, bounds = self._k, self._users(user), self._means(user)
        count = min(_CANDIDATES, len(bounds))
        best = np.argpartition(np.where(allowed, -bounds, np.inf), count - 1)[:count]
        fixed, by_item = np.append(u, 1), inverse[:k] + u[:, None] * inverse[k : 2 * k]
        square = (by_item[:, :k] + by_item[:, k : 2 * k] * u).astype(np.float32)
        items = self.visible.item_vectors[best]
        variances = np.einsum("nk,nk->n", items @ square + np.float32(2 * by_item[:, 2 * k :] @ fixed), items)
        variances += fixed @ inverse[2 * k :, 2 * k :] @ fixed
        bounds[best] += self._explore * np.sqrt(np.maximum(variances, 0))
        return bounds
