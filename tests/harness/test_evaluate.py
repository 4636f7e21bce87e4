import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from sb3_contrib import MaskablePPO
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

import fairrec_gym
from fairrec_gym import InputError, evaluate
from fairrec_gym.baselines.rerank import Quota
from fairrec_gym.harness import rollout
from tests.logs import CUSTOM, SYNTHETIC, TASKS, small_log, synthetic


def towards_the_user(observation):
    return np.concatenate([observation["user"], -observation["exposure"]], axis=-1)


def ppo(env, policy="MultiInputPolicy", algorithm=PPO):
    return algorithm(policy, env, seed=0, device="cpu")


def test_it_gives_what_playing_each_test_user_by_hand_gives():
    result, env = evaluate(towards_the_user, SYNTHETIC), gym.make(SYNTHETIC, users="test")
    visible = env.unwrapped.visible
    assert sorted(result.users["user"]) == sorted(visible.user_ids[visible.splits["test"]])
    for row in result.users.head(25).to_dict("records"):
        (observation, _), earned = env.reset(options={"user": row["user"]}), 0
        for _ in range(15):
            observation, reward, _, _, info = env.step(towards_the_user(observation))
            earned += reward
        assert (row["return"], row["precision"], row["propfair"]) == pytest.approx(
            (earned, info["precision"], info["propfair"])
        )
    assert result.summary["return"] == pytest.approx(result.users["return"].mean())
    assert result.fingerprint == visible.fingerprint


@pytest.mark.parametrize("task", TASKS)
def test_each_user_is_played_once_whatever_the_batch_size(task, monkeypatch):
    agent = Quota(fairrec_gym.visible(synthetic(task)))
    whole = evaluate(agent, synthetic(task))
    monkeypatch.setattr(rollout, "_CELLS_AT_ONCE", 7 * 800)
    pd.testing.assert_frame_equal(whole.users, evaluate(agent, synthetic(task)).users)
    assert len(whole.users) == len(agent.visible.splits["test"]) and whole.users["steps"].max() == 15
    assert whole.users.groupby("episode").size().max() == (20 if task == "-Platform" else 1)


@pytest.mark.parametrize("keywords", [{"reward": "fairrec"}, {"fairness_weight": 0.9}])
def test_the_return_is_always_the_adaptive_reward_with_eta(keywords):
    assert (
        evaluate(towards_the_user, SYNTHETIC, **keywords).summary
        == evaluate(towards_the_user, SYNTHETIC).summary
    )


def test_a_function_may_take_the_context_too():
    summary = evaluate(lambda _, context: context.allowed.argmax(1), SYNTHETIC, action="item").summary
    assert summary["disallowed"] == 0 and summary["gini"] > 0.95


def test_a_model_brings_its_settings_even_from_disk(tmp_path):
    keywords = {"world_seed": 1, "horizon": 4, "observation": "flat", "group_actions": False}
    ppo(gym.make(SYNTHETIC, **keywords), "MlpPolicy").save(tmp_path / "model")
    result = evaluate(PPO.load(tmp_path / "model"), SYNTHETIC)
    assert keywords.items() <= result.settings.items()
    assert result.fingerprint == fairrec_gym.visible(SYNTHETIC, world_seed=1).fingerprint


def test_flattening_does_not_hide_the_world(tmp_path):
    ppo(gym.wrappers.FlattenObservation(gym.make(SYNTHETIC, world_seed=1)), "MlpPolicy").save(
        tmp_path / "model"
    )
    assert evaluate(PPO.load(tmp_path / "model"), SYNTHETIC).settings["world_seed"] == 1


def test_what_a_model_went_on_to_learn_from_counts_too():
    model = PPO("MultiInputPolicy", gym.make(SYNTHETIC), n_steps=8, batch_size=8, device="cpu")
    model.set_env(gym.make(SYNTHETIC, users="test"))
    assert evaluate(model, SYNTHETIC).settings["users"] == "test"
    with pytest.raises(InputError, match="trained on the test users"):
        evaluate(model.learn(8), SYNTHETIC)
    worlds = DummyVecEnv([lambda seed=seed: gym.make(SYNTHETIC, world_seed=seed) for seed in (0, 1)])
    with pytest.raises(InputError, match="several worlds"):
        evaluate(PPO("MultiInputPolicy", worlds, n_steps=8, batch_size=8, device="cpu").learn(8), SYNTHETIC)


@pytest.mark.parametrize(
    ("env_id", "keywords", "message"),
    [
        (SYNTHETIC, {"world_seed": 1}, "world_seed=0, not 1"),
        (SYNTHETIC, {"protocol": "published"}, "protocol='strict'"),
        (SYNTHETIC, {"horizon": 5}, "horizon=15"),
        (SYNTHETIC, {"weights": "size"}, "trained on world .* It had weights=None"),
        (synthetic("-Popularity"), {}, "groups='geometric'"),
        (synthetic("-Engagement"), {}, "task='single'"),
        ("FairRec-Coat-v0", {}, "dataset='synthetic'"),
    ],
)
def test_a_mismatch_is_refused(env_id, keywords, message):
    for subject in (ppo(gym.make(SYNTHETIC)), Quota(fairrec_gym.visible(SYNTHETIC))):
        with pytest.raises(InputError, match=message):
            evaluate(subject, env_id, **keywords)


def test_a_presets_groups_are_not_passed_off_as_the_plain_task():
    with pytest.raises(InputError, match="groups='popularity'"):
        evaluate(ppo(gym.make(synthetic("-Popularity"))), SYNTHETIC)


def test_a_model_trained_on_test_users_is_refused():
    with pytest.raises(InputError, match="trained on the test users"):
        evaluate(ppo(gym.make(SYNTHETIC, users="test")), SYNTHETIC)


def test_a_model_holds_no_ratings_and_asks_for_them_again():
    log = small_log()
    model = ppo(gym.make(CUSTOM, ratings=log))
    with pytest.raises(InputError, match="Pass ratings= again"):
        evaluate(model, CUSTOM)
    with pytest.raises(InputError, match="data has changed"):
        evaluate(model, CUSTOM, ratings=log[1:])
    with pytest.warns(UserWarning, match="only 2. test users"):
        assert evaluate(model, CUSTOM, ratings=log).summary["precision"] > 0


def test_masks_are_passed_to_a_model_that_takes_them():
    env = gym.make(SYNTHETIC, action="item")
    assert evaluate(ppo(env, algorithm=MaskablePPO), SYNTHETIC).summary["disallowed"] == 0
    assert evaluate(ppo(env), SYNTHETIC).summary["disallowed"] > 0


def test_a_models_normalisation_is_applied():
    envs = VecNormalize(fairrec_gym.make_sb3_vec(SYNTHETIC, 4, observation="flat"))
    envs.obs_rms.mean += 1
    model = ppo(envs, "MlpPolicy")
    by_hand = evaluate(
        lambda o: model.predict(envs.normalize_obs(o), deterministic=True)[0], SYNTHETIC, observation="flat"
    )
    assert evaluate(model, SYNTHETIC).summary == by_hand.summary
