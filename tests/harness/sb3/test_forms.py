"""Which action and observation an SB3 algorithm is given, and is evaluated with."""

import pytest
from gymnasium import spaces
from sb3_contrib import ARS, QRDQN, CrossQ, MaskablePPO
from stable_baselines3 import A2C, DQN, PPO, SAC
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm

import fairrec_gym
from fairrec_gym import InputError
from fairrec_gym.agents import A2Fair
from fairrec_gym.harness.registry import agent_class
from tests.logs import SYNTHETIC


class DiscreteOnly(A2C):
    def __init__(self, policy, env, **keywords):
        settings = (1e-3, 5, 0.9, 1.0, 0.0, 0.5, 0.5, False, -1)
        OnPolicyAlgorithm.__init__(
            self, policy, env, *settings, supported_action_spaces=(spaces.Discrete,), **keywords
        )


class NeedsAnOption(QRDQN):
    def __init__(self, policy, env, option, **keywords):
        super().__init__(policy, env, **keywords)


@pytest.mark.parametrize(
    ("algorithms", "form"),
    [
        ((DQN, QRDQN, DiscreteOnly, NeedsAnOption), {"action": "candidate"}),
        ((PPO, SAC, A2Fair), {"action": "vector"}),
        ((MaskablePPO,), {"action": "item"}),
        ((ARS, CrossQ), {"action": "vector", "observation": "flat"}),
    ],
)
def test_a_class_gets_a_form_that_it_supports(algorithms, form):
    assert [agent_class(algorithm).env_settings for algorithm in algorithms] == [form] * len(algorithms)


@pytest.mark.parametrize(
    ("algorithm", "form", "reason"),
    [
        (ARS, {"observation": "dict"}, "no policy for observation='dict'"),
        (DQN, {"action": "scores"}, "Discrete"),
    ],
)
def test_a_form_that_it_does_not_support_is_refused_with_the_reason(algorithm, form, reason):
    with pytest.raises(InputError, match=reason):
        fairrec_gym.train(algorithm, SYNTHETIC, steps=10, **form)


def test_a_run_opens_in_the_form_that_it_was_trained_in(tmp_path):
    trained = fairrec_gym.train(DQN, SYNTHETIC, steps=120, out=tmp_path / "run", action="item", horizon=2)
    run = fairrec_gym.load_run(tmp_path / "run")
    assert run.agent.model.action_space.n == len(run.agent.visible.groups)
    assert fairrec_gym.evaluate(run.agent, SYNTHETIC).summary == trained.evaluate().summary


@pytest.mark.parametrize("action", ["candidate", "scores"])
def test_a_saved_model_is_evaluated_with_its_own_candidates(action, tmp_path):
    form = {"action": action, "candidates": 7, "horizon": 2}
    PPO("MultiInputPolicy", fairrec_gym.make_sb3_vec(SYNTHETIC, 1, **form)).save(tmp_path / "model")
    model = PPO.load(tmp_path / "model")
    by_hand = fairrec_gym.evaluate(lambda seen: model.predict(seen, deterministic=True)[0], SYNTHETIC, **form)
    assert fairrec_gym.evaluate(model, SYNTHETIC).summary == by_hand.summary
    with pytest.raises(InputError, match=f"trained with action='{action}'"):
        fairrec_gym.evaluate(model, SYNTHETIC, action="item")
