"""The A2Fair paper's two deep rivals. Each is a state module and a reward on A2Fair's own learner."""

from typing import ClassVar

from fairrec_gym.agents.a2fair import A2FairAgent
from fairrec_gym.agents.ddpg import PrioritizedDDPG
from fairrec_gym.agents.states import DRRState, FairRecState


class DRR(PrioritizedDDPG):
    """Deep reinforcement learning based recommendation (Feng Liu et al. 2020)."""

    state_module = DRRState


class FairRec(PrioritizedDDPG):
    """Balances accuracy against fair conversions (Weiwen Liu et al. 2020)."""

    state_module = FairRecState


class DRRAgent(A2FairAgent):
    algorithm = DRR
    env_settings: ClassVar = A2FairAgent.env_settings | {"reward": "relevance"}


class FairRecAgent(A2FairAgent):
    algorithm = FairRec
    env_settings: ClassVar = A2FairAgent.env_settings | {"reward": "fairrec"}
