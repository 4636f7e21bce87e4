"""How `item-ranker` allocates: each item by the reward that it should bring, now and later."""

from functools import partial
from typing import Any

import numpy as np

from fairrec_gym.agents.beliefs import TasteTracker
from fairrec_gym.agents.foresight import Foresight
from fairrec_gym.engine.context import Context
from fairrec_gym.engine.observations import Observation
from fairrec_gym.engine.rewards import fairness_share, fairness_weights
from fairrec_gym.engine.shortlists import Shortlist, Shortlists
from fairrec_gym.engine.task import Task
from fairrec_gym.tasks.engagement import listed_similarity
from fairrec_gym.world.scores import item_directions
from fairrec_gym.world.visible import Visible

LEDGER_WEIGHT = 1.5
# A trace of relevance breaks the ties within a group when fairness is all that counts.
WHOLE_WEIGHT = 1.001


class ExpectedRewardPolicy:
    """`beliefs` are those that update the shortlists. Only `foresight` needs them."""

    def __init__(
        self,
        visible: Visible,
        shortlists: Shortlists,
        beliefs: TasteTracker | None = None,
        foresight: Foresight | None = None,
        ledger_weight: float = LEDGER_WEIGHT,
        variety_weight: float = 1.0,
        lookahead: bool = True,
    ) -> None:
        self._visible = visible
        self._shortlists = shortlists
        self._beliefs: Any = beliefs
        self._foresight = foresight if lookahead else None
        self._ledger_weight = ledger_weight
        self._variety_weight = variety_weight
        task = visible.task
        self._exposure_values = task.exposure_values if lookahead else partial(Task.exposure_values, task)
        self._fixed_weight = fairness_share(visible.play)
        self._mean_weight = visible.diversity.mean() if self._fixed_weight is None else self._fixed_weight
        if self._foresight:
            self._units = item_directions(visible)

    def __call__(self, observation: Observation, context: Context) -> np.ndarray:
        shortlist = self._shortlists(observation, context)
        weight = fairness_weights(observation["diversity"], self._fixed_weight)
        scores = (WHOLE_WEIGHT - weight) * shortlist.scores
        if self._foresight:
            costs = self._foresight.later_costs(observation, self._beliefs.outlook())
            miss, sameness = (cost[:, None].astype(np.float32) for cost in costs)
            similarities = listed_similarity(self._units, shortlist)
            # The scores are in units of the unscaled reward, and the future in those of what is paid.
            future = 1 / self._visible.task.reward_scale
            scores += future * miss * self._beliefs.hit_chance(shortlist.scores)
            scores *= 1 - observation["fatigue"]
            scores -= future * self._variety_weight * sameness * similarities

        def choose(now: Shortlist) -> np.ndarray:
            worth = self._exposure_values(now.context, self._visible.targets, weight, self._mean_weight)
            return now.best(scores, self._ledger_weight * worth)

        items = shortlist.one_by_one(choose)
        if self._foresight:
            slots = (shortlist.items == items[:, None]).argmax(1)
            self.similarity = similarities[np.arange(len(slots)), slots]
        return items
