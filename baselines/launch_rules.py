"""Launch's rules. All but `random` have the same prior and beliefs as `launcher`."""

from typing import ClassVar

import numpy as np

from fairrec_gym import Agent, Context, Visible, pair_uniforms
from fairrec_gym.agents.launch.beliefs import IndexAgent
from fairrec_gym.agents.launch.prior import band
from fairrec_gym.engine.observations import Observation, Policy
from fairrec_gym.harness.search import powers_of_two
from fairrec_gym.models.simulator import Answers
from fairrec_gym.world.new_items import claims


def draws(seed: int, context: Context) -> np.ndarray:
    """(rows, slots) uniform, by user and item: an item with several slots gains nothing by them."""
    items = context.candidates
    assert items is not None
    return pair_uniforms(seed, context.users.repeat(items.shape[1]), items.ravel()).reshape(items.shape)


class Random(Agent):
    env_settings: ClassVar = {"action": "candidate"}

    def policy(self) -> Policy:
        return lambda _, context: draws(self.seed, context).argmax(1)


class Greedy(IndexAgent):
    """The usual loop: whatever has done best so far."""

    def scores(self, observation: Observation, context: Context) -> np.ndarray:
        return self.beliefs(observation, context).merit


class Thompson(IndexAgent):
    """A draw from the posterior (Thompson 1933), whose distance from the mean is scaled by `boldness`."""

    GRIDS: ClassVar = {"boldness": powers_of_two(-3, 4, 0.5)}

    def scores(self, observation: Observation, context: Context, boldness: float) -> np.ndarray:
        posteriors = self.levels.posteriors(observation, context)
        below = posteriors.cumsum(2)
        marks = draws(self.seed, context)
        level = (below[..., :-1] < (marks * below[..., -1])[..., None]).sum(2)
        drawn = (self.prior.edges[level] + marks * np.diff(self.prior.edges)[level]) / self.prior.mean
        appeals = self.levels.appeals[band.py_func(observation["hit_rate"])]
        sums = (posteriors @ (appeals - boldness * self.levels.merits).swapaxes(1, 2))[..., 0]
        return sums / below[..., -1] + boldness * drawn


class UpperConfidenceBound(IndexAgent):
    """The chance of a hit, plus a bonus that falls with the item's showings (Auer et al. 2002)."""

    GRIDS: ClassVar = {"optimism": powers_of_two(-1, 7, 0.5)}

    def scores(self, observation: Observation, context: Context, optimism: float) -> np.ndarray:
        beliefs = self.beliefs(observation, context)
        bonus = np.sqrt(beliefs.merit / (self.levels.full_due * beliefs.showings + 1))
        return beliefs.appeal + optimism * bonus


class FairCo(IndexAgent):
    """Optimistic relevance, plus `gain` times the lag behind the item's due so far (Morik et al. 2020)."""

    GRIDS: ClassVar = {"gain": powers_of_two(-4, 3, 0.25), "optimism": [0, *powers_of_two(-2, 3.5, 0.5)]}

    def scores(self, observation: Observation, context: Context, gain: float, optimism: float) -> np.ndarray:
        beliefs = self.beliefs(observation, context)
        worth, weight = self.reward_weights(observation["diversity"])
        bonus = self.prior.hit_ratio(observation["hit_rate"]) * beliefs.spread
        lag = beliefs.claim * beliefs.age - beliefs.showings
        return worth * (beliefs.appeal + optimism * bonus) + gain * weight * lag


class Bayes(IndexAgent):
    """The best for this step: the expected reward, with the cost multiplied by `price`."""

    GRIDS: ClassVar = {"price": powers_of_two(-2.5, 2.5, 0.25)}

    def scores(self, observation: Observation, context: Context, price: float) -> np.ndarray:
        appeal, cost = self._appeal_and_cost(observation, context)
        worth, weight = self.reward_weights(observation["diversity"])
        return worth * appeal - price * weight * cost

    def _appeal_and_cost(self, observation: Observation, context: Context) -> tuple[np.ndarray, np.ndarray]:
        beliefs = self.beliefs(observation, context)
        return beliefs.appeal, beliefs.cost


class Oracle(Bayes):
    """`bayes`, knowing each item's merit. It does not plan."""

    GRIDS: ClassVar = {"price": powers_of_two(-3, 1, 1)}
    reads_hidden = True

    def __init__(self, visible: Visible, seed: int = 0, *, answers: Answers, **fixed: float) -> None:
        super().__init__(visible, seed, **fixed)
        self._merits = answers.merits
        self._claims = claims(answers.merits, visible.settings["weights"])

    def _appeal_and_cost(self, observation: Observation, context: Context) -> tuple[np.ndarray, np.ndarray]:
        life = observation["candidate_age"] + observation["candidate_life_left"]
        due = self.levels.full_due * life * self._claims[context.candidates]
        cost = np.clip(np.exp(observation["candidate_log_showings"]) - due, 0, 1)
        merits = self._merits[context.candidates]
        level = np.searchsorted(self.prior.edges[1:-1], merits)
        appeals = self.levels.appeals[band.py_func(observation["hit_rate"]), level]
        return appeals * merits / self.prior.levels[level], cost
