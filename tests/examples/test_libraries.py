"""Each optional library, on the environments as docs/guides/libraries.md shows them."""

import gymnasium as gym
import numpy as np
import pytest
import torch

from fairrec_gym.wrappers import BatchedNumericInfo, MultiObjective, NumericInfo
from tests.logs import SYNTHETIC

pytestmark = pytest.mark.extras


@pytest.mark.parametrize("action", ["vector", "item", "candidate"])
def test_torchrl_makes_an_environment_by_its_id(action):
    from torchrl.envs import GymEnv, check_env_specs

    env = GymEnv(SYNTHETIC, action=action)
    check_env_specs(env)
    assert env.rollout(100).batch_size == (15,)


@pytest.mark.parametrize(
    ("mode", "wrap"), [("Disabled", lambda envs: envs), ("SameStep", BatchedNumericInfo)]
)
def test_torchrl_plays_a_batch_across_episodes(mode, wrap):
    from torchrl.envs import GymWrapper

    # Users leave at different steps here, so that rows are reset apart.
    envs = gym.make_vec("FairRec-Synthetic-Engagement-v0", 4, autoreset_mode=mode)
    env = GymWrapper(wrap(envs))
    env.set_seed(0)
    steps = env.rollout(70, break_when_any_done=False)
    done = steps["next", "done"][..., 0]
    assert steps["user"].shape == (4, 70, 100)
    assert (done.any(0) & ~done.all(0)).any()
    assert torch.equal(steps["progress"][:, 1:, 0] == 0, done[:, :-1])
    if mode == "Disabled":
        assert (steps["next", "progress"] > 0).all()


def test_torchrl_keeps_a_flat_last_observation_under_same_step_resets():
    from torchrl.envs import GymWrapper

    envs = gym.make_vec(SYNTHETIC, 2, autoreset_mode="SameStep", observation="flat")
    steps = GymWrapper(BatchedNumericInfo(envs)).rollout(20, break_when_any_done=False)
    progress = steps["next", "observation"][..., envs.batch.layout.columns["progress"]]
    assert progress[steps["next", "done"]].tolist() == [1, 1]


def test_minari_records_infos(tmp_path, monkeypatch):
    import minari

    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    env = minari.DataCollector(NumericInfo(gym.make(SYNTHETIC, action="item")), record_infos=True)
    hits = []
    for seed in range(2):
        env.reset(seed=seed)
        for _ in range(15):
            hits.append(env.step(env.action_space.sample(mask=env.unwrapped.action_masks()))[-1]["hit"])
    dataset = env.create_dataset("fairrec/random-v0")
    assert [hit for episode in dataset for hit in episode.infos["hit"][1:]] == hits
    assert list(dataset[1].infos["item_row"][1:]) == list(dataset[1].actions)
    assert dataset.recover_environment().reset(seed=1)[1]["user_row"] == dataset[1].infos["user_row"][0]


def test_gymnasium_turns_a_batch_into_tensors():
    envs = gym.wrappers.vector.NumpyToTorch(BatchedNumericInfo(gym.make_vec(SYNTHETIC, 2, action="item")))
    envs.reset(seed=0)
    for _ in range(17):
        observations, *_, info = envs.step(torch.tensor([4, 9]))
    assert isinstance(observations["user"], torch.Tensor)
    assert info["item_row"].tolist() == [4, 9]


def test_mo_gymnasiums_wrappers_take_the_vector_reward():
    from mo_gymnasium.wrappers import LinearReward, MORecordEpisodeStatistics
    from mo_gymnasium.wrappers.vector import MOSyncVectorEnv

    def make():
        return MultiObjective(gym.make(SYNTHETIC, fairness_weight=0.25))

    ours, plain = LinearReward(MORecordEpisodeStatistics(make()), np.array([0.75, 0.25])), make().env
    ours.reset(seed=0), plain.reset(seed=0)
    action, total = np.ones(105, np.float32), 0
    for _ in range(15):
        _, reward, _, _, info = ours.step(action)
        assert reward == pytest.approx(plain.step(action)[1], abs=1e-6)
        total += reward
    assert info["episode"]["r"] @ [0.75, 0.25] == pytest.approx(total, abs=1e-5)
    envs = MOSyncVectorEnv([make] * 3)
    envs.reset(seed=0)
    assert envs.step(envs.action_space.sample())[1].shape == (3, 2)
