"""The rollout buffers of the ranking PPOs."""

from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.buffers import RolloutBuffer
from stable_baselines3.common.type_aliases import RolloutBufferSamples
from stable_baselines3.common.vec_env import VecNormalize


class WideBuffer(RolloutBuffer):
    """For observations of thousands of numbers, which SB3 would copy into fresh memory seven times a rollout.

    They stay in one table, and SB3 stores and shuffles their row numbers. A batch is overwritten by the next.
    """

    def __init__(self, steps: int, observation_space: spaces.Box, *arguments: Any, **keywords: Any) -> None:
        super().__init__(steps, spaces.Box(0, np.inf, (1,), np.int64), *arguments, **keywords)
        self._table = torch.zeros(steps * self.n_envs, *observation_space.shape)
        self._batch = torch.zeros(0)

    def add(self, observations: np.ndarray, *arguments: Any, **keywords: Any) -> None:  # type: ignore[override]
        first = self.pos * self.n_envs
        self._table.numpy()[first : first + self.n_envs] = observations
        super().add(first + np.arange(self.n_envs)[:, None], *arguments, **keywords)

    def _get_samples(self, batch_inds: np.ndarray, env: VecNormalize | None = None) -> RolloutBufferSamples:
        samples = super()._get_samples(batch_inds, env)
        torch.index_select(self._table, 0, samples.observations[:, 0].cpu(), out=self._batch.resize_(0))
        return samples._replace(observations=self._batch.to(self.device))


class PositionBuffer(WideBuffer):
    """One advantage for a whole slate would credit each item with the noise of all the others' ratings.

    A position gets what it earned beyond the slate's mean, and its share of the slate's advantage.
    SB3 flattens both tables when it samples, so its PPO update works on them as it is.
    """

    def __init__(self, *arguments: Any, shares: np.ndarray, **keywords: Any) -> None:
        self._shares = shares
        super().__init__(*arguments, **keywords)

    def reset(self) -> None:
        super().reset()
        shape = self.buffer_size, self.n_envs, len(self._shares)
        self.log_probs, self._beyond_mean = np.zeros(shape, np.float32), np.zeros(shape, np.float32)

    def note(self, infos: list[dict]) -> None:
        """Of the step that is added next."""
        rewards, examined = (np.array([info[name] for info in infos]) for name in ("rewards", "examined"))
        means = rewards.sum(1, keepdims=True) / examined.sum(1, keepdims=True)
        self._beyond_mean[self.pos] = rewards - examined * means

    def compute_returns_and_advantage(self, last_values: torch.Tensor, dones: np.ndarray) -> None:
        super().compute_returns_and_advantage(last_values, dones)
        self.advantages = self._beyond_mean + self.advantages[:, :, None] * self._shares.astype(np.float32)
