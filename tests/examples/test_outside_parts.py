"""The examples' reward, simulator and task, in this process. test_packaging.py takes them through a wheel."""

import hashlib
import importlib
import shutil
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import envs_registry
import fairrec_gym
from fairrec_gym import InputError, testing
from fairrec_gym.engine.rewards import REWARDS
from fairrec_gym.models import SIMULATORS
from tests.logs import CUSTOM, SYNTHETIC, small_log

EXAMPLES = Path(__file__).parents[2] / "examples"
CHURN = "my_task:FairRec-Synthetic-Churn-v0"
pytestmark = pytest.mark.filterwarnings("ignore:.*Overriding environment")


@pytest.fixture
def desk(tmp_path, monkeypatch):
    """A working folder with the examples in it. `desk(name, old, new)` edits one, and reloads it."""
    names = ("my_reward", "my_simulator", "my_task")
    for name in names:
        shutil.copy(EXAMPLES / f"{name}.py", tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)

    def edit(name, old, new):
        text = Path(f"{name}.py").read_text()
        assert old in text
        Path(f"{name}.py").write_text(text.replace(old, new) + "# edited\n")
        importlib.reload(sys.modules[name])

    yield edit
    for name in names:
        sys.modules.pop(name, None)


def steps(env_id, count=60, **keywords):
    env = gym.make(env_id, **keywords)
    env.reset(seed=0)
    env.action_space.seed(0)
    played = []
    for _ in range(count):
        observation, reward, done, _, info = env.step(env.action_space.sample())
        played.append(info | {"reward": reward, "eta": observation["diversity"][0]})
        if done:
            env.reset()
    return played


@pytest.mark.parametrize("name", envs_registry.TASKS)
def test_our_tasks_pass_the_check(name):
    keywords = {"horizon": 4} | ({"visits": 20} if name == "Launch" else {})
    testing.check_task("-".join(filter(None, ("FairRec-Synthetic", name, "v0"))), **keywords)


@pytest.mark.parametrize("name", REWARDS)
def test_our_rewards_pass_the_check(name):
    testing.check_reward(name)


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in SIMULATORS if name != "real"])  # It fits no log.
def test_our_simulators_pass_the_check(name):
    purchases = {"feedback": "implicit", "like_rate": 0.5, "exposure_skew": 1}
    keywords = {
        "bpmf-mnar": {"random_hit_rate": 0.2},
        "implicit": {
            "env_id": CUSTOM,
            "ratings": small_log().query("rating > 3")[["user", "item"]],
            **purchases,
        },
    }
    testing.check_simulator(name, **keywords.get(name, {}))


@pytest.mark.parametrize(("task", "scale", "offset"), [("", 1, 0), ("-Engagement", 0.5, 0.5)])
def test_a_reward_is_paid_on_the_tasks_scale_and_changes_nothing_else(desk, task, scale, offset):
    env_id = f"FairRec-Synthetic{task}-v0"
    for own, plain in zip(steps(env_id, reward="my_reward:fair_hits"), steps(env_id), strict=True):
        bonus = 4 * own["eta"] * own["fairness"] if own["hit"] else 0
        assert own.pop("reward") == pytest.approx(offset + scale * own["relevance"] * (1 + bonus), abs=1e-6)
        assert own.items() <= plain.items()


def test_a_rewards_episodes_add_up_for_sb3_and_a_disallowed_item_still_costs(desk):
    envs = fairrec_gym.make_sb3_vec(SYNTHETIC, 2, reward="my_reward:fair_hits", action="item", horizon=3)
    envs.reset()
    played = [envs.step(np.array([5, 5])) for _ in range(3)]
    assert played[1][1].tolist() == [-1, -1]
    assert played[2][3][0]["episode"]["r"] == pytest.approx(sum(step[1][0] for step in played))


HALF_AND_HALF = fairrec_gym.Weights(relevance=0.5, fairness=0.5)


def in_numpy(terms):
    return HALF_AND_HALF(terms)


def test_weights_of_ones_own_are_compiled_as_ours_are():
    expected = [step["reward"] for step in steps(SYNTHETIC, fairness_weight=0.5)]
    for reward in (f"{__name__}:HALF_AND_HALF", in_numpy):
        assert [step["reward"] for step in steps(SYNTHETIC, reward=reward)] == pytest.approx(expected)


