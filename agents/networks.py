"""The DDPG agents' actor and critic, and the noise that explores around an action."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from stable_baselines3.common.policies import ContinuousCritic
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.td3.policies import Actor, MultiInputPolicy
from torch import Tensor
from torch.nn.functional import normalize

from fairrec_gym.agents.states import StateModule

_GROUP_GAIN = 2.0


class DirectionActor(Actor):
    """`z = unit([anchor * unit(s[:k]) + unit(m[:k]), 2 m[k:]])`, with s the state and m its MLP.

    Only an action's direction matters, and under tanh it saturates. An MLP alone still drifts to one list
    for everyone, so it steers away from the state's first embedding instead of replacing it.
    """

    features_extractor: StateModule

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        del self.mu[-1]

    def forward(self, observation: Any) -> Tensor:
        module = self.features_extractor
        state, k = module(observation), module.k
        steer = self.mu(state)
        direction = module.anchor * normalize(state[:, :k]) + normalize(steer[:, :k])
        return normalize(torch.cat([direction, _GROUP_GAIN * steer[:, k:]], 1)).clamp(-1, 1)


class TimedCritic(ContinuousCritic):
    """Sees `progress` and eta beside the state. Without them it cannot tell how much is left to earn."""

    def __init__(self, *, features_dim: int, **kwargs: Any) -> None:
        super().__init__(features_dim=features_dim + 2, **kwargs)

    def state(self, observation: Any) -> Tensor:
        clock = 2 * observation["progress"] - 1
        return torch.cat([self.features_extractor(observation), clock, observation["diversity"]], 1)

    def value(self, state: Tensor, actions: Tensor) -> Tensor:
        return self.q_networks[0](torch.cat([state, actions], 1))

    def forward(self, observation: Any, actions: Tensor) -> tuple[Tensor, ...]:
        return (self.value(self.state(observation), actions),)

    def q1_forward(self, observation: Any, actions: Tensor) -> Tensor:
        return self(observation, actions)[0]


class DirectionPolicy(MultiInputPolicy):
    def make_actor(self, features_extractor: BaseFeaturesExtractor | None = None) -> Actor:
        return DirectionActor(**self._update_features_extractor(self.actor_kwargs, features_extractor))

    def make_critic(self, features_extractor: BaseFeaturesExtractor | None = None) -> ContinuousCritic:
        return TimedCritic(**self._update_features_extractor(self.critic_kwargs, features_extractor))

    def set_training_mode(self, mode: bool) -> None:
        """No layer here depends on the mode, and SB3 switches it at every step."""
        self.training = mode


class OrnsteinUhlenbeck:
    """Noise (rows, size) whose expected length is `length` at every step.

    It starts each episode from its stationary distribution. Started from zero with a small time step,
    as is usual, it would hardly move within 15 steps.
    """

    def __init__(self, length: float, theta: float) -> None:
        self.length, self.theta = length, theta
        self._state = np.zeros((0, 0))

    def __call__(self, shape: Any, fresh: np.ndarray) -> np.ndarray:
        """`fresh` (rows,) marks the rows where an episode has just begun."""
        shocks = torch.randn(shape, dtype=torch.float64).numpy() * self.length / np.sqrt(shape[1])
        kept = np.where(fresh, 0, 1 - self.theta)[:, None]
        previous = self._state if self._state.shape == shocks.shape else shocks[::-1, ::-1]
        self._state = kept * previous + np.sqrt(1 - kept**2) * shocks
        return self._state
