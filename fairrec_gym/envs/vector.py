"""The native batched environment behind `gym.make_vec`."""

from typing import Any

import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import ArrayLike

from fairrec_gym.engine.batch import Batch
from fairrec_gym.engine.observations import Observation
from fairrec_gym.engine.state import STEP
from fairrec_gym.envs.base import AT_THE_END, ManyEpisodes, chosen_user, seed_or_drawn
from fairrec_gym.envs.config import Settings
from fairrec_gym.envs.masks import taking_masks
from fairrec_gym.envs.observations import observation_space
from fairrec_gym.envs.scenario import Scenario
from fairrec_gym.errors import InputError, check_choice


class FairRecVectorEnv(ManyEpisodes, VectorEnv):
    """Seeded with s, row i plays what a single environment seeded with s + i plays."""

    metadata = {"render_modes": ["ansi"], "autoreset_mode": AutoresetMode.NEXT_STEP}  # noqa: RUF012

    def __init__(
        self,
        scenario: Scenario | None = None,
        /,
        num_envs: int = 1,
        autoreset_mode: AutoresetMode | str = "NextStep",
        render_mode: str | None = None,
        **keywords: object,
    ) -> None:
        mode = autoreset_mode.value if isinstance(autoreset_mode, AutoresetMode) else autoreset_mode
        check_choice("autoreset_mode", mode, [known.value for known in AutoresetMode])
        check_choice("render_mode", render_mode, [None, "ansi"])
        scenario = scenario or Scenario.load(Settings.from_make(keywords))
        self.batch, self.origin = Batch(scenario.world, num_envs), scenario.origin
        self.num_envs, self.render_mode = num_envs, render_mode
        self.autoreset_mode = AutoresetMode(mode)  # TorchRL reads it here, and Gymnasium in `metadata`.
        self.metadata = self.metadata | {"autoreset_mode": self.autoreset_mode}
        self.single_observation_space = observation_space(self.batch.layout, self.origin)
        self.single_action_space = taking_masks(self.batch.action_space)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = taking_masks(batch_space(self.single_action_space, num_envs))

    def reset(self, *, seed: Any = None, options: dict | None = None) -> tuple[Observation, dict]:
        """`seed` and `options["user"]` are one value, or one for each row.

        `options["reset_mask"]` (rows,) limits the reset to the rows where it is True.
        """
        options = dict(options or {})
        chosen = np.array(options.pop("reset_mask", np.ones(self.num_envs, bool)))
        if chosen.dtype != bool or chosen.shape != (self.num_envs,):
            raise InputError(
                f"reset_mask must be {self.num_envs} booleans, not {chosen.dtype} {chosen.shape}."
            )
        seed = seed_or_drawn(self, seed)
        if isinstance(seed, int | np.integer):
            super().reset(seed=int(seed))
            seed = range(seed, seed + self.num_envs)
        users = self._for_each_row("user", chosen_user(options))
        self._reset_rows(chosen, self._for_each_row("seed", seed), users)
        return self.batch.observe(), {"user": self.batch.user_ids(), "_user": chosen}

    def step(self, actions: ArrayLike) -> tuple[Observation, np.ndarray, np.ndarray, np.ndarray, dict]:
        if self.autoreset_mode is AutoresetMode.DISABLED and self.batch.state.cursors["done"].any():
            raise ResetNeeded('An episode is over. Call reset(options={"reset_mask": terminated}).')
        # When every row only resets, no action counts, and the matrix product is spared.
        if self.batch.all_done:
            steps = np.zeros((self.num_envs, self.batch.slate_size), STEP)
        else:
            steps = self.batch.step(actions)
        slates = self.batch.totals(steps)
        played, done = slates["played"].copy(), slates["done"].copy()
        if self.autoreset_mode is not AutoresetMode.SAME_STEP:
            info, fresh = self._info(steps, slates, played), ~played
            if fresh.any():
                # Rows that have ended in this very step keep their last observation until the next.
                self.batch.reset_rows(fresh)
        else:
            info, fresh = self._info(steps, slates, ~done), done
            if fresh.any():
                info |= self._final_info(steps, slates, done)
                self.batch.restart()
        if fresh.any():
            info["user"], info["_user"] = np.where(fresh, self.batch.user_ids(), info["user"]), played | fresh
        return self.batch.observe(), slates["reward"].copy(), done, np.zeros_like(done), info

    def render(self) -> tuple:
        context = self.context()
        return tuple(self._describe(context, row) for row in range(self.num_envs))

    def call(self, name: str, *args: object, **kwargs: object) -> tuple:
        """What a single environment's method would return, or its attribute would hold, for each row."""
        value = getattr(self, f"single_{name}" if name in ("observation_space", "action_space") else name)
        if callable(value):
            return tuple(self._call_rows(name, range(self.num_envs), *args, **kwargs))
        return (value,) * self.num_envs

    def get_attr(self, name: str) -> tuple:
        return self.call(name)

    def _info(self, steps: np.ndarray, slates: np.ndarray, valid: np.ndarray) -> dict:
        ended = valid & slates["done"]
        info = self._info_columns(steps, slates, ended.any())
        return info | {f"_{name}": (ended if name in AT_THE_END else valid).copy() for name in info}

    def _final_info(self, steps: np.ndarray, slates: np.ndarray, done: np.ndarray) -> dict:
        rows, observations = self.batch.observe_flat(), np.full(self.num_envs, None)
        for row in np.flatnonzero(done):
            observations[row] = self.batch.layout.present(rows[row])
        final = {"final_obs": observations, "final_info": self._info(steps, slates, done)}
        return final | {f"_{name}": done.copy() for name in final}

    def _for_each_row(self, name: str, value: Any) -> list:
        values = np.asarray(value, object).tolist() if np.ndim(value) else [value] * self.num_envs
        if len(values) != self.num_envs:
            raise InputError(f"Give one {name}, or {self.num_envs}, not {len(values)}.")
        return values
