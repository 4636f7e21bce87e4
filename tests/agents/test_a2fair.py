from copy import deepcopy

import gymnasium as gym
import numpy as np
import pytest
import torch
from stable_baselines3 import DDPG
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.torch_layers import create_mlp
from stable_baselines3.common.vec_env import VecNormalize
from torch import nn

import fairrec_gym
from fairrec_gym import InputError, make_sb3_vec
from fairrec_gym.agents import A2Fair, networks
from fairrec_gym.agents.networks import OrnsteinUhlenbeck
from fairrec_gym.baselines.ddpg import DRR, FairRec
from tests.logs import SYNTHETIC


def started(cls=A2Fair, envs=4, steps=240, **keywords):
    """With a buffer that has been filled, and no update yet."""
    return cls(
        make_sb3_vec(SYNTHETIC, envs), seed=0, learning_starts=steps, learning_rate=1e-3, **keywords
    ).learn(steps)


def flat(module):
    return torch.nn.utils.parameters_to_vector(module.parameters()).detach().clone()


@pytest.mark.slow
def test_training_improves_on_the_untrained_actor():
    """With the anchor, the untrained actor is nearly as good as `mf`, and the gain is lost in the noise."""
    model = A2Fair(make_sb3_vec(SYNTHETIC, 64), seed=0, anchor=0)
    before = fairrec_gym.evaluate(model, SYNTHETIC).summary["return"]
    after = fairrec_gym.evaluate(model.learn(12_000), SYNTHETIC).summary["return"]
    assert isinstance(model, DDPG)
    assert before < 3 and after > 4


@pytest.mark.parametrize("onednn", {False, networks._USES_ONEDNN})
@pytest.mark.parametrize("activation", [nn.ReLU, nn.Tanh])
def test_the_fast_update_is_torchs_own(onednn, activation, monkeypatch):
    monkeypatch.setattr(networks, "_USES_ONEDNN", onednn)
    torch.manual_seed(0)
    fast = nn.Sequential(*create_mlp(250, 1, [256, 128], activation))
    plain = deepcopy(fast)
    ours, theirs = (torch.optim.Adam(net.parameters(), 1e-3, eps=1e-4, fused=True) for net in (fast, plain))
    parts = torch.randn(64, 150, requires_grad=True), torch.randn(64, 100, requires_grad=True)
    for _ in range(3):
        networks.descend(ours, networks.run_mlp(fast, *parts).square().mean(), torch.tensor(1e-3))
        theirs.zero_grad()
        plain(torch.cat(parts, 1)).square().mean().backward()
        theirs.step()
    torch.testing.assert_close(flat(fast), flat(plain))
    torch.testing.assert_close(
        torch.autograd.grad(networks.run_mlp(fast, *parts, frozen=True).sum(), parts),
        torch.autograd.grad(plain(torch.cat(parts, 1)).sum(), parts),
    )


@pytest.mark.parametrize("cls", [A2Fair, FairRec, DRR])
def test_the_actor_that_learns_is_the_one_that_acts(cls):
    model = started(cls)
    seen = model.replay_buffer.sample_weighted(64, 0.4)[0].observations
    torch.testing.assert_close(model.actor(seen, learning=True), model.actor(seen))


@pytest.mark.parametrize("cls", [A2Fair, FairRec, DRR])
def test_every_weight_of_both_state_modules_gets_a_gradient(cls):
    model = started(cls, gradient_steps=1)
    model.train(1, 64)
    for network in (model.actor, model.critic):
        gradients = [weight.grad.abs().sum() for weight in network.features_extractor.parameters()]
        assert gradients and min(gradients) > 0


def test_load_takes_overrides(tmp_path):
    started().save(tmp_path / "model")
    changes = {"steps_per_update": 4, "noise": 0.1, "alpha": 0.2, "anchor": 3.0, "buffer_size": 40}
    model = A2Fair.load(tmp_path / "model", make_sb3_vec(SYNTHETIC, 4), learning_starts=40, **changes).learn(
        60
    )
    assert (model._n_updates, model.replay_buffer.size(), model.replay_buffer.alpha) == (5, 10, 0.2)
    model.save(tmp_path / "changed")
    for kept in (model, A2Fair.load(tmp_path / "changed")):
        assert kept.actor.features_extractor.anchor == kept.actor_target.features_extractor.anchor == 3
        assert kept._noise.length == 0.1
    fixed = A2Fair.load(tmp_path / "model", make_sb3_vec(SYNTHETIC, 4), learning_starts=40, gradient_steps=3)
    assert fixed.learn(48)._n_updates == 6
    with pytest.raises(InputError, match="use_user shapes the saved networks"):
        A2Fair.load(tmp_path / "model", use_user=False)
    with pytest.raises(InputError, match="from 0 to 1"):
        A2Fair.load(tmp_path / "model", alpha=2)


def test_an_optimizer_that_cannot_be_fused_trains():
    model = started(gradient_steps=1, policy_kwargs={"optimizer_class": torch.optim.RMSprop})
    before = flat(model.actor)
    model.train(1, 64)
    assert isinstance(model.actor.optimizer, torch.optim.RMSprop)
    assert not torch.equal(flat(model.actor), before)


