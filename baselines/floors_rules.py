"""Floors' rules. They read only the observation, and of the candidates only relevance, debt and appeal."""

from typing import ClassVar

import numpy as np

from fairrec_gym.harness.rollout import Policy
from fairrec_gym.harness.rule import TunedAgent
from fairrec_gym.harness.search import powers_of_two

Parts = dict[str, np.ndarray]
_FIRST = 10.0  # More than any two candidates' relevance differs by.


class Greedy(TunedAgent):
    """Shows the most relevant candidate. A subclass adds a price for each supplier that is owed."""

    env_settings: ClassVar = {"action": "candidate"}

    def prices(self, seen: Parts, **hyperparameters: float) -> np.ndarray | float:
        """(rows, slots) in units of relevance."""
        return 0.0

    def _policy_with(self, hyperparameters: dict[str, float], memory: dict | None = None) -> Policy:
        def act(seen: Parts, _: object) -> np.ndarray:
            prices = (seen["candidate_owed"] > 0) * np.float32(self.prices(seen, **hyperparameters))
            return (seen["candidate_relevance"] + prices).argmax(1)

        return act


class PayFirst(Greedy):
    def prices(self, seen: Parts) -> float:
        return _FIRST


def _is_urgent(seen: Parts, margin: float, reserve: float) -> np.ndarray:
    """(rows, 1) whether the debt fills `margin` of the steps that can be expected, less a reserve."""
    return seen["owed"] >= margin * (1 - seen["period_progress"]) * seen["pace"] - reserve


class Deadline(Greedy):
    """Is greedy until it must pay."""

    GRIDS: ClassVar = {
        "margin": np.linspace(0.2, 1.2, 21).tolist(),
        "reserve": [0, *powers_of_two(-6, -2, 1)],
    }

    def prices(self, seen: Parts, margin: float, reserve: float) -> np.ndarray:
        return _FIRST * _is_urgent(seen, margin, reserve)


class Paced(Greedy):
    GRIDS: ClassVar = {
        **Deadline.GRIDS,
        "gain": [0, *powers_of_two(-6, 1, 0.5)],
        "handicap": np.linspace(0, 1.5, 16).tolist(),
        "finishing": [0, *powers_of_two(-3, 2, 0.5)],
    }

    def prices(
        self, seen: Parts, margin: float, reserve: float, gain: float, handicap: float, finishing: float
    ) -> np.ndarray:
        owed = seen["candidate_owed"]
        lag = owed - (1 - seen["period_progress"])
        urgent = _is_urgent(seen, margin, reserve) * (_FIRST - finishing * owed)
        return gain * (lag + 0.3) - handicap * seen["candidate_appeal"] + urgent
