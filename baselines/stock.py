"""SB3's algorithms as they come, on vectors, items or candidates. Validation users chose the settings."""

from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import torch
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.distributions import MaskableCategoricalDistribution
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3 import DDPG, DQN, PPO, SAC, TD3
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.noise import NormalActionNoise
from stable_baselines3.common.utils import LinearSchedule
from stable_baselines3.common.vec_env import VecEnv
from torch import Tensor
from torch.distributions import Categorical

from fairrec_gym.errors import check_number
from fairrec_gym.harness.agent import by_training_reward
from fairrec_gym.harness.sb3.agent import SB3Agent
from fairrec_gym.world.visible import Visible

_MASKED_LOGIT = -1e8  # sb3-contrib's
# So many logits stay in the processor's cache through all the passes of a softmax and its gradient.
_LOGITS_AT_ONCE = 1 << 16
_FLAT: dict[str, object] = {"action": "vector", "observation": "flat"}
_NETWORKS = {"net_arch": [64, 64], "optimizer_kwargs": {"fused": True}}
# With 64 environments, two updates a step are A2Fair's one for every 32 steps.
_OFF_POLICY = {
    "gamma": 0.3,
    "tau": 0.01,
    "batch_size": 64,
    "gradient_steps": 2,
    "learning_starts": 2000,
    "learning_rate": LinearSchedule(3e-4, 0, 1),
    "policy_kwargs": _NETWORKS,
}
_ON_POLICY = {"gamma": 0.5, "n_steps": 30, "batch_size": 480, "n_epochs": 3}


def _masked(logits: Tensor, allowed: Tensor | None) -> Categorical:
    """sb3-contrib normalises and validates the logits three times, and uses two of the results."""
    if allowed is not None:
        logits = torch.where(allowed, logits - logits.logsumexp(-1, keepdim=True), _MASKED_LOGIT)
    return Categorical(logits=logits, validate_args=False)


class _Distribution(MaskableCategoricalDistribution):
    def __init__(self, logits: Tensor) -> None:
        self._logits = logits
        self._allowed: Tensor | None = None

    @cached_property
    def distribution(self) -> Categorical:  # type: ignore[override]
        return _masked(self._logits, self._allowed)

    def apply_masking(self, masks: Tensor | np.ndarray | None) -> None:
        if masks is not None:
            masks = torch.as_tensor(masks, dtype=torch.bool, device=self._logits.device)
            masks = masks.reshape(self._logits.shape)
        self._allowed = masks
        vars(self).pop("distribution", None)

    def log_prob(self, actions: Tensor) -> Tensor:
        if self._allowed is None or not self._logits.requires_grad or not self._logits.is_cpu:
            return self.distribution.log_prob(actions)
        rows = max(1, _LOGITS_AT_ONCE // self._logits.shape[1])
        blocks = zip(*(part.split(rows) for part in (self._logits, self._allowed, actions)), strict=True)
        return torch.cat([_masked(logits, allowed).log_prob(taken) for logits, allowed, taken in blocks])

    def entropy(self) -> Any:
        """With None, PPO estimates it from the actions taken, which is enough for the log."""
        return None


class MaskedPolicy(MaskableActorCriticPolicy):
    """Learns the weights that `MlpPolicy` learns, bit for bit, provided that `ent_coef` is 0."""

    def _get_action_dist_from_latent(self, latent_pi: Tensor) -> _Distribution:
        return _Distribution(self.action_net(latent_pi))


class _Stock(SB3Agent):
    env_settings: ClassVar[dict[str, object]] = _FLAT
    checkpoint_score = by_training_reward


class _WithNoise(_Stock):
    """DDPG and TD3 do not explore unless they are given noise."""

    def __init__(self, visible: Visible, seed: int = 0, device: str = "auto", **options: Any) -> None:
        super().__init__(visible, seed, device, **options)
        noise = self._options.pop("noise")
        self._noise = self.defaults["noise"] if noise is None else noise
        check_number("noise", self._noise, 0, 100)

    def build(self, envs: VecEnv, steps: int) -> BaseAlgorithm:
        model = super().build(envs, steps)
        zeros = np.zeros(envs.action_space.shape or ())
        model.action_noise = NormalActionNoise(zeros, zeros + self._noise)
        return model


class StockDDPG(_WithNoise):
    algorithm = DDPG
    defaults: ClassVar = _OFF_POLICY | {
        "learning_rate": LinearSchedule(1e-4, 0, 1),
        "batch_size": 256,
        "gradient_steps": 1,
        "noise": 0.6,
    }


class StockTD3(_WithNoise):
    algorithm = TD3
    defaults: ClassVar = _OFF_POLICY | {"policy_delay": 8, "noise": 0.5}


class StockSAC(_Stock):
    algorithm = SAC
    defaults: ClassVar = _OFF_POLICY | {"ent_coef": 1e-2}


class StockPPO(_Stock):
    algorithm = PPO
    defaults: ClassVar = _ON_POLICY | {
        "learning_rate": 1e-4,
        "policy_kwargs": _NETWORKS | {"log_std_init": -2.5},
    }


class StockMaskablePPO(_Stock):
    algorithm = MaskablePPO
    no_slates = "it draws all positions at once, so no mask can stop it repeating an item. Try ranker-ppo"
    env_settings: ClassVar = _FLAT | {"action": "item"}
    defaults: ClassVar = _ON_POLICY | {"learning_rate": 3e-3, "policy_kwargs": _NETWORKS}

    def build(self, envs: VecEnv, steps: int) -> BaseAlgorithm:
        if not self._options.get("ent_coef") and self.visible.play.observation == "flat":
            self._options.setdefault("policy", MaskedPolicy)
        return super().build(envs, steps)


class CandidatePPO(_Stock):
    algorithm = PPO
    env_settings: ClassVar = _FLAT | {"action": "candidate"}
    defaults: ClassVar = {
        "n_steps": 32,
        "batch_size": 256,
        "n_epochs": 3,
        "gamma": 0.95,
        "gae_lambda": 0.2,
        "ent_coef": 0.01,
        "learning_rate": LinearSchedule(4e-3, 0, 1),
        "policy_kwargs": _NETWORKS,
    }


class CandidateDQN(_Stock):
    algorithm = DQN
    no_slates = "DQN has a value for each action, and there are too many slates. Try candidate-sac"
    env_settings: ClassVar = _FLAT | {"action": "candidate", "candidates": 10}
    defaults: ClassVar = {
        "gamma": 0.8,
        "batch_size": 128,
        "train_freq": 1,
        "gradient_steps": 1,
        "learning_starts": 2000,
        "target_update_interval": 2000,
        "exploration_fraction": 0.2,
        "learning_rate": LinearSchedule(1e-3, 0, 1),
        "policy_kwargs": _NETWORKS,
    }


class CandidateSAC(_Stock):
    algorithm = SAC
    env_settings: ClassVar = _FLAT | {"action": "scores", "candidates": 10}
    defaults: ClassVar = _OFF_POLICY | {
        "gamma": 0.7,
        "batch_size": 128,
        "gradient_steps": 1,
        "ent_coef": 0.003,
        "learning_rate": LinearSchedule(5e-4, 0, 1),
    }
