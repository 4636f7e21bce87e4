import pickle
import subprocess
import sys
import warnings
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import psutil
import pytest
from gymnasium.error import ResetNeeded
from gymnasium.utils.env_checker import check_env, data_equivalence
from stable_baselines3.common.env_checker import check_env as sb3_check_env

import envs_registry
import fairrec_gym
from fairrec_gym import InputError
from tests.logs import CUSTOM, SMALL_LAUNCH, SYNTHETIC, small_log


@pytest.fixture
def keywords_for(real_data, full_matrix, tmp_path, monkeypatch):
    def prepare(env_id):
        dataset = envs_registry.PRESETS[env_id]["dataset"]
        if dataset == "custom":
            return {"ratings": small_log()}
        if dataset == "yahoo-r3":  # It has no public copy, so these are files of its shape.
            log, folder = small_log().astype(int), tmp_path / dataset
            folder.mkdir()
            for part, rows in (("train", log[:-200]), ("test", log[-200:])):
                rows.to_csv(
                    folder / f"ydata-ymusic-rating-study-v1_0-{part}.txt", sep="\t", header=False, index=False
                )
            monkeypatch.setenv("FAIRREC_DATA", str(tmp_path))
        elif dataset not in ("synthetic", "kuairec", "jester"):
            real_data(dataset)
        return {}

    return prepare


@pytest.mark.parametrize("action", ["vector", "item"])
@pytest.mark.parametrize("env_id", envs_registry.PRESETS)
def test_both_checkers_pass_without_warnings(env_id, action, keywords_for):
    keywords = keywords_for(env_id)
    if "Launch" in env_id:
        action = action.replace("vector", "candidate")
        if env_id.split("-")[1] in (
            "Custom",
            "YahooR3",
            "Coat",
            "KuaiRec",
            "Jester",
        ):  # These logs are small.
            keywords |= SMALL_LAUNCH
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.filterwarnings("ignore", ".*Popularity-v0 is out of date")
        env = gym.make(env_id, action=action, **keywords).unwrapped
        check_env(env)
        sb3_check_env(env)
    assert env.reset(seed=0)[0] in env.observation_space


def test_the_flat_observation_is_gymnasiums_flattening():
    flat, parts = (gym.make("FairRec-Synthetic-Engagement-v0", observation=form) for form in ("flat", "dict"))
    flattened = gym.wrappers.FlattenObservation(parts)
    action = np.linspace(-1, 1, 105)
    assert flat.observation_space == flattened.observation_space
    assert data_equivalence(flat.reset(seed=1), flattened.reset(seed=1), exact=True)
    assert data_equivalence(flat.step(action), flattened.step(action), exact=True)


def test_an_observation_is_never_written_again():
    env = gym.make(SYNTHETIC, observation="flat")
    first, _ = env.reset(seed=0)
    copy = first.copy()
    env.step(env.action_space.sample())
    np.testing.assert_array_equal(first, copy)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"horizn": 3}, "'horizn' is not a keyword.*horizon"),
        ({"visits": 3}, "'visits' is not a keyword"),
        ({"reward": "fair"}, "adaptive, relevance, fairness, fairrec"),
        ({"action": "items"}, "vector, item"),
        ({"users": "all"}, "train, validation, test"),
        ({"protocol": "paper"}, "strict, published"),
        ({"encoder": "svd"}, "pmf, bpr, ile, als"),
        ({"groups": "genres"}, "geometric, popularity, genre"),
        ({"group_actions": "no"}, "True, False"),
        ({"horizon": 0}, "whole number from 1"),
        ({"horizon": 2.5}, "whole number"),
        ({"horizon": 900}, "A visit needs 900 items"),
        ({"fairness_weight": float("nan")}, "from 0 to 1"),
        ({"weights": [1, 2]}, "5 numbers"),
        ({"weights": [1, 1, 1, 1, 0]}, "weight of 'group 5'"),
        ({"weights": {"nobody": 2}}, "'nobody'.*'group 1'"),
        ({"liked": 3}, "FairRec-Custom-v0"),
    ],
)
def test_a_wrong_keyword_or_value_names_the_right_ones(keywords, message):
    with pytest.raises(InputError, match=message):
        gym.make(SYNTHETIC, **keywords)


