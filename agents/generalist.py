"""`generalist`: one learner for any task with candidates, which knows nothing but the observation.

A slot's score is the reward that it earns now, plus what it adds to later rewards, as far as that second
prediction has proved true on steps that it had not learned from. Both are regressions on a replay memory.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Annotated, ClassVar, NamedTuple, cast

import numpy as np
import torch
from gymnasium.vector import VectorEnv
from torch import Tensor, nn
from torch.nn.functional import huber_loss, mse_loss

from fairrec_gym import Agent, Between, Training, Visible
from fairrec_gym.engine.observations import ObservationLayout, Policy
from fairrec_gym.errors import check_choice
from fairrec_gym.harness.agent import by_training_reward
from fairrec_gym.plugins import Part
from fairrec_gym.world.cache import Arrays

Parts = Mapping[str, np.ndarray]

_UNITS = 16  # of each head, for each slot
_OTHERS = 3  # slots that are stored beside the chosen one, drawn from the same policy
_ROUND = 64  # steps of each environment between updates
_UPDATES = 24
_STRETCH = 32  # steps that are replayed in a row, so that they share the values that they look ahead to
_LOOKAHEAD = 16
# Lambda for the advantages that are learned, for the values, and for the returns that test the former.
_LAMBDAS = torch.tensor([0.5, 0.75, 1.0])
_SHARPNESS = 1.2, 4.0  # of the softmax over standardised scores, at the start and the end of training
_OUTLIER = 8.0  # units of reward; a larger error is left to foresight
_PRIOR_EVIDENCE = 3.0  # for full trust


class Options(Part):
    gamma: Annotated[float, Between(0, 1)] = 0.99
    learning_rate: Annotated[float, Between(0, 1)] = 0.004
    memory: Annotated[int, Between(1, 10**7)] = 200_000  # steps
    sparsity: Annotated[float, Between(0, 1)] = 0.01
    trust: Annotated[float, Between(0, 1)] | None = None  # learned, unless it is given

    @classmethod
    def given(cls, options: Mapping[str, object]) -> "Options":
        for name in options:
            check_choice("generalist's option", name, cls.keywords())
        return cls.from_keywords(options)


def features(observation: Parts) -> tuple[Tensor, Tensor]:
    """Of each slot (rows, slots, F), and of the situation (rows, S).

    Signs tell "some" from "none", and their mean counts the slots that have some.
    """
    names = sorted(observation)
    own = np.stack([observation[name] for name in names if name.startswith("candidate_")], 1)
    others = [observation[name] for name in names if not name.startswith("candidate_")]
    means, signs = own.mean(2), np.sign(own)
    slots = np.concatenate([own, own - means[..., None], signs], 1)
    return torch.from_numpy(slots).mT, torch.from_numpy(np.concatenate([*others, means, signs.mean(2)], 1))


class Standardise(nn.Module):
    def __init__(self, width: int, least_spread: float) -> None:
        super().__init__()
        self.mean, self.spread = nn.Buffer(torch.zeros(width)), nn.Buffer(torch.ones(width))
        self._least_spread = least_spread

    def fit(self, values: Tensor) -> None:
        rows = values.flatten(0, -2)
        self.mean[:], self.spread[:] = rows.mean(0), rows.std(0) + self._least_spread

    def forward(self, values: Tensor) -> Tensor:
        return ((values - self.mean) / self.spread).clamp_(-5, 5)


class Network(nn.Module):
    """All slots share two heads of one hidden layer, whose biases and output weights the situation sets."""

    def __init__(self, observation: Parts, seed: int) -> None:
        super().__init__()
        slot, situation = (part.shape[-1] for part in features(observation))
        self.standard_slots, self.standard_situation = Standardise(slot, 0.03), Standardise(situation, 0.1)
        self.trust = nn.Buffer(torch.ones(()))
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(seed)
            self.hidden = nn.Linear(slot, 2 * _UNITS, bias=False)
            self.reader = nn.Sequential(nn.Linear(situation, 32), nn.SiLU(), nn.Linear(32, 4 * _UNITS + 1))
            self.value = nn.Sequential(
                nn.Linear(situation, 64), nn.SiLU(), nn.Linear(64, 64), nn.SiLU(), nn.Linear(64, 1)
            )
        for parameter in self.reader[-1].parameters():
            nn.init.zeros_(parameter[2 * _UNITS :])  # No slot is preferred at first.
        for parameter in self.value[-1].parameters():
            nn.init.zeros_(parameter)

    def forward(self, slots: Tensor, situation: Tensor) -> tuple[Tensor, Tensor]:
        """(rows, slots) the reward now and the gain later, from standardised features."""
        biases, weights, level = self.reader(situation)[:, None].split([2 * _UNITS, 2 * _UNITS, 1], 2)
        terms = (self.hidden(slots) + biases).relu_() * (weights / 2)
        now, later = terms.unflatten(2, (2, _UNITS)).sum(3).unbind(2)
        return now + level[..., 0], later

    @torch.no_grad()
    def scores(self, slots: Tensor, situation: Tensor) -> Tensor:
        now, later = self(self.standard_slots(slots), self.standard_situation(situation))
        return now.addcmul(self.trust, later)

    def act(self, observation: Parts) -> np.ndarray:
        return self.scores(*features(observation)).argmax(1).numpy()


class Samples(NamedTuple):
    slots: Tensor  # (n, 1 + _OTHERS, F) with the chosen one first
    situations: Tensor
    rewards: Tensor
    advantages: Tensor
    values: Tensor
    long_advantages: Tensor


class Learner:
    """A larger budget gets more environments and larger batches. The memory is a ring of (time, row)."""

    def __init__(self, network: Network, steps: int, seed: int, options: Options) -> None:
        self.network, self.options, self.seed = network, options, seed
        self.rows = max(1, round(steps**0.5 / 7))
        self.length, self.time = steps // self.rows, 0
        self.capacity = max(min(options.memory // self.rows, self.length), _ROUND + _LOOKAHEAD) + 1
        ring = self.capacity, self.rows
        self.slots = torch.zeros(*ring, 1 + _OTHERS, network.hidden.in_features)
        self.situations = torch.zeros(*ring, len(network.standard_situation.mean))
        self.rewards, self.discounts = torch.zeros(ring), torch.zeros(ring)
        self.evidence = torch.zeros(2)
        self.generator = torch.Generator().manual_seed(seed)
        self.optimiser = torch.optim.AdamW(network.parameters(), fused=True)

    def rounds(self, make_envs: Callable[..., VectorEnv]) -> Iterator[None]:
        envs = make_envs(self.rows, autoreset_mode="SameStep")
        seen = features(envs.reset(seed=self.seed * self.rows)[0])
        while self.time < self.length:
            start, progress = self.time, self.time / self.length
            sharpness = _SHARPNESS[0] ** (1 - progress) * _SHARPNESS[1] ** progress
            for _ in range(min(_ROUND, self.length - start)):
                seen = self.step(envs, *seen, sharpness)
            self.situations[self.time % self.capacity] = seen[1]
            if self.time < _STRETCH + _LOOKAHEAD:
                return
            if start:
                self.test_foresight(start)
            if progress < 0.25:
                self.calibrate()
            self.optimiser.param_groups[0]["lr"] = self.options.learning_rate * (1 - progress)
            for batch in self.batches():
                self.update(batch)
            yield

    def step(
        self, envs: VectorEnv, slots: Tensor, situation: Tensor, sharpness: float
    ) -> tuple[Tensor, Tensor]:
        scores = self.network.scores(slots, situation).numpy()
        scores = scores - scores.max(1, keepdims=True)
        weights = np.exp(scores * (sharpness / (scores.std(1, keepdims=True) + 1e-6)))
        drawn = torch.multinomial(
            torch.from_numpy(weights), 1 + _OTHERS, True, generator=self.generator
        ).numpy()
        observation, rewards, terminated, truncated, _ = envs.step(drawn[:, 0])
        at = self.time % self.capacity
        self.slots.numpy()[at] = slots.numpy()[np.arange(self.rows)[:, None], drawn]
        self.situations[at] = situation
        self.rewards.numpy()[at] = rewards
        self.discounts.numpy()[at] = self.options.gamma * ~(terminated | truncated)
        self.time += 1
        return features(observation)

    def calibrate(self) -> None:
        """The unit of reward is a usual difference, so that rare large costs do not dwarf it."""
        self.network.standard_slots.fit(self.slots[: self.time, :, 0])
        self.network.standard_situation.fit(self.situations[: self.time])
        rewards = self.rewards[: self.time]
        spread = float(rewards.std()) or 1.0
        self.unit = float((rewards - rewards.median()).abs().quantile(0.8)) or spread
        self.value_scale = 10 * spread / self.unit

    @torch.no_grad()
    def samples(self, starts: Tensor, rows: Tensor, count: int) -> Samples:
        """`count` steps from each start, with targets from the values as they are now."""
        times = (starts + torch.arange(count + _LOOKAHEAD)[:, None]) % self.capacity
        situations = self.network.standard_situation(self.situations[times, rows])
        values = self.value_scale * self.network.value(situations)[..., 0]
        rewards, discounts = self.rewards[times[:-1], rows] / self.unit, self.discounts[times[:-1], rows]
        errors = rewards + discounts * values[1:] - values[:-1]
        sums, reach = torch.zeros(3, count, len(rows)), torch.ones(count, len(rows))
        for ahead in range(_LOOKAHEAD):
            sums += _LAMBDAS[:, None, None] ** ahead * (reach * errors[ahead : ahead + count])
            reach *= discounts[ahead : ahead + count]
        slots = self.network.standard_slots(self.slots[times[:count], rows])
        targets = (values[:count] + sums[1]) / self.value_scale
        parts = slots, situations[:count], rewards[:count], sums[0], targets, sums[2]
        return Samples(*(part.flatten(0, 1) for part in parts))

    def batches(self) -> Iterator[Samples]:
        stretches = _UPDATES * self.rows // 2  # so that a batch has 16 steps for each environment
        oldest, newest = max(self.time + 1 - self.capacity, 0), self.time + 1 - _STRETCH - _LOOKAHEAD
        starts = torch.randint(oldest, newest + 1, (stretches,), generator=self.generator)
        samples = self.samples(starts, torch.arange(stretches) % self.rows, _STRETCH)
        order = torch.randperm(len(samples.rewards), generator=self.generator)
        return map(Samples, *(part[order].chunk(_UPDATES) for part in samples))

    def predictions(self, samples: Samples) -> tuple[Tensor, Tensor, Tensor]:
        """The chosen slot's reward, and its lead over the drawn slots' mean, now and later."""
        now, later = self.network(samples.slots, samples.situations)
        return now[:, 0], (now[:, 0] - now.mean(1)).detach(), later[:, 0] - later.mean(1)

    def update(self, batch: Samples) -> None:
        network = self.network
        reward, lead_now, lead_later = self.predictions(batch)
        luck = (batch.rewards - reward.detach()).clamp(-_OUTLIER, _OUTLIER)
        # A group lasso keeps each part to the inputs that matter, and most of all the noisy foresight.
        now, later = network.hidden.weight.unflatten(0, (2, _UNITS)).norm(dim=1).sum(1)
        value = network.value.get_parameter("0.weight").norm(dim=0).sum()
        loss = (
            2 * huber_loss(reward, batch.rewards, delta=_OUTLIER)
            + 2 * huber_loss(lead_later, batch.advantages - luck - lead_now)
            + mse_loss(network.value(batch.situations)[:, 0], batch.values)
            + self.options.sparsity * (later + 0.1 * (now + value))
        )
        self.optimiser.zero_grad()
        loss.backward()
        self.optimiser.step()

    @torch.no_grad()
    def test_foresight(self, start: int) -> None:
        """Trust is the slope of what really followed on the predicted gain, over the latest rounds."""
        fresh = self.samples(
            torch.tensor([start + 1 - _LOOKAHEAD]), torch.arange(self.rows), self.time - start
        )
        _, lead_now, lead_later = self.predictions(fresh)
        followed = fresh.long_advantages - lead_now
        sums = torch.stack([lead_later @ followed, lead_later @ lead_later]) / (followed.var() + 1e-8)
        self.evidence = 0.97 * self.evidence + sums
        covariance, variance = self.evidence + _PRIOR_EVIDENCE
        given = self.options.trust
        self.network.trust.fill_((covariance / variance).clamp(0, 1) if given is None else given)


def train(make_envs: Callable[..., VectorEnv], steps: int, seed: int, **options: float) -> Callable:
    """As an entrant of the suite."""
    network = Network(make_envs(1).reset(seed=seed)[0], seed)
    for _ in Learner(network, steps, seed, Options.given(options)).rounds(make_envs):
        pass
    return network.act


class Generalist(Agent):
    env_settings: ClassVar = {"action": "candidate"}
    no_slates = "it learns what one chosen slot is worth. Try ranker-ppo"
    checkpoint_score = by_training_reward

    def __init__(self, visible: Visible, seed: int = 0, **options: float) -> None:
        super().__init__(visible, seed)
        self.options = Options.given(options)
        boxes = ObservationLayout(visible).boxes
        self.network = Network({name: np.zeros((1, *box.shape)) for name, box in boxes.items()}, seed)

    def learn(self, training: Training) -> None:
        for _ in Learner(self.network, training.steps, self.seed, self.options).rounds(training.make_vec):
            training.report(trust=float(self.network.trust))

    def policy(self) -> Policy:
        return lambda observation, _: self.network.act(cast(Parts, observation))

    def state(self) -> Arrays:
        return {name: tensor.numpy().copy() for name, tensor in self.network.state_dict().items()}

    def restore(self, state: Arrays) -> None:
        self.network.load_state_dict({name: torch.tensor(array) for name, array in state.items()})
