"""TorchRL's PPO, as an entrant of the suite. Needs the `examples` extra.

fairrec suite examples.torchrl_ppo:train --data synthetic
"""

import numpy as np
import torch
from tensordict.nn import TensorDictModule
from torch.distributions import Categorical
from torchrl.envs import ExplorationType, GymWrapper, set_exploration_type
from torchrl.modules import MLP, ProbabilisticActor, ValueOperator
from torchrl.objectives import ClipPPOLoss
from torchrl.objectives.value import GAE

ENVS, ROLLOUT, EPOCHS, MINIBATCHES = 64, 30, 6, 4


def train(make_envs, steps: int, seed: int):
    torch.manual_seed(seed)
    # TorchRL resets each finished row itself.
    envs = make_envs(ENVS, observation="flat", autoreset_mode="Disabled")
    width, choices = envs.single_observation_space.shape[0], int(envs.single_action_space.n)
    env = GymWrapper(envs, categorical_action_encoding=True)
    env.set_seed(seed)

    scores = MLP(width, choices, num_cells=[64, 64])
    logits = TensorDictModule(scores, ["observation"], ["logits"])
    actor = ProbabilisticActor(logits, ["logits"], distribution_class=Categorical, return_log_prob=True)
    critic = ValueOperator(MLP(width, 1, num_cells=[64, 64]))
    advantage = GAE(gamma=0.5, lmbda=0.95, value_network=critic, average_gae=True)
    objective = ClipPPOLoss(actor, critic, entropy_bonus=False)
    optimizer = torch.optim.Adam(objective.parameters(), lr=3e-3)

    for _ in range(steps // (ENVS * ROLLOUT)):
        with torch.no_grad(), set_exploration_type(ExplorationType.RANDOM):
            data = advantage(env.rollout(ROLLOUT, actor, break_when_any_done=False)).reshape(-1)
        for _ in range(EPOCHS):
            for rows in torch.randperm(len(data)).chunk(MINIBATCHES):
                losses = objective(data[rows])
                optimizer.zero_grad()
                (losses["loss_objective"] + losses["loss_critic"]).backward()
                optimizer.step()

    def act(observations: np.ndarray) -> np.ndarray:
        return scores(torch.as_tensor(observations)).argmax(1).numpy()

    return act
