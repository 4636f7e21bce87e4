"""PPO in plain PyTorch, as an entrant of the suite.

fairrec suite examples.ppo_single_file:train --data synthetic
"""

import gymnasium as gym
import numpy as np
import torch
from torch import nn
from torch.distributions import Categorical

ENVS, ROLLOUT, EPOCHS, MINIBATCHES = 32, 32, 4, 4
LAMBDA, CLIP = 0.5, 0.2


def network(inputs: int, outputs: int) -> nn.Sequential:
    last = nn.Linear(64, outputs, bias=False)
    last.weight.data *= 0.1
    return nn.Sequential(nn.Linear(inputs, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh(), last)


def train(make_envs, steps: int, seed: int, gamma: float = 0.5, learning_rate: float = 3e-3):
    torch.manual_seed(seed)
    # With same-step resets, every step is a real one.
    envs = make_envs(ENVS, observation="flat", autoreset_mode="SameStep")
    width, size = (gym.spaces.flatdim(s) for s in (envs.single_observation_space, envs.single_action_space))
    actor, critic = network(width, size), network(width, 1)
    optimizer = torch.optim.Adam([*actor.parameters(), *critic.parameters()], learning_rate)

    state = torch.as_tensor(envs.reset(seed=seed)[0])
    for _ in range(steps // (ENVS * ROLLOUT)):
        memory = []
        with torch.no_grad():
            for _ in range(ROLLOUT):
                policy = Categorical(logits=actor(state))
                action = policy.sample()
                after, reward, terminated, _, _ = envs.step(action.numpy())
                outcome = torch.as_tensor(reward).float(), torch.as_tensor(~terminated)
                memory.append((state, action, policy.log_prob(action), *outcome))
                state = torch.as_tensor(after)
            states, actions, log_chances, rewards, going_on = map(torch.stack, zip(*memory, strict=True))
            values = critic(torch.cat([states, state[None]]))[..., 0]
            advantages = rewards + gamma * going_on * values[1:] - values[:-1]
            for t in reversed(range(ROLLOUT - 1)):
                advantages[t] += gamma * LAMBDA * going_on[t] * advantages[t + 1]
            targets = advantages + values[:-1]
            advantages = (advantages - advantages.mean()) / advantages.std()

        data = [part.flatten(0, 1) for part in (states, actions, log_chances, advantages, targets)]
        for _ in range(EPOCHS):
            for rows in torch.randperm(ENVS * ROLLOUT).chunk(MINIBATCHES):
                seen, taken, before, advantage, target = (part[rows] for part in data)
                ratio = (Categorical(logits=actor(seen)).log_prob(taken) - before).exp()
                gain = torch.min(ratio * advantage, ratio.clamp(1 - CLIP, 1 + CLIP) * advantage)
                loss = (critic(seen)[:, 0] - target).square().mean() - gain.mean()
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()

    def act(observations: np.ndarray) -> np.ndarray:
        return actor(torch.as_tensor(observations)).argmax(1).numpy()

    return act
