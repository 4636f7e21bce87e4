"""A policy for SB3's PPO that scores every candidate with one small network, and a bias for each item."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.distributions import Distribution
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.type_aliases import PyTorchObs, Schedule
from torch import Tensor, nn

from fairrec_gym.agents.ppo.candidate_columns import ITEM, Blocks, add_gradients, add_scores, situation
from fairrec_gym.engine.candidates import FEATURES, ITEM_FEATURES
from fairrec_gym.errors import InputError

_NEVER = -1e9  # An infinite logit would give NaN gradients.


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
    def forward(ctx: Any, blocks: Blocks, count: int, weights: Tensor, biases: Tensor) -> Tensor:
        ctx.blocks = blocks
        ctx.arrays = weights.numpy(force=True), biases.numpy(force=True)
        scores = np.zeros((len(weights), count), np.float32)
        add_scores(blocks, *ctx.arrays, scores)
        return torch.from_numpy(scores).to(weights.device)

    @staticmethod
    def backward(ctx: Any, of_scores: Tensor) -> tuple[Tensor | None, ...]:
        gradients = [np.zeros_like(array) for array in ctx.arrays]
        add_gradients(ctx.blocks, *gradients, of_scores.contiguous().numpy(force=True))
        return None, None, *(torch.from_numpy(gradient).to(of_scores.device) for gradient in gradients)


def without_repeats(logits: Tensor, items: Tensor, item_count: int) -> Tensor:
    """(rows, C). An item that has several slots can be drawn from its first alone."""
    slots = torch.arange(items.shape[1], dtype=torch.int16, device=items.device).expand_as(items)
    firsts = slots.new_empty(len(items), item_count)
    firsts.scatter_reduce_(1, items, slots, "amin", include_self=False)
    return logits.masked_fill(firsts.gather(1, items) != slots, _NEVER)


def draw_slates(logits: Tensor, size: int, deterministic: bool) -> Tensor:
    """(rows, size) slots. Sorting after Gumbel noise is the same as drawing in turn."""
    noise = 0 if deterministic else -(-torch.rand_like(logits).log()).log()
    return (logits + noise).topk(size).indices


def position_log_chances(logits: Tensor, slates: Tensor) -> Tensor:
    """(rows, size) of each position, given those above it."""
    chosen, others = logits.gather(1, slates), logits.scatter(1, slates, _NEVER).logsumexp(1, keepdim=True)
    left = torch.cat([others, chosen.flip(1)], 1).logcumsumexp(1)[:, 1:]
    return chosen - left.flip(1)


class RankerPolicy(ActorCriticPolicy, CandidateScorer):
    """For `action="candidate"`: `PPO(RankerPolicy, envs)`.

    A network reads the user's situation, and gives a weight for each feature of a candidate. A candidate's
    logit is the weighted sum of its features, plus its item's bias. Every candidate shares the network, so
    the policy does not grow with their number. A slate is drawn from the logits without replacement.

    Args:
        hidden: The network's hidden units.
        gain: Multiplies the weights, and so how fast they are learned.
        bias_gain: The same for the biases.
        by_position: With slates, it gives each position's log probability, and not their sum.
        features: The names of a candidate's features, in the observation's order, where a task has its own.
            Without `candidate_item` there are no biases.
    """

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        lr_schedule: Schedule,
        hidden: int = 32,
        gain: float = 5.0,
        bias_gain: float = 6.0,
        by_position: bool = False,
        features: Sequence[str] = tuple(FEATURES),
        **keywords: Any,
    ) -> None:
        flat: Any = spaces.flatten_space(observation_space)
        counts = np.ravel(getattr(action_space, "nvec", getattr(action_space, "n", np.inf)))
        if flat.shape[0] <= len(features) * counts[0]:
            raise InputError('RankerPolicy needs an environment with action="candidate".')
        self._count = int(counts[0])
        self._slate = len(counts)
        self._features = list(features)
        # The means of the items' own features hardly differ between situations.
        self._averaged = [name for name in features if name not in ITEM_FEATURES]
        self._lowest = flat.low[None].astype(np.float32)
        self._sizes = {"hidden": hidden, "gain": gain, "bias_gain": bias_gain, "by_position": by_position}
        super().__init__(observation_space, action_space, lr_schedule, **keywords)

    def _build(self, lr_schedule: Schedule) -> None:
        sizes = self._situation(self._lowest).shape[1], int(self._sizes["hidden"]), 1
        self.build_scorer(self._features, self._count, self._features, sizes)
        # The first item is observed as 0.5 / items.
        items = round(0.5 / float(self._lowest[0, self._item_start])) if ITEM in self._features else 0
        self.biases = nn.Parameter(torch.zeros(items))
        rate: Any = {"lr": lr_schedule(1)}
        self.optimizer = self.optimizer_class(self.parameters(), **rate, **self.optimizer_kwargs)

    def forward(self, obs: PyTorchObs, deterministic: bool = False) -> tuple[Tensor, Tensor, Tensor]:
        logits, inputs = self._logits(obs)
        values = self.value(inputs)
        if self._slate > 1:
            slates = draw_slates(logits, self._slate, deterministic)
            return slates, values, self._slate_log_chances(logits, slates)
        log_chances = logits.log_softmax(1)
        if deterministic:
            actions = logits.argmax(1)
        else:  # One uniform number a row, where `torch.multinomial` would draw one for each candidate.
            marks = torch.rand(len(logits), 1, device=logits.device)
            actions = torch.searchsorted(log_chances.exp().cumsum(1), marks)[:, 0].clamp(max=self._count - 1)
        return actions, values, log_chances.gather(1, actions[:, None])[:, 0]

    def evaluate_actions(self, obs: PyTorchObs, actions: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        logits, inputs = self._logits(obs)
        values = self.value(inputs)
        log_chances = logits.log_softmax(1)
        entropy = -(log_chances.exp() * log_chances).sum(1)  # of a slate's first position
        if self._slate > 1:
            return values, self._slate_log_chances(logits, actions.long()).flatten(), entropy
        return values, log_chances.gather(1, actions.long()[:, None])[:, 0], entropy

    def get_distribution(self, obs: PyTorchObs) -> Distribution:
        if self._slate > 1:
            raise InputError("SB3 has no distribution over slates. Use evaluate_actions().")
        return self.action_dist.proba_distribution(self._logits(obs)[0])

    def predict_values(self, obs: PyTorchObs) -> Tensor:
        return self.value(self._logits(obs)[1])

    def _predict(self, observation: PyTorchObs, deterministic: bool = False) -> Tensor:
        if deterministic and self._slate == 1:
            return self._logits(observation)[0].max(1).indices
        return self(observation, deterministic)[0]

    def _get_constructor_parameters(self) -> dict[str, object]:
        return super()._get_constructor_parameters() | self._sizes | {"features": self._features}

    def _slate_log_chances(self, logits: Tensor, slates: Tensor) -> Tensor:
        log_chances = position_log_chances(logits, slates)
        return log_chances if self._sizes["by_position"] else log_chances.sum(1)

    def _logits(self, observation: PyTorchObs) -> tuple[Tensor, Tensor]:
        if isinstance(observation, dict):
            space: Any = self.observation_space
            observation = torch.cat([observation[name] for name in space.spaces], 1)
        rows = observation.float().contiguous().numpy(force=True)
        biases = self._sizes["bias_gain"] * self.biases
        logits, inputs = self.score(rows, self._situation(rows), self._sizes["gain"], biases)
        if self._slate > 1 and len(biases):
            items = observation[:, self._item_start : self._item_start + self._count] * len(biases)
            logits = without_repeats(logits, items.long(), len(biases))
        return logits, inputs

    def _situation(self, rows: np.ndarray) -> np.ndarray:
        inputs = situation(rows, self._features, self._count, self._averaged)
        inputs[:, -1] *= 2  # The imbalance seldom passes one half.
        return inputs
