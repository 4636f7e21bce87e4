"""Tianshou's PPO on the plain Gymnasium environment. Needs the `examples` extra.

python examples/tianshou_ppo.py [ID] [STEPS]
"""

import sys

import gymnasium as gym
import numpy as np
import torch
from tianshou.algorithm import PPO
from tianshou.algorithm.modelfree.reinforce import ProbabilisticActorPolicy
from tianshou.algorithm.optim import AdamOptimizerFactory
from tianshou.data import Collector, VectorReplayBuffer
from tianshou.env import DummyVectorEnv
from tianshou.trainer import OnPolicyTrainerParams
from tianshou.utils.net.common import Net
from tianshou.utils.net.continuous import ContinuousActorProbabilistic, ContinuousCritic

import fairrec_gym

ENVS, ROLLOUT = 16, 1920


def main(env_id: str = "FairRec-Synthetic-v0", steps: str = "50000") -> None:
    torch.manual_seed(0)
    envs = DummyVectorEnv([lambda: gym.make(env_id, observation="flat")] * ENVS)
    envs.seed(0)
    observations, actions = envs.observation_space[0], envs.action_space[0]

    def body() -> Net:
        return Net(state_shape=observations.shape, hidden_sizes=[64, 64], activation=torch.nn.Tanh)

    actor = ContinuousActorProbabilistic(preprocess_net=body(), action_shape=actions.shape)
    torch.nn.init.constant_(actor.sigma_param, -2.0)
    policy = ProbabilisticActorPolicy(
        actor=actor,
        dist_fn=lambda moments: torch.distributions.Independent(torch.distributions.Normal(*moments), 1),
        action_space=actions,
        action_scaling=False,
    )
    critic, optimizer = ContinuousCritic(preprocess_net=body()), AdamOptimizerFactory(lr=3e-4)
    PPO(policy=policy, critic=critic, optim=optimizer, gamma=0.5, ent_coef=0).run_training(
        OnPolicyTrainerParams(
            training_collector=Collector(policy, envs, VectorReplayBuffer(ROLLOUT, ENVS)),
            max_epochs=1,
            epoch_num_steps=int(steps),
            collection_step_num_env_steps=ROLLOUT,
            update_step_num_repetitions=3,
            batch_size=480,
        )
    )

    def act(batch: np.ndarray) -> np.ndarray:
        (means, _), _ = actor(batch)
        return means.detach().numpy()

    print(fairrec_gym.evaluate(act, env_id, observation="flat"))


if __name__ == "__main__":
    main(*sys.argv[1:])
