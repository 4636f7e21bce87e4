"""Floors' rules. They read only the observation, and nothing in it that tells items apart."""

import math
from typing import Any, ClassVar, cast

import numpy as np

from fairrec_gym.engine.observations import Policy
from fairrec_gym.engine.rewards import fairness_share, fairness_weights
from fairrec_gym.harness.rule import TunedAgent
from fairrec_gym.harness.search import powers_of_two
from fairrec_gym.tasks.floors import Floors

Seen = dict[str, np.ndarray]
_FIRST = 10.0  # More than any two candidates differ by in relevance.
_RESERVE = 2  # Visits that are kept in hand.
_HANDICAPS = np.linspace(0, 1.2, 25).tolist()


class Greedy(TunedAgent):
    """Shows the most relevant candidate. A subclass adds a price to each whose supplier is still owed."""

    env_settings: ClassVar = {"action": "candidate"}

    @property
    def task(self) -> Floors:
        return cast(Floors, self.visible.task)

    def prices(self, seen: Seen, *values: Any, **hyperparameters: Any) -> np.ndarray | float:
        """(rows, slots) in units of relevance."""
        return 0.0

    def _policy_with(self, hyperparameters: dict[str, float], memory: dict | None = None) -> Policy:
        def act(observation: Any, _: object) -> np.ndarray:
            prices = (observation["candidate_owed"] > 0) * self.prices(observation, **hyperparameters)
            return (observation["candidate_relevance"] + prices).argmax(1)

        return act


class PayFirst(Greedy):
    def prices(self, seen: Seen) -> float:
        return _FIRST


class Deadline(Greedy):
    """Pays once the debt would fill `margin` of the steps that the period can still expect."""

    GRIDS: ClassVar = {"margin": np.linspace(0, 1.2, 25).tolist()}

    def prices(self, seen: Seen, margin: float) -> np.ndarray:
        return np.float32(_FIRST) * _is_urgent(seen, margin, _RESERVE / self.task.period_visits)


def _is_urgent(seen: Seen, margin: float, reserve: float) -> np.ndarray:
    """(rows, 1). The debt and the reserve are shares of an average period."""
    return seen["owed"] >= margin * (1 - seen["period_progress"]) * seen["pace"] - reserve


class Paced(Greedy):
    """`deadline`, with prices before it: `gain` on a supplier's lag, and `handicap` on its lack of appeal.

    The handicap pays a supplier with the users who like it best. `finishing` pays the least owed first once
    time is short, so that a period that ends early loses few suppliers.
    """

    GRIDS: ClassVar = {
        **Deadline.GRIDS,
        "reserve": [0, *powers_of_two(-6, -2, 0.5)],
        "gain": [0, *powers_of_two(-6, 1, 0.5)],
        "handicap": _HANDICAPS,
        "finishing": [0, *powers_of_two(-3, 2, 0.5)],
    }
    START: ClassVar = {"margin": 0.9, "reserve": 0.09, "gain": 0.09, "handicap": 0.7, "finishing": 0.35}

    def prices(
        self, seen: Seen, margin: float, reserve: float, gain: float, handicap: float, finishing: float
    ) -> np.ndarray:
        owed = seen["candidate_owed"]
        lag = owed + (seen["period_progress"] - 0.7)  # behind a schedule that is done at 0.7 of the period
        urgent = _is_urgent(seen, margin, reserve) * (_FIRST - finishing * owed)
        return gain * lag - handicap * seen["candidate_appeal"] + urgent


class Hedged(Greedy):
    """`paced`, with a price on the risk that the period ends before the debt is paid, in place of a deadline.

    That price is `stake` times what is left to lose, and falls by `steepness` for each standard deviation of
    spare visits. `waiting` saves a debt for a user who suits it better. A supplier whose appeal is below
    `-give_up` costs more to keep than to lose, and gets no price.
    """

    GRIDS: ClassVar = {
        "stake": powers_of_two(-5, 6, 0.5),
        "handicap": _HANDICAPS,
        "give_up": np.linspace(0.1, 1, 46).tolist(),
        "steepness": powers_of_two(-1, 3, 0.25),
        "waiting": np.linspace(0, 0.15, 16).tolist(),
        "finishing": np.linspace(0, 0.6, 13).tolist(),
    }
    START: ClassVar = {
        "stake": 0.7,
        "handicap": 0.8,
        "give_up": 0.54,
        "steepness": 1.7,
        "waiting": 0.04,
        "finishing": 0.1,
    }

    def prices(
        self,
        seen: Seen,
        stake: float,
        handicap: float,
        give_up: float,
        steepness: float,
        waiting: float,
        finishing: float,
    ) -> np.ndarray:
        owed, appeal = seen["candidate_owed"], seen["candidate_appeal"]
        to_lose = 1 + self.task.period_visits / self.task.episode_visits - seen["progress"]
        worth = 1 - fairness_weights(seen["diversity"], fairness_share(self.visible.play))  # of relevance
        odds = np.exp(np.minimum(-steepness * self._spare_visits(seen), 3))
        risk = stake * to_lose * odds / np.maximum(worth, 0.01)
        prices = risk * (1 - finishing * owed) - handicap * appeal - waiting * (1.5 - owed)
        return prices * (appeal >= -give_up)

    def _spare_visits(self, seen: Seen) -> np.ndarray:
        """(rows, 1) in standard deviations. Visits come at random, and at a rate that is itself uncertain."""
        period, clock = self.task.period_visits, seen["period_progress"]
        variance = math.expm1(self.task.spread**2)
        expected = period * (1 - clock) * seen["pace"]
        doubt = variance / (seen["pace"] * (1 + variance * period * clock))
        deviation = np.sqrt(0.5 + expected + doubt * expected**2)
        return (expected - _RESERVE - period * seen["owed"]) / deviation
