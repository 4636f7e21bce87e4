"""`launcher`: a small network gives each item's index, and is trained on whole episodes of its own model.

The model is the learned prior, so its episodes cost no steps. Training is by evolution strategies (Salimans
et al. 2017). What a showing teaches, and the due that it uses up, count through the episode's later rewards.
"""

from typing import ClassVar

import numpy as np

from fairrec_gym.agents.launch.beliefs import APPEAL, F
from fairrec_gym.agents.launch.index_agent import IndexAgent
from fairrec_gym.agents.launch.model import LaunchModel, imagined_return
from fairrec_gym.agents.launch.network import HIDDEN, INPUTS, SHAPE, indices_by_row
from fairrec_gym.engine.context import Context
from fairrec_gym.engine.observations import Observation
from fairrec_gym.errors import check_whole
from fairrec_gym.harness.search import powers_of_two
from fairrec_gym.harness.training import Training
from fairrec_gym.tasks.launch import visible_hit_rates
from fairrec_gym.world.visible import Visible

_NOISES = 0.15, 0.03  # in the first generation and the last
_LEARNING_RATE = 0.02
_MOMENTUM = 0.7
_SLOTS_A_GENERATION = 1 << 22  # visits x live items, over all of its episodes
_FEWEST_PAIRS = 4
_MOST_PAIRS = 128


class Launcher(IndexAgent):
    """`generations` are the rounds of evolution. `price` trades hits for cost, and is tuned for a bound."""

    GRIDS: ClassVar = {"price": powers_of_two(-6, 4, 0.25)}

    def __init__(self, visible: Visible, seed: int = 0, generations: int = 400, **fixed: float) -> None:
        check_whole("generations", generations, 0, 10**6)
        if visible.play.bound is None:
            fixed.setdefault("price", 1.0)
        super().__init__(visible, seed, **fixed)
        self._generations = generations
        self.parameters = np.zeros(SHAPE, F)
        self.parameters[:HIDDEN, :INPUTS] = np.random.default_rng(seed).normal(0, 0.5, (HIDDEN, INPUTS))

    def scores(self, observation: Observation, context: Context, price: float) -> np.ndarray:
        worths, weights = self.reward_weights(observation["diversity"][:, 0])
        hit_ratio = self.prior.hit_ratio(observation["hit_rate"][:, 0])
        table = self.levels.table(observation, context)
        scores = indices_by_row(self.parameters, table, hit_ratio, worths, F(max(price, 1)) * weights)
        # The network mixes fairness into both of its terms, so a low price must shrink all but the hit.
        return scores + max(1 - price, 0) * (worths[:, None] * table[:, APPEAL] - scores)

    def state(self) -> dict[str, np.ndarray]:
        return super().state() | {"parameters": self.parameters}

    def restore(self, state: dict[str, np.ndarray]) -> None:
        super().restore(state)
        self.parameters = state["parameters"]

    def model(self) -> LaunchModel:
        task, prior = self.visible.task, self.prior
        users = self.visible.splits["train"]
        rates = visible_hit_rates(self.visible)[users].astype(F)
        return LaunchModel(
            task.visits,
            self.visible.play.horizon,
            task.live_items,
            task.arrival_every,
            self.levels,
            prior.edges / prior.mean,
            prior.mean,
            rates,
            prior.hit_ratio(rates),
            *self.reward_weights(self.visible.diversity[users]),
        )

    def _learn_model(self, training: Training) -> None:
        super()._learn_model(training)
        model = self.model()
        rng = np.random.default_rng([self.seed, 1])
        slots_a_pair = 2 * model.visits * model.live_items
        pairs = np.clip(_SLOTS_A_GENERATION // slots_a_pair, _FEWEST_PAIRS, _MOST_PAIRS)
        cumulative = np.r_[0, self.prior.chances.cumsum()]
        velocity = np.zeros(SHAPE)
        for generation, scale in enumerate(np.geomspace(*_NOISES, self._generations)):
            noise = rng.standard_normal((pairs, *SHAPE), F)
            marks = rng.random((pairs, self.visible.task.episode_items))
            merits = np.interp(marks, cumulative, model.edges)
            episodes = zip(F(scale) * noise, merits, rng.integers(2**50, size=pairs), strict=True)
            gains = np.array(
                [
                    imagined_return(self.parameters + change, model, *episode)
                    - imagined_return(self.parameters - change, model, *episode)
                    for change, *episode in episodes
                ]
            )
            gradient = np.tensordot(gains, noise, 1) / (np.linalg.norm(gains) + 1e-9)
            velocity += (1 - _MOMENTUM) * (gradient - velocity)
            rate = _LEARNING_RATE * min(2 * (1 - generation / self._generations), 1)
            self.parameters = (self.parameters + rate * velocity).astype(F)
