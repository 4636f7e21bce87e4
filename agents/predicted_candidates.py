"""Candidates that a predictor retrieves and describes, laid out as the engine's own are."""

from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper

from fairrec_gym.engine.actions.form import choice_space
from fairrec_gym.engine.candidates import FEATURES, HALF_DEFICIT, item_features
from fairrec_gym.engine.context import Context
from fairrec_gym.engine.observations import Observation
from fairrec_gym.engine.shortlists import shortlist_width
from fairrec_gym.harness.predictor import Predictor
from fairrec_gym.tasks.engagement import listed_similarity
from fairrec_gym.world.vectors import similarity_vectors


class PredictedCandidates:
    """From the steps of `action="item"` to flat observations. `items` (rows, C) holds the slots."""

    def __init__(self, predictor: Predictor) -> None:
        self._visible = visible = predictor.visible
        self._scale = predictor.scale
        self._shortlists = predictor.shortlists(visible.play.candidates)
        self._units = similarity_vectors(visible.item_vectors)
        self._fixed = item_features(visible).T.copy()
        task_parts = visible.task.observation_parts(visible)
        self._scalars = ["diversity", "progress", "last_rating", *task_parts]
        self.count = shortlist_width(
            visible.groups, len(visible.targets), visible.visit_items, visible.play.candidates
        )
        self.width = len(FEATURES) * self.count + 3 + sum(box.shape[0] for box in task_parts.values())

    def observe(self, observation: Observation, context: Context) -> np.ndarray:
        shortlist = self._shortlists(observation, context)
        short = (context.slate_size * context.deficits(self._visible.targets)).astype(np.float32)
        out = np.empty((len(short), self.width), np.float32)
        blocks = out[:, : len(FEATURES) * self.count].reshape(len(out), len(FEATURES), self.count)
        blocks[:, 0] = (shortlist.scores / self._scale).clip(-2, 2)
        blocks[:, 1:4] = self._fixed.take(shortlist.items, axis=1).swapaxes(0, 1)
        blocks[:, 4] = np.take_along_axis(short / (np.abs(short) + HALF_DEFICIT), shortlist.groups, 1)
        blocks[:, 5] = listed_similarity(self._units, shortlist)
        out[:, len(FEATURES) * self.count :] = np.hstack([observation[name] for name in self._scalars])
        # A slot whose item may not be shown repeats the worst allowed one, so every action is allowed.
        rows, slots = np.nonzero(~shortlist.allowed)
        stand_ins = np.where(shortlist.allowed, shortlist.scores, np.inf).argmin(1)[rows]
        blocks[rows, :, slots] = blocks[rows, :, stand_ins]
        self.items = shortlist.items.astype(np.int64)
        self.items[rows, slots] = self.items[rows, stand_ins]
        return out

    def chosen(self, slots: np.ndarray) -> np.ndarray:
        """The items of these (rows,) or (rows, n) slots."""
        return np.take_along_axis(self.items, slots.reshape(len(slots), -1), 1).reshape(slots.shape)


class OnPredictedCandidates(VecEnvWrapper):
    """Turns an environment of `action="item"` into one whose actions are slots."""

    def __init__(self, envs: VecEnv, predictor: Predictor) -> None:
        self._candidates = candidates = PredictedCandidates(predictor)
        # `RankerPolicy` reads the number of items from this bound.
        low = np.full(candidates.width, -2, np.float32)
        first = list(FEATURES).index("candidate_item") * candidates.count
        low[first : first + candidates.count] = 0.5 / len(predictor.visible.groups)
        slots = choice_space(candidates.count, predictor.visible.play.slate_size)
        super().__init__(envs, spaces.Box(low, np.full_like(low, np.inf)), slots)

    def reset(self) -> np.ndarray:
        return self._observe(self.venv.reset())

    def step_async(self, actions: np.ndarray) -> None:
        self.venv.step_async(self._candidates.chosen(actions))

    def step_wait(self) -> tuple:
        observation, *rest = self.venv.step_wait()
        return self._observe(observation), *rest

    def _observe(self, observation: Any) -> np.ndarray:
        return self._candidates.observe(observation, self.batch.context())  # SB3 finds it under all wrappers.
