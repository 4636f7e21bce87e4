"""Action spaces whose `sample` takes the boolean masks of `action_masks()`. Gymnasium's own want int8."""

from typing import Any

import numpy as np
from gymnasium import spaces


class MaskedDiscrete(spaces.Discrete):
    """Saved models name this class."""

    def sample(self, mask: Any = None, probability: Any = None) -> Any:
        return super().sample(None if mask is None else np.asarray(mask, np.int8), probability)


class MaskedMultiDiscrete(spaces.MultiDiscrete):
    def sample(self, mask: Any = None, probability: Any = None) -> Any:
        masks = None if mask is None else tuple(np.asarray(mask, np.int8).reshape(len(self.nvec), -1))
        return super().sample(masks, probability)


def taking_masks(space: spaces.Space) -> spaces.Space:
    if isinstance(space, spaces.Discrete):
        return MaskedDiscrete(space.n)
    if isinstance(space, spaces.MultiDiscrete):
        return MaskedMultiDiscrete(space.nvec)
    return space
