"""sb3-contrib's masked policy, without the passes over the catalogue that change no weight."""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from sb3_contrib.common.maskable.distributions import MaskableCategoricalDistribution
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from torch import Tensor
from torch.distributions import Categorical

_MASKED_LOGIT = -1e8  # sb3-contrib's
# So many logits stay in the processor's cache through all the passes of a softmax and its gradient.
_LOGITS_AT_ONCE = 1 << 16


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
