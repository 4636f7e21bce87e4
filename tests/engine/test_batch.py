"""The tuned paths against plain ones."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode
from stable_baselines3.common.vec_env import DummyVecEnv

import fairrec_gym
from fairrec_gym.engine.actions import catalogue as vector_actions
from tests.logs import SYNTHETIC, TASKS, synthetic

ROWS = 3


def short(task):
    return {"horizon": 5} | ({"visits": 2} if task == "-Platform" else {})


def assert_same_info(ours, theirs):
    assert {key for key in ours if not key.startswith("_") and ours[f"_{key}"].any()} == {
        key for key in theirs if not key.startswith("_")
    }
    for key in (key for key in theirs if not key.startswith("_")):
        valid = theirs[f"_{key}"]
        np.testing.assert_array_equal(ours[f"_{key}"], valid)
        if key == "final_info":
            assert_same_info(ours[key], theirs[key])
        else:
            np.testing.assert_equal(list(ours[key][valid]), list(theirs[key][valid]))


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
@pytest.mark.parametrize("action", ["vector", "item"])
@pytest.mark.parametrize("task", TASKS)
def test_the_native_batch_matches_single_environments_step_for_step(task, action, mode):
    keywords = {"action": action, **short(task)}
    native = gym.make_vec(synthetic(task), ROWS, autoreset_mode=mode, **keywords)
    plain = gym.make_vec(synthetic(task), ROWS, "sync", {"autoreset_mode": mode}, **keywords)
    assert type(native).__name__ == "FairRecVectorEnv"
    np.testing.assert_equal(native.reset(seed=7)[0], plain.reset(seed=7)[0])
    native.action_space.seed(0)
    for _ in range(30):
        actions = native.action_space.sample()
        (*ours, our_info), (*theirs, their_info) = native.step(actions), plain.step(actions)
        np.testing.assert_equal(ours, theirs)
        assert_same_info(our_info, their_info)


@pytest.mark.parametrize("task", TASKS)
def test_the_sb3_batch_matches_a_dummy_vec_env(task):
    ours = fairrec_gym.make_sb3_vec(synthetic(task), ROWS, **short(task))
    plain = DummyVecEnv([lambda: gym.make(synthetic(task), **short(task))] * ROWS)
    ours.seed(3), plain.seed(3)
    np.testing.assert_equal(ours.reset(), dict(plain.reset()))
    earned, rng = np.zeros(ROWS), np.random.default_rng(0)
    for _ in range(25):
        actions = rng.uniform(-1, 1, (ROWS, 105)).astype(np.float32)
        (observation, rewards, dones, infos), theirs = ours.step(actions), plain.step(actions)
        np.testing.assert_equal((observation, rewards, dones), (dict(theirs[0]), *theirs[1:3]))
        earned += rewards
        for row, (info, expected) in enumerate(zip(infos, theirs[3], strict=True)):
            if dones[row]:
                assert info.pop("episode")["r"] == pytest.approx(earned[row], abs=1e-5)
                earned[row] = 0
            np.testing.assert_equal(info | {"TimeLimit.truncated": False}, expected)


@pytest.mark.parametrize(
    "keywords", [{}, {"group_actions": False}, {"groups": "popularity", "group_count": 80}]
)
def test_the_chosen_item_is_the_plain_argmax(keywords, monkeypatch):
    monkeypatch.setattr(vector_actions, "SCORES_AT_ONCE", 2000)  # several blocks
    envs = gym.make_vec(SYNTHETIC, 5, **keywords)
    visible, users = envs.visible, envs.reset(seed=0)[1]["user"]
    seen = visible.ratings
    barred = [set(seen.item_rows[seen.user_rows == seen.users.row(user)]) for user in users]
    envs.action_space.seed(0)
    for _ in range(15):
        actions = envs.action_space.sample()
        shown = envs.step(actions)[-1]["item"]
        for z, item, taken in zip(actions.astype(float), shown, barred, strict=True):
            scores = visible.item_vectors @ z[:100] + (z[100:][visible.groups] if len(z) > 100 else 0)
            best = max(set(range(len(scores))) - taken, key=scores.__getitem__)
            assert scores[seen.items.row(item)] == pytest.approx(scores[best], abs=1e-5)
            assert seen.items.row(item) not in taken
            taken.add(seen.items.row(item))


def test_gymnasiums_episode_statistics_count_whole_episodes():
    envs = gym.wrappers.vector.RecordEpisodeStatistics(gym.make_vec(SYNTHETIC, 4))
    envs.reset(seed=0)
    for _ in range(31):
        envs.step(envs.action_space.sample())
    assert list(envs.length_queue) == [15] * 8
