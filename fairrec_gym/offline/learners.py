"""`bc` and `cql`: Tianshou's offline algorithms, with one small network that scores every candidate."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from fairrec_gym import Context, Visible
from fairrec_gym.agents.ppo.candidate_columns import feature_names
from fairrec_gym.agents.ranker import CandidateScorer
from fairrec_gym.engine.observations import Observation, ObservationLayout, Policy
from fairrec_gym.errors import check_number, check_whole
from fairrec_gym.offline.agent import OfflineAgent
from fairrec_gym.offline.data_sets import require
from fairrec_gym.offline.log import Log, input_names, situation

if TYPE_CHECKING:
    from tianshou.algorithm.algorithm_base import OfflineAlgorithm
    from tianshou.algorithm.optim import OptimizerFactory

_HIDDEN, _BATCH_SIZE, _REPORT_EVERY = 32, 256, 20
_QUANTILES, _TARGET_EVERY = 4, 50


class Scorer(CandidateScorer):
    """A candidate's score is the situation's value, and how far its own sum is above the mean."""

    def __init__(self, layout: ObservationLayout, quantiles: int | None) -> None:
        super().__init__()
        self._columns = layout.columns
        self._quantiles = quantiles
        inputs = situation(np.zeros((1, layout.width), np.float32), layout.columns).shape[1]
        names = input_names(layout.columns)
        count = layout.boxes[names[0]].shape[0]
        self.build_scorer(feature_names(layout), count, names, (inputs, _HIDDEN, quantiles or 1))

    def forward(self, obs: np.ndarray, state: object = None, info: object = None) -> tuple[Tensor, None]:
        """(n, width) -> (n, candidates), or (n, candidates, quantiles). The signature is Tianshou's."""
        sums, inputs = self.score(obs, situation(obs, self._columns))
        scores = (sums - sums.mean(1, keepdim=True))[:, :, None] + self.value(inputs)[:, None]
        return (scores if self._quantiles else scores[:, :, 0]), None


class TianshouLearner(OfflineAgent):
    """Tianshou is needed to train it, and not to play it."""

    quantiles: int | None = None
    updates = 0

    def __init__(
        self,
        visible: Visible,
        seed: int = 0,
        data: Path | str | None = None,
        gradient_steps: int = 1000,
        learning_rate: float = 0.03,
    ) -> None:
        super().__init__(visible, seed, data)
        check_whole("gradient_steps", gradient_steps, 1, 10**9)
        check_number("learning_rate", learning_rate, 1e-12, 10)
        self._gradient_steps = gradient_steps
        self._learning_rate = learning_rate
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            self.scorer = Scorer(ObservationLayout(visible), self.quantiles)

    def algorithm(self, actions: spaces.Discrete, optimizer: "OptimizerFactory") -> "OfflineAlgorithm":
        raise NotImplementedError

    def fit(self, log: Log, report: Callable[..., None]) -> None:
        require("tianshou")
        from tianshou.algorithm.optim import AdamOptimizerFactory, LRSchedulerFactoryLinear
        from tianshou.data import ReplayBuffer
        from tianshou.utils.torch_utils import policy_within_training_step

        never = np.zeros(len(log), bool)
        buffer = ReplayBuffer.from_data(
            log.observations, log.actions, log.rewards, log.done, never, log.done, log.next_observations
        )
        actions = spaces.Discrete(self.visible.play.candidates)
        # The last checkpoint is the one that counts, so the noise of its last steps must be small.
        to_zero = LRSchedulerFactoryLinear(1, self._gradient_steps, 1)
        optimizer = AdamOptimizerFactory(lr=self._learning_rate).with_lr_scheduler_factory(to_zero)
        algorithm = self.algorithm(actions, optimizer)
        for step in range(1, self._gradient_steps + 1):
            with policy_within_training_step(algorithm.policy):
                loss = algorithm.update(buffer, _BATCH_SIZE).loss
            self.updates = step
            if step % _REPORT_EVERY == 0:
                report(step / self._gradient_steps, loss=loss)

    def policy(self) -> Policy:
        def act(observation: Observation, context: Context) -> np.ndarray:
            with torch.no_grad():
                scores = self.scorer(observation)[0]
            return (scores.mean(2) if self.quantiles else scores).argmax(1).numpy()

        return act

    def state(self) -> dict[str, np.ndarray]:
        return {name: tensor.numpy() for name, tensor in self.scorer.state_dict().items()}

    def restore(self, state: dict[str, np.ndarray]) -> None:
        self.scorer.load_state_dict({name: torch.tensor(array) for name, array in state.items()})


class BehaviourCloning(TianshouLearner):
    """Predicts the logged action, and shows the likeliest."""

    def algorithm(self, actions: spaces.Discrete, optimizer: "OptimizerFactory") -> "OfflineAlgorithm":
        from tianshou.algorithm.imitation.imitation_base import ImitationPolicy, OfflineImitationLearning

        policy = ImitationPolicy(actor=self.scorer, action_space=actions)
        return OfflineImitationLearning(policy=policy, optim=optimizer)


class ConservativeQLearning(TianshouLearner):
    """Discrete CQL (Kumar et al. 2020) over QR-DQN. `conservatism` is its alpha; 0 is Q-learning."""

    quantiles = _QUANTILES

    def __init__(
        self,
        visible: Visible,
        seed: int = 0,
        data: Path | str | None = None,
        gradient_steps: int = 1000,
        learning_rate: float = 0.01,
        gamma: float = 0.5,
        conservatism: float = 0.01,
    ) -> None:
        super().__init__(visible, seed, data, gradient_steps, learning_rate)
        check_number("gamma", gamma, 0, 1)
        check_number("conservatism", conservatism, 0, 1000)
        self._gamma, self._conservatism = gamma, conservatism

    def algorithm(self, actions: spaces.Discrete, optimizer: "OptimizerFactory") -> "OfflineAlgorithm":
        from tianshou.algorithm.imitation.discrete_cql import DiscreteCQL
        from tianshou.algorithm.modelfree.qrdqn import QRDQNPolicy

        return DiscreteCQL(
            policy=QRDQNPolicy(model=self.scorer, action_space=actions),
            optim=optimizer,
            min_q_weight=self._conservatism,
            gamma=self._gamma,
            num_quantiles=_QUANTILES,
            target_update_freq=_TARGET_EVERY,
        )
