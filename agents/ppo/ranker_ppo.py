"""`ranker-ppo` and `lagrangian-ppo`: SB3's PPO with `RankerPolicy`, on retrieved candidates."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3 import PPO
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.buffers import RolloutBuffer
from stable_baselines3.common.type_aliases import RolloutBufferSamples
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper, VecNormalize
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn

from fairrec_gym import Context, Predictor, Training, Visible
from fairrec_gym.agents.ppo.candidate_columns import feature_names
from fairrec_gym.agents.ranker import RankerPolicy
from fairrec_gym.engine.actions.form import choice_space
from fairrec_gym.engine.candidates import FEATURES, HALF_DEFICIT, item_features
from fairrec_gym.engine.observations import Observation, ObservationLayout, Policy
from fairrec_gym.engine.rewards import deficit
from fairrec_gym.engine.shortlists import shortlist_width
from fairrec_gym.errors import check_number
from fairrec_gym.harness.agent import by_training_reward
from fairrec_gym.harness.bound import validation_score
from fairrec_gym.harness.predictor import restore_predictor, state_of_predictor
from fairrec_gym.harness.sb3.agent import SB3Agent
from fairrec_gym.tasks.engagement import listed_similarity
from fairrec_gym.world.cache import Arrays
from fairrec_gym.world.vectors import similarity_vectors

_LARGEST_MULTIPLIER = 20.0
_USUAL_BOUND = 0.1
# A predictor has explored the items already, so they need no biases and little entropy.
_WITH_A_PREDICTOR: dict[str, object] = {
    "ent_coef": 0.03,
    "final_ent_coef": 0.0,
    "policy_kwargs": {"bias_gain": 0.0, "gain": 10.0, "optimizer_kwargs": {"fused": True}},
}


class WideBuffer(RolloutBuffer):
    """For observations of thousands of numbers, which SB3 would copy into fresh memory seven times a rollout.

    They stay in one table, and SB3 stores and shuffles their row numbers. A batch is overwritten by the next.
    """

    def __init__(self, steps: int, observation_space: spaces.Box, *arguments: Any, **keywords: Any) -> None:
        super().__init__(steps, spaces.Box(0, np.inf, (1,), np.int64), *arguments, **keywords)
        self._table = torch.zeros(steps * self.n_envs, *observation_space.shape)
        self._batch = torch.zeros(0)

    def add(self, observations: np.ndarray, *arguments: Any, **keywords: Any) -> None:  # type: ignore[override]
        first = self.pos * self.n_envs
        self._table.numpy()[first : first + self.n_envs] = observations
        super().add(first + np.arange(self.n_envs)[:, None], *arguments, **keywords)

    def _get_samples(self, batch_inds: np.ndarray, env: VecNormalize | None = None) -> RolloutBufferSamples:
        samples = super()._get_samples(batch_inds, env)
        torch.index_select(self._table, 0, samples.observations[:, 0].cpu(), out=self._batch.resize_(0))
        return samples._replace(observations=self._batch.to(self.device))


class PositionBuffer(WideBuffer):
    """One advantage for a whole slate would credit each item with the noise of all the others' ratings.

    A position gets what it earned beyond the slate's mean, and its share of the slate's advantage.
    SB3 flattens both tables when it samples, so its PPO update works on them as it is.
    """

    def __init__(self, *arguments: Any, shares: np.ndarray, **keywords: Any) -> None:
        self._shares = shares
        super().__init__(*arguments, **keywords)

    def reset(self) -> None:
        super().reset()
        shape = self.buffer_size, self.n_envs, len(self._shares)
        self.log_probs, self._beyond_mean = np.zeros(shape, np.float32), np.zeros(shape, np.float32)

    def note(self, infos: list[dict]) -> None:
        """Of the step that is added next."""
        rewards, examined = (np.array([info[name] for info in infos]) for name in ("rewards", "examined"))
        means = rewards.sum(1, keepdims=True) / examined.sum(1, keepdims=True)
        self._beyond_mean[self.pos] = rewards - examined * means

    def compute_returns_and_advantage(self, last_values: torch.Tensor, dones: np.ndarray) -> None:
        super().compute_returns_and_advantage(last_values, dones)
        self.advantages = self._beyond_mean + self.advantages[:, :, None] * self._shares.astype(np.float32)


class CostPenalty(VecEnvWrapper):
    """Pays `(reward - multiplier * cost) / (1 + multiplier)`, and moves the multiplier by dual ascent.

    `info["cost"]` falls late in an episode, once a group has had its due. The same total is charged here
    as it builds up, against the groups' dues so far, so that a short horizon of credit is enough.
    """

    def __init__(self, envs: VecEnv, visible: Visible, bound: float, rate: float) -> None:
        super().__init__(envs)
        self.bound, self.multiplier = bound, 0.5
        self._targets, self._shares, self._rate = visible.targets, visible.position_shares, rate
        self._ledger = np.zeros((envs.num_envs, len(visible.targets)))
        self._totals = np.zeros((3, envs.num_envs))  # of each episode so far

    def reset(self) -> VecEnvObs:
        self._ledger[:] = self._totals[:] = 0
        return self.venv.reset()

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, dones, infos = self.venv.step_wait()
        groups = np.array([info["group"] for info in infos]).reshape(len(infos), -1)
        rows, places = np.nonzero(groups >= 0)
        np.add.at(self._ledger, (rows, groups[rows, places]), self._shares[places])
        steps, charged, owed = self._totals
        steps += 1
        owed += [info["cost"] for info in infos]
        shortfall = np.maximum(deficit.py_func(self._targets, steps[:, None], self._ledger), 0).sum(1)
        costs = np.where(dones, owed, shortfall) - charged
        charged += costs
        self._ledger[dones] = self._totals[:, dones] = 0
        penalised = (rewards - self.multiplier * costs) / (1 + self.multiplier)
        if len(self._shares) > 1:
            for info in infos:
                info["rewards"] = info["rewards"] / (1 + self.multiplier)
        self.multiplier += self._rate * (costs - self.bound).sum()
        self.multiplier = min(max(self.multiplier, 0.0), _LARGEST_MULTIPLIER)
        return observations, penalised.astype(np.float32), dones, infos


class PredictedCandidates:
    """From the steps of `action="item"` to flat observations. `items` (rows, C) holds the slots."""

    def __init__(self, predictor: Predictor) -> None:
        self._visible = visible = predictor.visible
        self._scale = predictor.scale
        self._shortlists = predictor.shortlists(visible.play.candidates)
        self._units = similarity_vectors(visible.item_vectors)
        self._fixed = item_features(visible).T.copy()
        task_parts = ObservationLayout(visible).sources
        self._scalars = ["diversity", "progress", "last_rating", *task_parts]
        sizes = len(visible.targets), visible.visit_items, visible.play.candidates
        self.count = shortlist_width(visible.groups, *sizes)
        self.width = len(FEATURES) * self.count + 3 + sum(box.shape[0] for box in task_parts.values())

    def observe(self, observation: Observation, context: Context) -> np.ndarray:
        shortlist = self._shortlists(observation, context)
        short = (context.slate_size * context.deficits(self._visible.targets)).astype(np.float32)
        out = np.empty((len(short), self.width), np.float32)
        blocks = out[:, : len(FEATURES) * self.count].reshape(len(out), len(FEATURES), self.count)
        blocks[:, 0] = (shortlist.scores / self._scale).clip(-2, 2)
        blocks[:, 1:4] = self._fixed.take(shortlist.items, axis=1).swapaxes(0, 1)
        blocks[:, 4] = np.take_along_axis(short / (np.abs(short) + HALF_DEFICIT), shortlist.groups, 1)
        blocks[:, 5] = listed_similarity(self._units, shortlist)
        out[:, len(FEATURES) * self.count :] = np.hstack([observation[name] for name in self._scalars])
        # A slot whose item may not be shown repeats the worst allowed one, so every action is allowed.
        rows, slots = np.nonzero(~shortlist.allowed)
        stand_ins = np.where(shortlist.allowed, shortlist.scores, np.inf).argmin(1)[rows]
        blocks[rows, :, slots] = blocks[rows, :, stand_ins]
        self.items = shortlist.items.astype(np.int64)
        self.items[rows, slots] = self.items[rows, stand_ins]
        return out

    def chosen(self, slots: np.ndarray) -> np.ndarray:
        """The items of these (rows,) or (rows, n) slots."""
        return np.take_along_axis(self.items, slots.reshape(len(slots), -1), 1).reshape(slots.shape)


class OnPredictedCandidates(VecEnvWrapper):
    """Turns an environment of `action="item"` into one whose actions are slots."""

    def __init__(self, envs: VecEnv, predictor: Predictor) -> None:
        self._candidates = candidates = PredictedCandidates(predictor)
        # `RankerPolicy` reads the number of items from this bound.
        low = np.full(candidates.width, -2, np.float32)
        first = list(FEATURES).index("candidate_item") * candidates.count
        low[first : first + candidates.count] = 0.5 / len(predictor.visible.groups)
        slots = choice_space(candidates.count, predictor.visible.play.slate_size)
        super().__init__(envs, spaces.Box(low, np.full_like(low, np.inf)), slots)

    def reset(self) -> np.ndarray:
        return self._observe(self.venv.reset())

    def step_async(self, actions: np.ndarray) -> None:
        self.venv.step_async(self._candidates.chosen(actions))

    def step_wait(self) -> tuple:
        observation, *rest = self.venv.step_wait()
        return self._observe(observation), *rest

    def _observe(self, observation: Any) -> np.ndarray:
        return self._candidates.observe(observation, self.batch.context())  # SB3 finds it under all wrappers.


class AnnealedPPO(PPO):
    """PPO whose entropy bonus falls with the square of what is left of training, to `final_ent_coef`.

    An item's bias is learned only while the item is tried, so the policy must stay broad for long.
    """

    def __init__(self, *arguments: Any, final_ent_coef: float = 0.0, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self._ent_coefs = self.ent_coef, final_ent_coef

    def train(self) -> None:
        first, final = self._ent_coefs
        self.ent_coef = final + (first - final) * max(self._current_progress_remaining, 0) ** 2
        super().train()

    def _update_info_buffer(self, infos: list[dict], dones: np.ndarray | None = None) -> None:
        super()._update_info_buffer(infos, dones)
        if isinstance(self.rollout_buffer, PositionBuffer):
            self.rollout_buffer.note(infos)


class RankerPPO(SB3Agent):
    """A `predictor` other than "visible" may spend `predictor_share` of the budget, and PPO the rest."""

    algorithm = AnnealedPPO
    env_settings: ClassVar = {"action": "candidate", "observation": "flat", "candidates": 300}
    defaults: ClassVar = {
        "policy": RankerPolicy,
        "rollout_buffer_class": WideBuffer,
        "n_steps": 32,
        "batch_size": 512,
        "n_epochs": 2,
        "gamma": 0.95,
        "gae_lambda": 0.2,
        "ent_coef": 0.3,
        "final_ent_coef": 0.02,
        "learning_rate": 0.01,
        "policy_kwargs": {"optimizer_kwargs": {"fused": True}},
    }
    checkpoint_score = by_training_reward

    def __init__(
        self,
        visible: Visible,
        seed: int = 0,
        device: str = "auto",
        predictor: str | type = "visible",
        **options: Any,
    ) -> None:
        self.form_options = {"predictor": predictor}
        self.predictor = None
        if predictor != "visible":
            self._predictor_share = options.pop("predictor_share", 0.7)
            check_number("predictor_share", self._predictor_share, 0.01, 0.99)
            # It explores every group, even for an agent that is paid for relevance alone.
            exploring = replace(visible, play=replace(visible.play, reward="adaptive"))
            self.predictor = Predictor.named(predictor, exploring, seed)
            options = _WITH_A_PREDICTOR | options
        super().__init__(visible, seed, device, **options)

    @classmethod
    def env_settings_for(cls, options: Mapping[str, object]) -> dict[str, object]:
        """The engine retrieves by the visible predictor. With any other, the agent retrieves for itself."""
        if options.get("predictor", "visible") == "visible":
            return cls.env_settings
        return cls.env_settings | {"action": "item", "observation": "dict"}

    @classmethod
    def refusal(cls, visible: Visible, options: Mapping[str, object]) -> str | None:
        if visible.task.own_candidates and options.get("predictor", "visible") != "visible":
            return "the task has its own candidates, so leave out predictor="
        return None

    def build(self, envs: VecEnv, steps: int) -> BaseAlgorithm:
        policy = self._options["policy_kwargs"] = dict(self._options["policy_kwargs"])
        if self.predictor:
            envs = OnPredictedCandidates(envs, self.predictor)
        elif self._options["policy"] is RankerPolicy and self.visible.play.action != "item":
            policy["features"] = feature_names(ObservationLayout(self.visible))
        if self.visible.play.slate_size > 1:
            policy["by_position"] = True
            self._options["rollout_buffer_class"] = PositionBuffer
            self._options["rollout_buffer_kwargs"] = {"shares": self.visible.position_shares}
        return super().build(envs, steps)

    def learn(self, training: Training) -> None:
        if self.predictor:
            self.predictor.is_fitted = True
            self.predictor.learn(training.part(max(int(self._predictor_share * training.steps), 1)))
        super().learn(training)

    def policy(self) -> Policy:
        if not self.predictor:
            return super().policy()
        candidates = PredictedCandidates(self.predictor.fitted())
        choose = super().policy()
        return lambda seen, context: candidates.chosen(choose(candidates.observe(seen, context), context))

    def state(self) -> Arrays:
        return super().state() | (state_of_predictor(self.predictor) if self.predictor else {})

    def restore(self, state: Arrays) -> None:
        super().restore({name: array for name, array in state.items() if not name.startswith("predictor.")})
        if self.predictor:
            restore_predictor(self.predictor, state)


class LagrangianPPO(RankerPPO):
    """`bound` is on the mean cost of a step, and `multiplier_rate` is how fast its price moves.

    By default the bound is the environment's, or else 0.1. It aims `margin` below it, since other users cost
    a little more or less than the validation users.
    """

    env_settings: ClassVar = RankerPPO.env_settings | {"reward": "relevance"}

    def __init__(
        self,
        visible: Visible,
        seed: int = 0,
        device: str = "auto",
        bound: float | None = None,
        margin: float = 0.01,
        multiplier_rate: float = 2e-4,
        **options: Any,
    ) -> None:
        super().__init__(visible, seed, device, **options)
        if bound is None:
            bound = _USUAL_BOUND if visible.play.bound is None else visible.play.bound
        check_number("bound", bound, 0, 1)
        check_number("margin", margin, 0, 1)
        check_number("multiplier_rate", multiplier_rate, 0, 1)
        self._aim = max(bound - margin, 0)
        self._multiplier_rate = multiplier_rate

    def build(self, envs: VecEnv, steps: int) -> BaseAlgorithm:
        return super().build(CostPenalty(envs, self.visible, self._aim, self._multiplier_rate), steps)

    def checkpoint_score(self, validation: Mapping[str, float]) -> float:
        return validation_score(validation, self._aim)
