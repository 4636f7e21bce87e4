"""How `item-ranker` allocates: each item by the reward that it should bring, now and later."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from fairrec_gym import Context, Shortlist, Shortlists, Task, Visible
from fairrec_gym.agents.predicting.tastes import TasteTracker
from fairrec_gym.engine.observations import Observation
from fairrec_gym.engine.rewards import Numbers, fairness_share, fairness_weights
from fairrec_gym.harness.training import Experience
from fairrec_gym.tasks.engagement import listed_similarity
from fairrec_gym.world.visible import item_directions

_FEATURES = 3 * 3 * 4
_MEMORY_STEPS = 30_000  # older steps fade, since they came from an older policy
LEDGER_WEIGHT = 1.5
# A trace of relevance breaks the ties within a group when fairness is all that counts.
WHOLE_WEIGHT = 1.001


class Regression:
    def __init__(self, size: int) -> None:
        self.weights: np.ndarray = np.zeros(size)
        self._gram, self._moments = np.zeros((size, size)), np.zeros(size)

    def add(self, features: np.ndarray, targets: np.ndarray) -> None:
        kept = np.exp(-len(targets) / _MEMORY_STEPS)
        self._gram = kept * self._gram + features.T @ features
        self._moments = kept * self._moments + targets @ features

    def solve(self) -> None:
        self.weights = np.linalg.solve(self._gram + 0.1 * np.eye(len(self.weights)), self._moments)


def value_features(
    left: np.ndarray, patience: np.ndarray, fatigue: np.ndarray, outlook: np.ndarray, eta: np.ndarray
) -> np.ndarray:
    """(rows, 36), all 0 when no step or no patience is left. `left` and `patience` are shares."""
    time = np.column_stack([left, left**2, 1 - np.exp(-8 * left)])
    misses = np.column_stack([patience > 1e-6, patience, patience**2])
    user = np.column_stack([np.ones(len(left)), fatigue, outlook, eta])
    return np.einsum("ni,nj,nk->nijk", time, misses, user).reshape(len(left), _FEATURES)


class Foresight:
    """`value` is the reward to come, and `tiring` the next fatigue from `[fatigue, eta * similarity]`."""

    def __init__(self, horizon: int, patience: int) -> None:
        self.value, self.tiring = Regression(_FEATURES), Regression(2)
        self._step = 1 / horizon
        self._miss = 1 / patience
        self._visits: dict[int, list[tuple[np.ndarray, ...]]] = {}

    def add(self, step: Experience, outlook: np.ndarray, similarity: np.ndarray) -> None:
        """Learns from a training step, once its visit has ended. The other two are (rows,)."""
        left, patience, fatigue, eta = situation(step.observation)
        features = value_features(left, patience, fatigue, outlook, eta)
        causes = np.column_stack([fatigue, eta * similarity])
        for row, parts in enumerate(zip(features, step.reward, causes, strict=True)):
            self._visits.setdefault(row, []).append(parts)
        for row in np.flatnonzero(step.over).tolist():
            states, rewards, tired_by = map(np.array, zip(*self._visits.pop(row), strict=True))
            self.value.add(states, np.cumsum(rewards[::-1])[::-1])
            self.tiring.add(tired_by[:-1], tired_by[1:, 0])
        self.value.solve()
        self.tiring.solve()

    def state(self) -> dict[str, np.ndarray]:
        return {"value": self.value.weights, "tiring": self.tiring.weights}

    def restore(self, state: dict[str, np.ndarray]) -> None:
        self.value.weights = state["value"]
        self.tiring.weights = state["tiring"]

    def later_costs(self, observation: Observation, outlook: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Two (rows,): what a miss costs later, and what a unit of similarity costs later."""
        left, patience, fatigue, eta = situation(observation)
        left = np.maximum(left - self._step, 0)
        fatigue = self.tiring.weights[0] * fatigue + self.tiring.weights[1] * eta / 2

        def worth(patience: np.ndarray, fatigue: np.ndarray) -> np.ndarray:
            return value_features(left, patience, fatigue, outlook, eta) @ self.value.weights

        base = worth(patience, fatigue)
        miss = base - worth(patience - self._miss, fatigue)
        tired = base - worth(patience, fatigue + 1)
        return np.maximum(miss, 0), np.maximum(tired * self.tiring.weights[1] * eta, 0)


def situation(observation: Observation) -> tuple[np.ndarray, ...]:
    """The shares of the visit and of patience that are left, fatigue, and eta: each (rows,)."""
    progress, *rest = (observation[name][:, 0] for name in ("progress", "patience", "fatigue", "diversity"))
    return 1 - progress, *rest


@dataclass(eq=False)
class ExpectedRewardPolicy:
    visible: Visible
    shortlists: Shortlists
    beliefs: TasteTracker | None = None  # what updates the shortlists; only `foresight` needs it
    foresight: Foresight | None = None
    ledger_weight: float = LEDGER_WEIGHT
    variety_weight: float = 1.0
    lookahead: bool = True

    def __post_init__(self) -> None:
        task, play = self.visible.task, self.visible.play
        own = task.exposure_values if self.lookahead else partial(Task.exposure_values, task)
        self._exposures = self._minus_costs if play.fairness_term == "cost" else own
        self._fixed_weight = fixed = fairness_share(play)
        self._mean_weight = self.visible.diversity.mean() if fixed is None else fixed
        if self.foresight:
            self._units = item_directions(self.visible)

    def _minus_costs(self, context: Context, targets: np.ndarray, weight: Numbers, _: Numbers) -> np.ndarray:
        """As `Task.exposure_values`. Dues run to this visit's end, or early users would use them all up."""
        items = self.visible.visit_items
        at_visits_end = items * (np.rint((context.elapsed - context.step) / items)[:, None] + 1)
        return -weight * np.clip(context.ledger + 1 - targets * at_visits_end, 0, 1)

    def __call__(self, observation: Observation, context: Context) -> np.ndarray:
        shortlist = self.shortlists(observation, context)
        weight = fairness_weights(observation["diversity"], self._fixed_weight)
        scores = (WHOLE_WEIGHT - weight) * shortlist.scores
        if self.foresight and self.beliefs:
            costs = self.foresight.later_costs(observation, self.beliefs.outlook())
            miss, sameness = (cost[:, None].astype(np.float32) for cost in costs)
            similarities = listed_similarity(self._units, shortlist)
            # The scores are in units of the unscaled reward, and the future in those of what is paid.
            future = 1 / self.visible.task.reward_scale
            scores += future * miss * self.beliefs.hit_chance(shortlist.scores)
            scores *= 1 - observation["fatigue"]
            scores -= future * self.variety_weight * sameness * similarities

        def choose(now: Shortlist) -> np.ndarray:
            worth = self._exposures(now.context, self.visible.targets, weight, self._mean_weight)
            return now.best(scores, self.ledger_weight * worth)

        items = shortlist.one_by_one(choose)
        if self.foresight:
            slots = (shortlist.items == items[:, None]).argmax(1)
            self.similarity = similarities[np.arange(len(slots)), slots]
        return items