@pytest.mark.slow
def test_a_simulator_answers_where_the_log_is_silent_and_has_keywords_of_its_own(desk):
    named = {"simulator": "my_simulator:Neighbours"}
    testing.check_simulator("my_simulator:Neighbours")
    pairs = list(
        zip(steps(SYNTHETIC, 300, action="item", **named), steps(SYNTHETIC, 300, action="item"), strict=True)
    )
    assert {own["rating"] == ours["rating"] for own, ours in pairs if ours["logged"]} == {True}
    assert {own["rating"] == ours["rating"] for own, ours in pairs if not ours["logged"]} == {True, False}
    worlds = [
        fairrec_gym.visible(SYNTHETIC, **more).fingerprint for more in ({}, named, named | {"neighbours": 3})
    ]
    assert len(set(worlds)) == 3
    random, quota, oracle = (
        fairrec_gym.train(agent, SYNTHETIC, **named).evaluate().summary["return"]
        for agent in ("random", "quota", "oracle")
    )
    assert random + 2 < quota < oracle
    for keywords, message in (
        ({"neighbours": 0}, "from 1 to 200"),
        ({"selection_shift": 1}, "not a keyword"),
    ):
        with pytest.raises(InputError, match=message):
            gym.make(SYNTHETIC, **named, **keywords)


@pytest.mark.slow
def test_an_edited_simulator_is_fitted_anew_and_refused_by_an_old_run(desk):
    before = steps(SYNTHETIC, simulator="my_simulator:Neighbours")
    fairrec_gym.train("mf", SYNTHETIC, simulator="my_simulator:Neighbours", out="run")
    desk("my_simulator", '"means": means,', '"means": means - 9,')
    after = steps(SYNTHETIC, simulator="my_simulator:Neighbours")
    assert (
        {step["rating"] for step in after if not step["logged"]} == {1} != {step["rating"] for step in before}
    )
    with pytest.raises(InputError, match="another version of my_simulator"):
        fairrec_gym.load_run("run")


@pytest.mark.slow
@pytest.mark.parametrize("module", ["my_reward", "my_simulator"])
def test_a_comment_changes_no_part_and_a_run_with_a_digest_of_its_text_opens(module, desk, monkeypatch):
    keywords = (
        {"reward": "my_reward:fair_hits"}
        if module == "my_reward"
        else {"simulator": "my_simulator:Neighbours"}
    )
    expected = fairrec_gym.train("mf", SYNTHETIC, out="run", **keywords).evaluate().summary
    with monkeypatch.context() as patch:
        patch.setattr(
            "fairrec_gym.records.user_code._digest", lambda _, __, text: hashlib.sha256(text).hexdigest()[:16]
        )
        fairrec_gym.train("mf", SYNTHETIC, out="by-text", **keywords)
    assert fairrec_gym.load_run("by-text").evaluate().summary == expected
    desk(module, "\nimport ", "\n# A comment\nimport  ")
    assert fairrec_gym.load_run("run").evaluate().summary == expected


@pytest.mark.slow
def test_a_tasks_state_closes_groups_is_observed_and_follows_an_edit(desk):
    def starve():
        """Shows the first group alone. Gives the last observation, and how many groups are left."""
        env = gym.make(CHURN, action="item", starved_after=4).unwrapped
        env.reset(seed=0)
        groups = env.visible.groups
        for _ in range(4):
            observation = env.step(np.flatnonzero(env.action_masks() & (groups == 0))[0])[0]
        left = set(groups[env.action_masks()])
        assert (env.step(np.flatnonzero(groups == 1)[-1])[-1]["group"] == 1) == (1 in left)
        return observation["hunger"].tolist(), len(left)

    assert starve() == ([0, 1, 1, 1, 1], 1)
    testing.check_task(CHURN, horizon=3)
    mf, quota = (fairrec_gym.train(agent, CHURN, out=agent).evaluate() for agent in ("mf", "quota"))
    assert mf.summary["disallowed"] == 0 and mf.summary["disparity"] > 0.4 > 0.01 > quota.summary["disparity"]
    assert (
        fairrec_gym.train("item-ranker", CHURN, steps=640).evaluate().summary["return"] > mf.summary["return"]
    )
    desk("my_task", "\nimport ", "\n# A comment\nimport ")
    assert fairrec_gym.load_run("mf").evaluate().summary == mf.summary
    desk("my_task", "+ 1 / self.limit", "+ 0.5 / self.limit")
    assert starve() == ([0, 0.5, 0.5, 0.5, 0.5], 5)
    with pytest.raises(InputError, match="another version of my_task"):
        fairrec_gym.load_run("mf")
