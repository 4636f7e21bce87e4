"""PPO in plain PyTorch, as an entrant of the suite.

fairrec suite examples.ppo_single_file:train --data synthetic
"""

import numpy as np
import torch
from torch import nn
from torch.distributions import Categorical

ENVS, ROLLOUT, EPOCHS, MINIBATCHES = 32, 32, 4, 4
LAMBDA, CLIP = 0.5, 0.2


def inputs(observations: dict[str, np.ndarray]) -> torch.Tensor:
    """(envs, slots, features): how each slot differs from the others, and what they have in common."""
    slots = np.stack([part for name, part in observations.items() if name.startswith("candidate_")], 2)
    rest = [part for name, part in observations.items() if not name.startswith("candidate_")]
    common = np.hstack([slots.mean(1), *rest])[:, None].repeat(slots.shape[1], 1)
    return torch.as_tensor(np.concatenate([4 * (slots - slots.mean(1, keepdims=True)), common], 2))


def network(features: int) -> nn.Sequential:
    """One number for each slot. All slots share it, so it learns far sooner than a flat network."""
    return nn.Sequential(nn.Linear(features, 32), nn.ReLU(), nn.Linear(32, 1), nn.Flatten(-2))


def train(make_envs, steps: int, seed: int, gamma: float = 0.5, learning_rate: float = 5e-3):
    torch.manual_seed(seed)
    # With same-step resets, every step is a real one.
    envs = make_envs(ENVS, autoreset_mode="SameStep")
    state = inputs(envs.reset(seed=seed)[0])
    actor, critic = network(state.shape[2]), network(state.shape[2])
    optimizer = torch.optim.Adam([*actor.parameters(), *critic.parameters()], learning_rate)

    for _ in range(steps // (ENVS * ROLLOUT)):
        memory = []
        with torch.no_grad():
            for _ in range(ROLLOUT):
                policy = Categorical(logits=actor(state))
                action = policy.sample()
                after, reward, terminated, _, _ = envs.step(action.numpy())
                outcome = torch.as_tensor(reward).float(), torch.as_tensor(~terminated)
                memory.append((state, action, policy.log_prob(action), *outcome))
                state = inputs(after)
            states, actions, log_chances, rewards, going_on = map(torch.stack, zip(*memory, strict=True))
            values = critic(torch.cat([states, state[None]]).mean(2))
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
                loss = (critic(seen.mean(1)) - target).square().mean() - gain.mean()
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()

    return lambda observations: actor(inputs(observations)).argmax(1).numpy()
