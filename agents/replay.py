"""Proportional prioritized replay (Schaul et al. 2016), which SB3 lacks."""

from typing import Any

import numpy as np
import torch
from stable_baselines3.common.buffers import DictReplayBuffer
from stable_baselines3.common.type_aliases import DictReplayBufferSamples
from stable_baselines3.common.vec_env import VecNormalize

from fairrec_gym.compiled import jit


class PrioritizedReplay(DictReplayBuffer):
    """A slot is `position * n_envs + environment`, and has a priority of its own in a sum tree."""

    def __init__(self, *args: Any, alpha: float = 0.6, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.alpha, self._highest = alpha, 1.0
        self._tree = _empty_tree(self.buffer_size * self.n_envs)

    @property
    def priorities(self) -> np.ndarray:
        """(slots,) each already raised to `alpha`."""
        return self._tree[len(self._tree) // 2 :][: self.size() * self.n_envs]

    def add(self, *args: Any, **kwargs: Any) -> None:
        slots = self.pos * self.n_envs + np.arange(self.n_envs)
        super().add(*args, **kwargs)
        _assign(self._tree, slots, np.full(self.n_envs, self._highest))

    def reset(self) -> None:
        super().reset()
        self._tree[:] = 0

    def grow(self, transitions: int) -> None:
        """Makes room for that many in all, and keeps what is there."""
        positions, kept, priorities = -(-transitions // self.n_envs), self.size(), self.priorities
        if positions <= self.buffer_size:
            return

        def longer(column: np.ndarray) -> np.ndarray:
            grown = np.zeros((positions, *column.shape[1:]), column.dtype)
            grown[:kept] = column[:kept]
            return grown

        for store in (self.observations, self.next_observations):
            store.update({name: longer(part) for name, part in store.items()})
        for name in ("actions", "rewards", "dones", "timeouts"):
            setattr(self, name, longer(getattr(self, name)))
        self.buffer_size, self.pos, self.full = positions, kept, False
        self._tree = _empty_tree(positions * self.n_envs)
        _assign(self._tree, np.arange(len(priorities)), priorities)

    def sample_weighted(
        self, batch_size: int, beta: float, env: VecNormalize | None = None
    ) -> tuple[DictReplayBufferSamples, torch.Tensor, np.ndarray]:
        """On the CPU: the transitions, their importance weights (batch, 1) of mean 1, and their slots."""
        # SB3 seeds NumPy's global generator.
        marks = (np.arange(batch_size) + np.random.random(batch_size)) / batch_size  # noqa: NPY002
        slots = _find(self._tree, marks * self._tree[1])
        weights = self.priorities[slots] ** -beta

        def rows(column: np.ndarray) -> np.ndarray:
            return column.reshape(-1, *column.shape[2:]).take(slots, 0)

        def tensor(column: np.ndarray) -> torch.Tensor:
            return torch.from_numpy(column.reshape(batch_size, -1).astype(np.float32, copy=False))

        def observations(store: dict[str, np.ndarray]) -> dict[str, torch.Tensor]:
            parts: Any = self._normalize_obs({name: rows(part) for name, part in store.items()}, env)
            return {name: torch.from_numpy(part) for name, part in parts.items()}

        samples = DictReplayBufferSamples(
            observations=observations(self.observations),
            actions=tensor(rows(self.actions)),
            next_observations=observations(self.next_observations),
            dones=tensor(rows(self.dones) * (1 - rows(self.timeouts))),
            rewards=tensor(self._normalize_reward(rows(self.rewards), env)),
        )
        return samples, tensor(weights / weights.mean()), slots

    def update_priorities(self, slots: np.ndarray, td_errors: np.ndarray) -> None:
        priorities = (np.abs(td_errors.astype(np.float64)) + 1e-3) ** self.alpha
        self._highest = max(self._highest, float(priorities.max()))
        _assign(self._tree, slots, priorities)


def _empty_tree(slots: int) -> np.ndarray:
    """Node n has the children 2n and 2n + 1, and the second half holds the leaves."""
    return np.zeros(2 << int(slots - 1).bit_length())


@jit(cache=True)
def _assign(tree: np.ndarray, slots: np.ndarray, priorities: np.ndarray) -> None:
    for n in range(len(slots)):
        node = len(tree) // 2 + slots[n]
        tree[node] = priorities[n]
        while node > 1:
            node //= 2
            tree[node] = tree[2 * node] + tree[2 * node + 1]


@jit(cache=True)
def _find(tree: np.ndarray, marks: np.ndarray) -> np.ndarray:
    slots = np.empty(len(marks), np.int64)
    for n, mark in enumerate(marks):
        node = 1
        while node < len(tree) // 2:
            node *= 2
            # Rounding must never lead into the unfilled part.
            if mark >= tree[node] and tree[node + 1] > 0:
                mark -= tree[node]
                node += 1
        slots[n] = node - len(tree) // 2
    return slots