@pytest.mark.parametrize(
    ("mode", "action", "message"),
    [
        ("vector", np.full(105, np.nan), "NaN"),
        ("vector", np.zeros(100), "105 numbers"),
        ("item", -1, "from 0 to"),
        ("item", 10**6, "from 0 to"),
        ("item", 1.5, "whole number"),
    ],
)
def test_a_bad_action_raises_and_costs_nothing(mode, action, message):
    env = gym.make(SYNTHETIC, action=mode).unwrapped
    env.reset(seed=0)
    with pytest.raises(InputError, match=message):
        env.step(action)
    assert env.context().step[0] == 0


def test_stepping_outside_an_episode_raises():
    env = gym.make(SYNTHETIC, horizon=1, action="item").unwrapped
    with pytest.raises(ResetNeeded):
        env.step(0)
    env.reset()
    assert env.step(0)[2:4] == (True, False)
    with pytest.raises(ResetNeeded):
        env.step(1)


def test_reset_picks_a_user_of_its_own_split_only():
    env = gym.make(SYNTHETIC)
    visible = fairrec_gym.visible(SYNTHETIC)
    trained, tested = (visible.user_ids[visible.splits[split][0]] for split in ("train", "test"))
    assert env.reset(options={"user": int(trained)})[1] == {"user": trained}
    with pytest.raises(InputError, match="is a test user"):
        env.reset(options={"user": tested})
    with pytest.raises(InputError, match="no user 'nobody'"):
        env.reset(options={"user": "nobody"})


@pytest.mark.parametrize(("users", "starts"), [("train", 4), ("validation", 1), ("test", 1)])
def test_only_training_users_start_from_changing_histories(users, starts):
    env = gym.make(SYNTHETIC, users=users)
    visible = env.unwrapped.visible
    rows = visible.splits[users]
    busiest = visible.user_ids[rows[np.diff(visible.ratings.user_starts)[rows].argmax()]]
    histories = {env.reset(seed=s, options={"user": busiest})[0]["history"].tobytes() for s in range(4)}
    assert len(histories) == starts


def test_render_shows_titles_as_plain_text():
    log = small_log()
    env = gym.make(
        CUSTOM, ratings=log, titles={i: f"\x1b[2JBook {i}" for i in log["item"]}, render_mode="ansi"
    )
    env.reset(seed=0)
    info = env.step(env.action_space.sample())[-1]
    assert f"[2JBook {info['item']} [group {info['group'] + 1}] rated {info['rating']:g}" in env.render()
    assert "\x1b" not in env.render()


def test_a_cached_world_loads_neither_torch_nor_pandas():
    gym.make(SYNTHETIC)
    code = f"import sys, gymnasium; gymnasium.make('fairrec_gym:{SYNTHETIC}').reset(); print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert "fairrec_gym.engine.step" in loaded
    assert not {"torch", "pandas"} & set(loaded)


def test_a_batch_too_large_for_memory_is_refused_before_it_is_allocated(monkeypatch):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=8 * 10**9))
    with pytest.raises(InputError, match=r"num_envs=65,536 .* GB are free. Use [\d,]+ or fewer"):
        gym.make_vec(SYNTHETIC, 65536, groups="popularity", group_count=800)


@pytest.mark.parametrize("action", ["vector", "candidate"])
def test_a_copy_of_an_environment_plays_on_as_the_original_does(action):
    env = gym.make("FairRec-Synthetic-Engagement-v0", action=action, patience=9).unwrapped
    env.reset(seed=0)
    env.action_space.seed(0)
    env.step(env.action_space.sample())
    copy, actions = pickle.loads(pickle.dumps(env, 5)), [env.action_space.sample() for _ in range(5)]
    assert data_equivalence([copy.step(a) for a in actions], [env.step(a) for a in actions], exact=True)
