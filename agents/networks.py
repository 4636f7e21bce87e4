"""The DDPG agents' actor and critic, and the noise that explores around an action."""

from typing import Any

import numpy as np
import torch
from stable_baselines3.common.policies import ContinuousCritic
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.td3.policies import Actor, MultiInputPolicy
from torch import Tensor
from torch.nn.functional import normalize

from fairrec_gym.agents.backprop import run_mlp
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

    def forward(self, observation: Any, learning: bool = False) -> Tensor:
        """`learning` takes the faster products, whose last digits depend on the processor."""
        module = self.features_extractor
        unit = _fused_unit if learning else normalize
        state = module(observation)
        steer = run_mlp(self.mu, state) if learning else self.mu(state)
        items, groups = steer.split_with_sizes([module.k, steer.shape[1] - module.k], 1)
        embedding = observation["user"] if module.use_user else state[:, : module.k]
        direction = module.anchor * normalize(embedding) + unit(items)
        action = unit(torch.cat([direction, _GROUP_GAIN * groups], 1))
        return action if learning else action.clamp(-1, 1)


def _fused_unit(rows: Tensor) -> Tensor:
    """`normalize` in one call, and one for its gradient, where no row is zero."""
    return torch._weight_norm(rows.contiguous(), rows.new_ones(len(rows), 1), 0)


class TimedCritic(ContinuousCritic):
    """Sees `progress` and eta beside the state. Without them it cannot tell how much is left to earn."""

    def __init__(self, *, features_dim: int, **kwargs: Any) -> None:
        super().__init__(features_dim=features_dim + 2, **kwargs)

    def state(self, observation: dict[str, Tensor]) -> Tensor:
        clock = 2 * observation["progress"] - 1
        return torch.cat([self.features_extractor(observation), clock, observation["diversity"]], 1)

    def value(self, state: Tensor, actions: Tensor, frozen: bool = False) -> Tensor:
        return run_mlp(self.q_networks[0], state, actions, frozen=frozen)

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

    def __call__(self, shape: tuple[int, ...], fresh: np.ndarray) -> np.ndarray:
        """`fresh` (rows,) marks the rows where an episode has just begun."""
        shocks = torch.randn(shape, dtype=torch.float64).numpy() * self.length / np.sqrt(shape[1])
        kept = np.where(fresh, 0, 1 - self.theta)[:, None]
        previous = self._state if self._state.shape == shocks.shape else shocks[::-1, ::-1]
        self._state = kept * previous + np.sqrt(1 - kept**2) * shocks
        return self._state
