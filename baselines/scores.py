"""References that ignore fairness and need no training."""

from typing import ClassVar

import numpy as np

from fairrec_gym import Agent, Context, pair_uniforms
from fairrec_gym.engine.observations import Policy
from fairrec_gym.world.visible import shrunk_means


class Random(Agent):
    def policy(self) -> Policy:
        def draw(context: Context) -> np.ndarray:
            # Drawn for the user and the step, so that it does not depend on who else is in the batch.
            draws = pair_uniforms(self.seed, context.users, context.step)
            counts = context.allowed.cumsum(1, dtype=np.int32)
            return (counts > (draws * counts[:, -1]).astype(np.int32)[:, None]).argmax(1)

        return lambda _, context: context.one_by_one(draw)


class RandomCandidate(Agent):
    """A uniform draw from the candidates. What it earns is what retrieval alone is worth."""

    env_settings: ClassVar = {"action": "candidate"}

    def policy(self) -> Policy:
        count = self.visible.play.candidates

        def act(_: object, context: Context) -> np.ndarray:
            if context.slate_size == 1:
                return (pair_uniforms(self.seed, context.users, context.step) * count).astype(int)
            slots = context.step[:, None] * count + np.arange(count)
            draws = pair_uniforms(self.seed, context.users.repeat(count), slots.ravel())
            return context.best_slots(draws.reshape(slots.shape))

        return act


class MostPopular(Agent):
    def policy(self) -> Policy:
        counts = self.visible.ratings.item_counts
        return lambda _, context: context.best(counts)


class TopRated(Agent):
    def policy(self) -> Policy:
        means = shrunk_means(self.visible)
        return lambda _, context: context.best(means)


class MatrixFactorisation(Agent):
    def policy(self) -> Policy:
        users, items = self.visible.user_vectors, self.visible.item_vectors
        return lambda _, context: context.best(users[context.users] @ items.T)
