"""A reward is a number made from a step's named terms. Ours are weighted sums, which the step compiles."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fairrec_gym import InputError, plugins
from fairrec_gym.compiled import jit
from fairrec_gym.settings import PlaySettings

# Compiled code gives an equation single numbers, and NumPy code gives arrays to its `py_func`.
Numbers = float | np.ndarray


@dataclass(frozen=True, eq=False)
class Terms:
    """What a reward function is given. Each field has a value for each row that showed an allowed item.

    With slates, `hit`, `rating`, `item` and `group` have a column for each position.
    """

    relevance: np.ndarray  # the rating, mapped onto [-1, 1]
    fairness: np.ndarray  # the task's fairness term
    eta: np.ndarray  # the user's taste for diversity
    hit: np.ndarray
    weight: np.ndarray  # `fairness_weight=` if it is given, and otherwise eta
    conversion: np.ndarray  # FairRec's reward
    cost: np.ndarray  # the step's unfairness, as in `info`
    rating: np.ndarray  # on the data's scale
    user: np.ndarray  # this and the next two are row numbers
    item: np.ndarray
    group: np.ndarray


class Weights(NamedTuple):
    """A reward that is a weighted sum of terms, and is compiled into the step.

    The `adaptive` term is `(1 - weight) * relevance + weight * fairness`.
    """

    adaptive: float = 0.0
    relevance: float = 0.0
    fairness: float = 0.0
    conversion: float = 0.0

    def __call__(self, terms: Terms) -> np.ndarray:
        parts = terms.relevance, terms.fairness, terms.conversion
        return weighted_sum.py_func(tuple(self), terms.weight, *parts)


Reward = Callable[[Terms], np.ndarray]

# Each is `Weights`, or the `module:function` of a reward in NumPy.
REWARDS: dict[str, Weights | str] = {
    "adaptive": Weights(adaptive=1.0),
    "relevance": Weights(relevance=1.0),
    "fairness": Weights(fairness=1.0),
    "fairrec": Weights(conversion=1.0),
}


def load_reward(name: str) -> Reward:
    reward = plugins.load("reward", name, REWARDS)
    if isinstance(reward, type) or not callable(reward):
        raise InputError(f"reward={name!r} is not a function of one argument.")
    return reward


def fairness_share(play: PlaySettings) -> float | None:
    """How much of the reward under these keywords is fairness, or None if each user's eta decides."""
    reward = load_reward(play.reward)
    if isinstance(reward, Weights) and not (reward.adaptive or reward.conversion):
        return abs(reward.fairness) / (abs(reward.relevance) + abs(reward.fairness) or 1)
    return play.fairness_weight


def fairness_weights(eta: np.ndarray, share: float | None) -> np.ndarray:
    """The weight of fairness in each user's reward, where `share` is what `fairness_share` gave."""
    return eta if share is None else np.full_like(eta, share)


@jit()
def weighted_sum(
    weights: tuple, weight: Numbers, relevance: Numbers, fairness: Numbers, conversion: Numbers
) -> Numbers:
    """The adaptive term is the A2Fair paper's equation 5."""
    adaptive = (1 - weight) * relevance + weight * fairness
    return weights[0] * adaptive + weights[1] * relevance + weights[2] * fairness + weights[3] * conversion


@jit()
def paid(reward: Numbers, share: Numbers, scale: float, offset: float) -> Numbers:
    """What a task pays for a position's part of the reward. The position has `share` of a step's exposure."""
    return share * offset + scale * reward


@jit()
def deficit(target: Numbers, steps: Numbers, shown: Numbers) -> Numbers:
    """How far a group's exposure, `shown`, is short of its `target` share of so many `steps`."""
    return target * steps - shown


@jit()
def conversion_gap(hit: bool, target: float, conversions: float) -> float:
    """FairRec's reward (Liu et al. 2020): only a hit counts as exposure."""
    return target - conversions + 1 if hit else -1.0


@jit()
def excess(count: float, due: float, share: float) -> float:
    """The cost of the `share` that took a group's exposure to `count`: how much of it lies beyond `due`."""
    return min(max(count - due, 0.0), share)


@jit()
def propfair(counts: np.ndarray, steps: int, targets: np.ndarray) -> float:
    """`sum_g l x*_g ln(1 + x_g / (l x*_g))`, with x = counts / steps (l,). It peaks at any targets."""
    total = 0.0
    for group in range(len(targets)):
        scale = len(targets) * targets[group]
        total += scale * np.log1p(counts[group] / steps / scale)
    return total
