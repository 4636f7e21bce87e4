import numpy as np
import pytest
import torch
from gymnasium import spaces
from stable_baselines3.common.buffers import RolloutBuffer

from fairrec_gym.agents import RankerPolicy
from fairrec_gym.agents.ppo.ranker_ppo import WideBuffer
from fairrec_gym.engine.candidates import FEATURES

COUNT, ITEMS, SCALARS = 37, 11, 3


def policy_and_observations(features):
    torch.manual_seed(0)
    space = spaces.Box(np.float32(0.5 / ITEMS), 1, (len(features) * COUNT + SCALARS,))
    policy = RankerPolicy(space, spaces.Discrete(COUNT), lambda _: 0.01, features=features)
    for weight in policy.parameters():
        torch.nn.init.normal_(weight, std=0.1)
    return policy, 2 * torch.rand(5, space.shape[0]) - 1


def test_logits_values_and_gradients_are_those_of_the_plain_formula():
    policy, seen = policy_and_observations(list(FEATURES))
    items = torch.randint(ITEMS, (5, COUNT))
    seen[:, 3 * COUNT : 4 * COUNT] = (items + 0.5) / ITEMS
    blocks = seen[:, :-SCALARS].unflatten(1, (-1, COUNT))
    imbalance = blocks[:, 4].abs().mean(1, keepdim=True)
    situation = 2 * torch.cat([seen[:, -SCALARS:], blocks.mean(2)[:, [0, 4, 5]], 2 * imbalance], 1) - 1
    sums = (policy.weights(situation)[:, :, None] * blocks)[:, [0, 1, 2, 4, 5]].sum(1)
    plain = 5 * sums + 6 * policy.biases[items], policy.value(situation)

    def with_gradients(logits, values):
        loss = logits.square().mean() + values.square().mean()
        return logits, values, *torch.autograd.grad(loss, list(policy.parameters()))

    ours = policy._logits(seen)[0], policy.predict_values(seen)
    torch.testing.assert_close(with_gradients(*ours), with_gradients(*plain))


def test_a_task_may_have_other_features_and_not_name_the_items():
    policy, seen = policy_and_observations(["candidate_hits", "candidate_age"])
    with torch.no_grad():
        policy.weights[-1].weight.zero_()
        policy.weights[-1].bias.copy_(torch.tensor([0.0, 1.0]))
    assert torch.equal(policy(seen, deterministic=True)[0], seen[:, COUNT : 2 * COUNT].argmax(1))


def test_an_item_out_of_range_is_an_error():
    policy, seen = policy_and_observations(list(FEATURES))
    with pytest.raises(IndexError, match="candidate_item"):
        policy(seen)


def test_the_wide_buffer_gives_sb3s_own_batches():
    def batches(cls):
        np.random.seed(0)  # noqa: NPY002
        rng = np.random.default_rng(0)
        buffer = cls(5, spaces.Box(0, 1, (7,)), spaces.Discrete(9), "cpu", n_envs=3)
        for _ in range(5):
            seen = rng.random((3, 7), np.float32)
            buffer.add(seen, rng.integers(9, size=3), rng.random(3), np.zeros(3), *torch.zeros(2, 3))
        return [(batch.observations.tolist(), batch.actions.tolist()) for batch in buffer.get(4)]

    assert batches(WideBuffer) == batches(RolloutBuffer)
