"""`ranker-ppo` and `lagrangian-ppo`: SB3's PPO with `RankerPolicy`, on retrieved candidates."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from stable_baselines3 import PPO
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import VecEnv

from fairrec_gym.agents.candidate_columns import feature_names
from fairrec_gym.agents.lagrangian import CostPenalty
from fairrec_gym.agents.predicted_candidates import OnPredictedCandidates, PredictedCandidates
from fairrec_gym.agents.ranker import RankerPolicy
from fairrec_gym.agents.rollouts import PositionBuffer, WideBuffer
from fairrec_gym.engine.observations import ObservationLayout
from fairrec_gym.errors import check_number
from fairrec_gym.evaluation.rollout import Policy
from fairrec_gym.harness.agent import by_training_reward
from fairrec_gym.harness.bound import validation_score
from fairrec_gym.harness.predictor import Predictor, restore_predictor, state_of_predictor
from fairrec_gym.harness.sb3.agent import SB3Agent
from fairrec_gym.harness.training import Training
from fairrec_gym.world.cache import Arrays
from fairrec_gym.world.visible import Visible

_USUAL_BOUND = 0.1
# A predictor has explored the items already, so they need no biases and little entropy.
_WITH_A_PREDICTOR: dict[str, object] = {
    "ent_coef": 0.03,
    "final_ent_coef": 0.0,
    "policy_kwargs": {"bias_gain": 0.0, "gain": 10.0, "optimizer_kwargs": {"fused": True}},
}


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
        policy = dict(self._options["policy_kwargs"])
        if self.predictor:
            envs = OnPredictedCandidates(envs, self.predictor)
        elif self._options["policy"] is RankerPolicy and self.visible.play.action != "item":
            policy["features"] = feature_names(ObservationLayout(self.visible))
        self._options["policy_kwargs"] = policy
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
        return lambda observation, context: candidates.chosen(
            choose(candidates.observe(observation, context), context)
        )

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