def test_targets_follow_softly_and_the_group_table_stays():
    model = started(gradient_steps=1)
    before = flat(model.critic_target)
    model.train(1, 64)
    torch.testing.assert_close(flat(model.critic_target), 0.99 * before + 0.01 * flat(model.critic))
    table = model.actor_target.features_extractor.attention.group_vectors
    np.testing.assert_array_equal(table, fairrec_gym.visible(SYNTHETIC).group_vectors())


def test_the_state_ablation_does_not_see_the_user():
    for use_user in (True, False):
        model = A2Fair(env := gym.make(SYNTHETIC), use_user=use_user)
        seen, _ = env.reset(seed=0)
        same = np.array_equal(model.predict(seen)[0], model.predict(seen | {"user": -seen["user"]})[0])
        assert same != use_user


def test_slots_are_drawn_by_priority_for_each_environment():
    buffer = started().replay_buffer
    buffer.update_priorities(np.arange(240), np.zeros(240))
    buffer.update_priorities(np.array([6, 7]), np.array([50.0, 5.0]))
    batch, weights, slots = buffer.sample_weighted(20_000, beta=1.0)
    chances = buffer.priorities / buffer.priorities.sum()
    assert buffer.priorities[6] == pytest.approx(50.001**0.6)
    np.testing.assert_allclose(np.bincount(slots, minlength=240) / 20_000, chances, atol=2e-4)
    np.testing.assert_allclose(weights[:, 0] / weights[0], chances[slots[0]] / chances[slots], rtol=1e-4)
    np.testing.assert_array_equal(batch.actions[slots == 6][0], buffer.actions[1, 2])


def test_weights_reach_the_loss_and_priorities_follow_the_td_error(monkeypatch):
    model = started(gradient_steps=1)
    batch, _, slots = model.replay_buffer.sample_weighted(64, 0.4)
    weights = torch.linspace(0, 2, 64)[:, None]
    monkeypatch.setattr(model.replay_buffer, "sample_weighted", lambda *_: (batch, weights, slots))
    with torch.no_grad():
        later = model.critic_target(batch.next_observations, model.actor_target(batch.next_observations))[0]
        errors = (
            model.critic(batch.observations, batch.actions)[0]
            - batch.rewards
            - 0.9 * (1 - batch.dones) * later
        )
    model.train(1, 64)
    assert model.logger.name_to_value["train/critic_loss"] == pytest.approx(
        (weights * errors**2).mean().item()
    )
    np.testing.assert_allclose(
        model.replay_buffer.priorities[slots], (errors[:, 0].abs() + 1e-3) ** 0.6, rtol=1e-4
    )


def test_noise_is_at_full_strength_from_the_first_step_and_correlated():
    torch.manual_seed(0)
    noise = OrnsteinUhlenbeck(0.5, 0.2)
    first, second, fresh = (noise((400, 100), np.full(400, new)) for new in (True, False, True))
    assert [np.linalg.norm(n, axis=1).mean() for n in (first, second)] == pytest.approx([0.5, 0.5], abs=0.01)
    assert [np.corrcoef(second.ravel(), n.ravel())[0, 1] for n in (first, fresh)] == pytest.approx(
        [0.8, 0], abs=0.02
    )


@pytest.mark.parametrize("envs", [1, 8, 64])
def test_updates_follow_the_steps_whatever_the_number_of_environments(envs):
    assert A2Fair(make_sb3_vec(SYNTHETIC, envs), learning_starts=64).learn(384)._n_updates == 320 // 32


def test_it_saves_loads_and_goes_on_with_another_number_of_environments(tmp_path):
    env = gym.make(SYNTHETIC)
    model = A2Fair(env, use_user=False, learning_starts=30, seed=0).learn(100)
    model.save(tmp_path / "model")
    seen, _ = env.reset(seed=0)
    np.testing.assert_array_equal(A2Fair.load(tmp_path / "model").predict(seen)[0], model.predict(seen)[0])
    again = A2Fair.load(tmp_path / "model", make_sb3_vec(SYNTHETIC, 3)).learn(99, reset_num_timesteps=False)
    assert again._n_updates > model._n_updates > 0


def test_the_buffer_is_sized_by_the_run_and_grows_with_it():
    model = started()
    stored = model.replay_buffer.actions.copy()
    assert stored.shape[:2] == (60, 4)
    model.learn(160, reset_num_timesteps=False)
    assert model.replay_buffer.size() == model.replay_buffer.buffer_size == 100
    np.testing.assert_array_equal(model.replay_buffer.actions[:60], stored)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: A2Fair(gym.make(SYNTHETIC), buffer_size=10**10), "GB are free"),
        (lambda: A2Fair(gym.make(SYNTHETIC, action="item")), 'action="vector"'),
        (lambda: A2Fair(gym.make_vec(SYNTHETIC, 2)), "make_sb3_vec"),
    ],
)
def test_what_cannot_work_is_refused_at_the_start(make, message):
    with pytest.raises(InputError, match=message):
        make()


@pytest.mark.filterwarnings("ignore:.*render_mode='rgb_array'")
def test_sb3s_own_ways_to_make_environments_work():
    for env in (SYNTHETIC, make_vec_env(SYNTHETIC, 2), VecNormalize(make_vec_env(SYNTHETIC, 2))):
        model = A2Fair(env, learning_starts=32).learn(96)
        assert model._n_updates == 2 and fairrec_gym.evaluate(model, SYNTHETIC).summary["precision"] > 0.5
