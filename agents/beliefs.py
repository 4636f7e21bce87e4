"""How the learned predictor follows a user through a visit."""

from typing import Any

import numpy as np

from fairrec_gym.agents.tastes import FACTORS, kalman_steps
from fairrec_gym.engine.observations import Observation, ObservationLayout
from fairrec_gym.engine.shortlists import Shortlist

# With this factor, a tanh is close to the normal distribution function.
_PROBIT_TO_TANH = 0.8


class TasteTracker:
    """A normal belief about the user in each row, from their ratings and then this visit's answers.

    It is the updater of a `LearnedPredictor`, and reads that predictor's model anew at each step.
    """

    def __init__(self, predictor: Any) -> None:
        self._predictor = predictor
        self._users = np.zeros(0, np.int64)
        self._boredom = predictor.boredom
        if self._boredom:
            self._fatigue_at = ObservationLayout(predictor.visible).columns["fatigue"]

    def __call__(self, observation: Observation, shortlist: Shortlist) -> np.ndarray:
        context = shortlist.context
        model = self._predictor.model
        count = len(context.users)
        if len(self._users) != count:
            self._users = np.full(count, -1)
            self._steps = context.step
            self._means = np.zeros((count, FACTORS))
            self._covariances = np.zeros((count, FACTORS, FACTORS))
        is_new = context.new_visit | (context.users != self._users)
        if is_new.any():
            users = context.users[is_new]
            self._means[is_new], self._covariances[is_new] = model.beliefs(
                users, self._predictor.relevance_of(users)
            )
        moved = np.flatnonzero(~is_new & (context.step > self._steps))
        last = moved, context.step[moved] - 1
        answers = self._predictor.visible.ratings.scale.relevance(context.slate_ratings[last])
        # An item that was added in serving says nothing of the user's tastes.
        is_seen = ~np.isnan(answers) & (context.slate_items[last] < len(model.items))
        rows = moved[np.nonzero(is_seen)[0]]
        items = context.slate_items[last][is_seen]
        surprises = self.if_fresh(rows, items, answers[is_seen]) - model.mean
        variance = float(model.variance)
        kalman_steps(self._means, self._covariances, rows, model.items[items], surprises, variance)
        self._users = context.users
        self._steps = context.step
        if self._boredom:
            if isinstance(observation, dict):
                self._fatigue = observation["fatigue"][:, 0]
            else:
                self._fatigue = observation[:, self._fatigue_at][:, 0]
        return model.predict(self._means, shortlist)

    def outlook(self) -> np.ndarray:
        """(rows,) the expected relevance of an average item."""
        model = self._predictor.model
        return model.mean + self._means @ model.average_item

    def hit_chance(self, expected: np.ndarray) -> np.ndarray:
        """For a user who is not bored."""
        edge = np.float32((self._boredom.best_miss + self._boredom.worst_hit) / 2)
        slope = np.float32(_PROBIT_TO_TANH / np.sqrt(self._predictor.model.variance))
        return 0.5 + 0.5 * np.tanh((expected - edge) * slope)

    def if_fresh(self, rows: np.ndarray | slice, items: np.ndarray, relevance: np.ndarray) -> np.ndarray:
        """What the last step's items would have been worth to these rows' users, had they not been bored."""
        if not self._boredom or not len(items):
            return relevance
        model = self._predictor.model
        expected = model.mean + (self._means[rows] * model.items[items]).sum(1)
        hit = self.hit_chance(expected)
        spoilt = self._fatigue[rows] * hit
        share = spoilt / (spoilt + (1 - hit) * self._boredom.near_misses + 1e-9)
        if_bored = np.clip(expected, self._boredom.worst_hit, 1)
        may_be_bored = np.isclose(relevance, self._boredom.best_miss)
        return np.where(may_be_bored, relevance + share * (if_bored - relevance), relevance)
