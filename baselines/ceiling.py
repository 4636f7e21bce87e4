"""`oracle` and `ceiling`: references, and not rivals, since they read hidden data."""

from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from fairrec_gym import Agent, Context, Offers, Shortlists, Visible
from fairrec_gym.agents.predicting.expected_reward import ExpectedRewardPolicy
from fairrec_gym.agents.predicting.planner import plan_steps, planned, why_no_plan
from fairrec_gym.baselines.rerank import Quota
from fairrec_gym.compiled import jit
from fairrec_gym.data.ratings import Ratings
from fairrec_gym.engine.observations import Observation, Policy
from fairrec_gym.engine.retrieval import empty_lists, keep_best
from fairrec_gym.models.simulator import Answers
from fairrec_gym.tasks.platform import Platform
from fairrec_gym.world.offers import mask

# The multipliers' steps of subgradient descent. Any multipliers give a bound, and better ones a lower bound.
_DESCENT = np.geomspace(0.5, 0.002, 150)


class Oracle(Quota):
    """`quota` on the simulator's expected rating."""

    reads_hidden = True
    allots = False  # Allotting costs return, and this shows what knowing the ratings is worth.

    def __init__(self, visible: Visible, seed: int = 0, *, answers: Answers) -> None:
        super().__init__(visible, seed)
        self._answers = answers

    def scores(self, users: np.ndarray) -> np.ndarray:
        # The published protocol offers visible items, whose ratings every agent knows.
        return known_relevance(self._answers, self.visible.ratings, users)


def known_relevance(answers: Answers, known: Ratings, users: np.ndarray) -> np.ndarray:
    """(len(users), items) the `known` ratings, and elsewhere the simulator's expected ones."""
    scores = answers.expected_relevance(users)
    for row, user in enumerate(users):
        items, ratings = known.of_user(user)
        scores[row, items] = known.scale.relevance(ratings)
    return scores


class Ceiling(Agent):
    """Knows every logged rating and the simulator's expected ones, and plays the exact best plan of a visit.

    On Platform no such plan is known. There it allocates as `item-ranker` does, and its return is replaced
    by `upper_bound`.
    """

    env_settings: ClassVar = {"action": "item", "observation": "dict"}
    reads_hidden = True
    no_slates = "no best plan of slates is known"

    def __init__(self, visible: Visible, seed: int = 0, *, answers: Answers) -> None:
        super().__init__(visible, seed)
        self._answers = answers
        self.is_relaxed = visible.task.visits > 1

    @classmethod
    def refusal(cls, visible: Visible, options: Mapping[str, object]) -> str | None:
        if visible.play.bound is not None:
            return "it knows the most return, and not the most precision within a bound"
        if visible.task.visits == 1:
            return why_no_plan(visible, plan_steps(visible))
        is_bounded = type(visible.task) is Platform and visible.play.fairness_term == "task"
        return None if is_bounded else "no best plan of this task's visits is known for this fairness term"

    def scores(self, users: np.ndarray) -> np.ndarray:
        return known_relevance(self._answers, self._answers.log, users).clip(-1, 1)

    def policy(self) -> Policy:
        shortlists = Shortlists(self.scores)
        if self.is_relaxed:
            return ExpectedRewardPolicy(self.visible, shortlists)

        def act(observation: Observation, context: Context) -> np.ndarray:
            eta = observation["diversity"][:, 0]
            shortlist = shortlists(observation, context)
            return planned(self.visible, shortlist, (1 - eta, eta), plan_steps(self.visible))

        return act

    def upper_bound(self, users: np.ndarray, offers: Offers) -> float:
        """No policy can expect a higher sum of returns from a Platform episode of these users.

        At step t of T, a group's nth item earns `max((t - n / target) / T, -1)` for fairness. The part
        `t / T` is the same for every policy, and the floor is taken as it is at a visit's first step, which
        leaves only how many items each group gets in each visit. That a visit has `horizon` items is then
        priced by a Lagrange multiplier, and each group finds its best counts alone.
        """
        visible = self.visible
        horizon = visible.play.horizon
        scores = self.scores(users).astype(np.float32)
        mask(scores, -np.inf, offers, users, np.zeros((len(users), 0), np.int32))
        best = empty_lists((len(users), len(visible.targets), horizon))
        keep_best(scores, visible.groups, best)
        eta = visible.diversity[users].astype(np.float64)
        gains = np.where(best["item"] < 0, -np.inf, (1 - eta)[:, None, None] * best["score"].clip(-1))
        progress = np.linspace(0, 1, len(users) * horizon + 1)[1:].reshape(len(users), horizon)
        prices = gains.max((1, 2)) - eta * progress[:, -1]
        caps = 1 + progress[:, 0]
        lowest = np.inf
        for rate in _DESCENT:
            value, counts = _groups_alone(gains - prices[:, None, None], eta, visible.targets, caps)
            lowest = min(lowest, value + horizon * prices.sum())
            prices += rate * np.tanh(counts / horizon - 1)
        return float(lowest + eta @ progress.sum(1))


@jit(cache=True)
def _groups_alone(
    gains: np.ndarray, eta: np.ndarray, targets: np.ndarray, caps: np.ndarray
) -> tuple[float, np.ndarray]:
    """The sum of each group's best total, and (visits,) how many items they then take in all.

    `gains` (visits, l, horizon) fall within a group. Its nth item costs `eta * min(n / (target T), cap)`.
    """
    visits, groups, horizon = gains.shape
    steps = visits * horizon
    total = 0.0
    counts = np.zeros(visits)
    values = np.empty(steps + 1)  # by the group's count so far
    taken = np.empty((visits, steps + 1), np.int64)
    for group in range(groups):
        values[0] = 0.0
        most = 0
        for visit in range(visits):
            taken[visit, : most + 1] = 0
            for before in range(most, -1, -1):
                value = values[before]
                for more in range(1, horizon + 1):
                    after = before + more
                    cost = min(after / (targets[group] * steps), caps[visit])
                    gain = gains[visit, group, more - 1] - eta[visit] * cost
                    if gain <= 0:  # One more item would only make later ones cost more.
                        break
                    value += gain
                    if after > most or value > values[after]:
                        values[after] = value
                        taken[visit, after] = more
                        most = max(most, after)
        count = values[: most + 1].argmax()
        total += values[count]
        for visit in range(visits - 1, -1, -1):
            counts[visit] += taken[visit, count]
            count -= taken[visit, count]
    return total, counts
