"""One small network that scores every candidate, for `RankerPolicy` and the offline learners."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from fairrec_gym.agents.candidate_columns import ITEM, add_gradients, add_scores


class CandidateScorer(nn.Module):
    """The user's situation gives a value, and a weight for each feature. A score is the weighted sum."""

    def build_scorer(
        self, features: Sequence[str], count: int, weighted: Sequence[str], sizes: tuple[int, int, int]
    ) -> None:
        """`sizes` are those of the situation, the hidden layers and the value. `count` is of candidates."""
        inputs, hidden, values = sizes
        self._count = count
        self._starts = count * np.array([features.index(name) for name in weighted], np.int64)
        self._item_start = count * features.index(ITEM) if ITEM in features else count * len(features)
        self.weights = nn.Sequential(nn.Linear(inputs, hidden), nn.Tanh(), nn.Linear(hidden, len(weighted)))
        self.value = nn.Sequential(nn.Linear(inputs, hidden), nn.Tanh(), nn.Linear(hidden, values))
        for parameter in self.weights[-1].parameters():  # It starts with no preference.
            nn.init.zeros_(parameter)

    def score(
        self, observations: np.ndarray, situation: np.ndarray, gain: float = 1.0, biases: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Scores (rows, C), and the inputs of `value`. Where the item is weighted, it needs `biases`."""
        inputs = torch.from_numpy(2 * situation - 1).to(self.weights[0].weight.device)  # type: ignore[arg-type]
        weights = gain * self.weights(inputs)
        blocks = observations, self._starts, self._item_start
        scores = _Scores.apply(blocks, self._count, weights, torch.zeros(0) if biases is None else biases)
        return scores, inputs


class _Scores(torch.autograd.Function):
    """Runs on the CPU wherever the weights are, since a GPU adds an item's gradients in no fixed order."""

    @staticmethod
    def forward(ctx: Any, blocks: tuple, count: int, weights: Tensor, biases: Tensor) -> Tensor:
        ctx.blocks = blocks
        ctx.arrays = weights.numpy(force=True), biases.numpy(force=True)
        scores = np.zeros((len(weights), count), np.float32)
        add_scores(*blocks, *ctx.arrays, scores)
        return torch.from_numpy(scores).to(weights.device)

    @staticmethod
    def backward(ctx: Any, of_scores: Tensor) -> tuple[Tensor | None, ...]:
        gradients = [np.zeros_like(array) for array in ctx.arrays]
        add_gradients(*ctx.blocks, *gradients, of_scores.contiguous().numpy(force=True))
        return None, None, *(torch.from_numpy(gradient).to(of_scores.device) for gradient in gradients)
