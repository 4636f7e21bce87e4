"""Fair references: a fixed score, re-ranked for the groups' targets and for variety."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from fairrec_gym.baselines.group_rules import GroupRules
from fairrec_gym.baselines.scores import relevance_vectors, shrunk_means
from fairrec_gym.envs.context import Context
from fairrec_gym.envs.engagement import MEMORY
from fairrec_gym.evaluation.agent import Agent, Policy
from fairrec_gym.evaluation.training import Training
from fairrec_gym.world.vectors import unit_rows
from fairrec_gym.world.visible import Visible


class Quota(Agent):
    """`top-rated` plus `mf`, always from a group that is furthest below its target."""

    def __init__(self, visible: Visible, seed: int = 0) -> None:
        super().__init__(visible, seed)
        self._means, self._users = shrunk_means(visible), relevance_vectors(visible)
        self.rules = GroupRules(visible)

    def scores(self, users: np.ndarray) -> np.ndarray:
        """(len(users), items)"""
        return self._users[users] @ self.visible.item_vectors.T + self._means

    def policy(self) -> Policy:
        return lambda _, context: self.rules.by_quota(self.scores(context.users), context)


class Price(Quota):
    """The same score, plus a bonus for each group's deficit. `learn` tunes the dials on validation users."""

    GRIDS: ClassVar[dict[str, Sequence[float]]] = {"strength": [0.0, *(2.0 ** np.arange(-9, 3.1, 0.5))]}
    PASSES: ClassVar[int] = 1

    def __init__(self, visible: Visible, seed: int = 0) -> None:
        super().__init__(visible, seed)
        self.dials = dict.fromkeys(self.GRIDS, 0.125)

    def learn(self, training: Training) -> None:
        tried: dict[tuple[float, ...], float] = {}

        def reward(name: str, value: float) -> float:
            self.dials[name] = value
            if (key := tuple(self.dials.values())) not in tried:
                tried[key] = training.validate(self.policy)["reward"]
            return tried[key]

        for name, grid in [*self.GRIDS.items()] * self.PASSES:
            self.dials[name] = max([self.dials[name], *grid], key=lambda value: reward(name, value))

    def policy(self) -> Policy:
        return lambda _, context: self.rules.by_price(
            self.scores(context.users), context, self.dials["strength"]
        )

    def state(self) -> dict[str, np.ndarray]:
        return {name: np.array(value) for name, value in self.dials.items()}

    def restore(self, state: dict[str, np.ndarray]) -> None:
        self.dials = {name: float(state[name]) for name in self.GRIDS}


class MaximalMarginalRelevance(Price):
    """`price`, less a penalty for resembling the last few items shown (Carbonell and Goldstein 1998)."""

    GRIDS: ClassVar = {"variety": [0.0, *(2.0 ** np.arange(-3, 3.1, 0.5))], **Price.GRIDS}
    PASSES: ClassVar[int] = 2

    def policy(self) -> Policy:
        units = unit_rows(self.visible.item_vectors)

        def act(_: Any, context: Context) -> np.ndarray:
            scores = self.scores(context.users)
            if self.dials["variety"]:
                scores -= np.float32(self.dials["variety"]) * recent_similarity(units, context)
            return self.rules.by_price(scores, context, self.dials["strength"])

        return act


def recent_similarity(units: np.ndarray, context: Context) -> np.ndarray:
    """(rows, items) each item's highest cosine with the last `MEMORY` items shown, and at least 0."""
    highest, rows = np.zeros((len(context.users), len(units)), np.float32), np.arange(len(context.users))
    for back in range(1, min(MEMORY, context.step.max()) + 1):
        earlier = np.where(context.step >= back, context.shown[rows, context.step - back], -1)
        np.maximum(highest, (units[earlier] * (earlier >= 0)[:, None]) @ units.T, out=highest)
    return highest
