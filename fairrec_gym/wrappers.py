"""Gymnasium wrappers that give other libraries the step that they expect. See docs/guides/libraries.md."""

from copy import copy
from functools import cache
from typing import Any, SupportsFloat

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.utils import RecordConstructorArgs
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper
from numpy.typing import ArrayLike

from fairrec_gym.engine.batch import Batch
from fairrec_gym.engine.observations import Observation
from fairrec_gym.engine.slates import BY_POSITION
from fairrec_gym.engine.state import EMPTY, STEP
from fairrec_gym.envs.base import LAST_STEP
from fairrec_gym.errors import InputError

OBJECTIVES = ("relevance", "fairness")
# `user` is also a key of the observation, and TorchRL puts both in one dictionary.
_ROW_KEYS = {"user": "user_row", "item": "item_row"}


class _OneEnvironment(gymnasium.Wrapper, RecordConstructorArgs):
    def __init__(self, env: gymnasium.Env) -> None:
        if isinstance(env, VectorEnv):
            raise InputError(f"{type(self).__name__} wraps one environment. Give it gym.make(ID).")
        RecordConstructorArgs.__init__(self)
        gymnasium.Wrapper.__init__(self, env)


class MultiObjective(_OneEnvironment):
    """MO-Gymnasium's reward: the float32 vector (relevance, fairness)."""

    def __init__(self, env: gymnasium.Env) -> None:
        super().__init__(env)
        # Each task has its own fairness term, and declares no bounds for it.
        self.reward_space = spaces.Box(np.float32([-1, -np.inf]), np.float32([1, np.inf]))  # type: ignore[arg-type]
        self.reward_dim = len(OBJECTIVES)
        # MO-Gymnasium's wrappers look for both on the innermost environment.
        vars(env.unwrapped).update(reward_space=self.reward_space, reward_dim=self.reward_dim)

    def step(self, action: ArrayLike) -> tuple[Observation, np.ndarray, bool, bool, dict]:
        observation, _, terminated, truncated, info = self.env.step(action)
        reward = np.array([info[name] for name in OBJECTIVES], np.float32)
        # As in the scalar rewards, so that no objective gains by a wasted step. A slate's terms say so.
        if np.all(info["group"] == EMPTY):
            reward[:] = -1
        return observation, reward, terminated, truncated, info


class Constrained(_OneEnvironment):
    """Safety-Gymnasium's step: (observation, reward, cost, terminated, truncated, info). Apply it last."""

    def step(self, action: ArrayLike) -> tuple[Observation, SupportsFloat, float, bool, bool, dict]:  # type: ignore[override]
        observation, reward, terminated, truncated, info = self.env.step(action)
        return observation, reward, info["cost"], terminated, truncated, info


class NumericInfo(_OneEnvironment):
    """`info` holds numbers alone, under the same keys at a reset and at every step.

    `user_row` and `item_row` replace the ids. What has no value yet is 0, or -1 for an item or a group.
    """

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[Observation, dict]:
        observation, info = self.env.reset(seed=seed, options=options)
        return observation, self._numeric(info)

    def step(self, action: ArrayLike) -> tuple[Observation, SupportsFloat, bool, bool, dict]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        return observation, reward, terminated, truncated, self._numeric(info)

    def _numeric(self, info: dict) -> dict:
        rows = {name: row if row.ndim else int(row) for name, row in _rows_of_ids(info, self.env).items()}
        blanks = _blank_step(_batch(self.env).slate_size)
        missing = {name: copy(blanks[name]) for name in blanks.keys() - info.keys()}
        return {_ROW_KEYS.get(name, name): value for name, value in (blanks | missing | info | rows).items()}


class BatchedNumericInfo(VectorWrapper):
    """`NumericInfo` for `gym.make_vec`. Under each `_key` is the mask of the rows that have a value."""

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[Observation, dict]:
        observations, info = self.env.reset(seed=seed, options=options)
        return observations, self._numeric(info)

    def step(self, actions: ArrayLike) -> tuple[Observation, np.ndarray, np.ndarray, np.ndarray, dict]:
        observations, rewards, terminated, truncated, info = self.env.step(actions)
        return observations, rewards, terminated, truncated, self._numeric(info)

    @property
    def autoreset_mode(self) -> AutoresetMode:
        """TorchRL reads it, and Gymnasium's wrappers do not pass it on."""
        return self.metadata["autoreset_mode"]

    def _numeric(self, info: dict) -> dict:
        numeric = info | _rows_of_ids(info, self.env)
        for name, blank in _blank_step(_batch(self.env).slate_size).items():
            values = numeric.pop(name, blank)
            valid = numeric.pop(f"_{name}", np.zeros(self.num_envs, bool))
            key = _ROW_KEYS.get(name, name)
            numeric[key] = np.where(valid.reshape(-1, *[1] * np.ndim(blank)), values, blank)
            numeric[f"_{key}"] = valid
        if "final_info" in info:
            numeric["final_info"] = self._numeric(info["final_info"])
        return numeric


def _batch(env: Any) -> Batch:
    return env.unwrapped.batch


@cache
def _blank_step(slate_size: int) -> dict:
    blank = np.zeros(slate_size, STEP)
    blank["item"] = blank["group"] = EMPTY
    by_position = {name: blank[name].copy() for name in BY_POSITION} | {"rewards": np.zeros(len(blank))}
    return dict(zip(LAST_STEP, blank[0].item(), strict=False)) | (by_position if len(blank) > 1 else {})


def _rows_of_ids(info: dict, env: gymnasium.Env | VectorEnv) -> dict:
    ratings = _batch(env).visible.ratings
    finders = {"user": ratings.users.row, "item": ratings.items.row}
    return {name: np.vectorize(row, [np.int64])(info[name]) for name, row in finders.items() if name in info}
