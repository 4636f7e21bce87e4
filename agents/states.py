"""The state modules of A2Fair, FairRec and DRR, as SB3 features extractors.

With u the user (batch, k), e_j the history (batch, N, k) and g_j the mean embedding of e_j's group.
"""

from collections import OrderedDict

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import Tensor, nn

LEDGER_UNITS = 32
# Five items say less about a user than their own vector does, and are leant on less.
USER_ANCHOR, HISTORY_ANCHOR = 1.5, 0.5


class StateModule(BaseFeaturesExtractor):
    """A state whose first k numbers are an embedding. The actor leans on it with the weight `anchor`."""

    use_user = True  # whether that embedding is the user's own

    def __init__(self, observation_space: spaces.Dict, k: int, anchor: float | None, extra: int = 0) -> None:
        size, usual_anchor = (3 * k, USER_ANCHOR) if self.use_user else (k, HISTORY_ANCHOR)
        super().__init__(observation_space, size + extra)
        self.k, self.anchor = k, usual_anchor if anchor is None else anchor

    def prepare(self, observation: dict[str, Tensor]) -> dict[str, Tensor]:
        """Adds what follows from it without any weights, so that actor and critic can share that work."""
        return observation


class Attention(nn.Module):
    """`a = sum_j softmax(score(e_j + g_j)) (e_j + g_j)`, over the slots of the history that hold an item."""

    group_vectors: Tensor

    def __init__(self, group_vectors: np.ndarray) -> None:
        super().__init__()
        # A buffer, since SB3 soft-updates even frozen parameters.
        self.register_buffer("group_vectors", torch.tensor(group_vectors))
        k = group_vectors.shape[1]
        self.score = nn.Sequential(nn.Linear(k, 32), nn.ReLU(), nn.Linear(32, 1, bias=False))

    def inputs(self, history: Tensor, groups: Tensor) -> tuple[Tensor, Tensor]:
        """`e_j + g_j` (batch, N, k), and a penalty for each empty slot (batch, N, 1)."""
        count, k = self.group_vectors.shape
        groups = groups.unflatten(1, (-1, count))
        items = history.unflatten(1, (-1, k)) + groups @ self.group_vectors
        return items, 1e4 * (1 - groups.sum(-1, keepdim=True))

    def forward(self, items: Tensor, padding: Tensor) -> Tensor:
        return (torch.softmax(self.score(items) - padding, 1) * items).sum(1)


class A2FairState(StateModule):
    """`[u, u * a, a, MLP(exposure)]`, or `[a, MLP(exposure)]` without the user."""

    shares = "exposure"

    def __init__(
        self,
        observation_space: spaces.Dict,
        group_vectors: np.ndarray,
        anchor: float | None = None,
        use_user: bool = True,
    ) -> None:
        groups, k = group_vectors.shape
        self.use_user &= use_user
        super().__init__(observation_space, k, anchor, LEDGER_UNITS)
        self.attention = Attention(group_vectors)
        layers = nn.Sequential(nn.Linear(groups, LEDGER_UNITS), nn.ReLU())
        self.ledger = nn.Sequential(OrderedDict(layers=layers))  # Saved weights are named `ledger.layers`.

    def prepare(self, observation: dict[str, Tensor]) -> dict[str, Tensor]:
        items, padding = self.attention.inputs(observation["history"], observation["history_groups"])
        shares = observation[self.shares]
        # Each group's gap from an equal share, in units of one.
        gaps = (shares.shape[-1] * shares - shares.sum(-1, keepdim=True)).clamp(max=4)
        return observation | {"_items": items, "_padding": padding, "_gaps": gaps}

    def forward(self, observation: dict[str, Tensor]) -> Tensor:
        if "_items" not in observation:
            observation = self.prepare(observation)
        user = observation["user"]
        taste = self.attention(observation["_items"], observation["_padding"])
        personal = [user, user * taste] if self.use_user else []
        return torch.cat([*personal, taste, self.ledger(observation["_gaps"])], 1)


class FairRecState(A2FairState):
    """`[a, MLP(conversions)]`"""

    shares = "conversions"
    use_user = False


class DRRState(StateModule):
    """`[u, u * m, m]`, with m a learned weighted mean of the history."""

    def __init__(
        self, observation_space: spaces.Dict, group_vectors: np.ndarray, anchor: float | None = None
    ) -> None:
        k = group_vectors.shape[1]
        super().__init__(observation_space, k, anchor)
        slots = spaces.flatdim(observation_space["history"]) // k
        self.weights = nn.Parameter(torch.full((slots, 1), 1 / slots))

    def forward(self, observation: dict[str, Tensor]) -> Tensor:
        user, history = observation["user"], observation["history"].unflatten(1, (-1, self.k))
        taste = (self.weights * history).sum(1)
        return torch.cat([user, user * taste, taste], 1)
