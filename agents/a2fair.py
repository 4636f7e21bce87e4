"""A2Fair: DDPG that weighs relevance against group exposure by each user's taste for diversity."""

from typing import Any, ClassVar

from stable_baselines3.common.type_aliases import GymEnv

from fairrec_gym.agents.ddpg import PrioritizedDDPG
from fairrec_gym.agents.states import A2FairState
from fairrec_gym.errors import check_choice
from fairrec_gym.harness.agent import by_training_reward
from fairrec_gym.harness.sb3.agent import SB3Agent


class A2Fair(PrioritizedDDPG):
    """An SB3 model: `A2Fair(env).learn(150_000)`. `use_user=False` is the paper's state ablation."""

    state_module = A2FairState

    def __init__(self, env: GymEnv | str, *, use_user: bool = True, **keywords: Any) -> None:
        check_choice("use_user", use_user, (True, False))
        super().__init__(env, state_options={"use_user": use_user}, **keywords)


class A2FairAgent(SB3Agent):
    algorithm: ClassVar[type[PrioritizedDDPG]] = A2Fair
    env_settings: ClassVar = {"action": "vector", "observation": "dict", "reward": "adaptive"}
    checkpoint_score = by_training_reward
