"""What is scored is what was trained: this code, these weights, this task and world."""

import json
import os
import stat
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3 import PPO, TD3
from stable_baselines3.common.vec_env import VecNormalize

import fairrec_gym
from fairrec_gym import InputError, evaluate, load_run, make_sb3_vec, train
from fairrec_gym.agents import A2Fair
from fairrec_gym.baselines.rerank import Quota
from fairrec_gym.experiments.bench import bench
from fairrec_gym.settings import PlaySettings
from tests.experiments.sweeps import FAIRREC
from tests.harness import mistakes
from tests.logs import SYNTHETIC, synthetic

SHORT = {"horizon": 3}
MODELS = {
    "A2Fair": lambda env: A2Fair(env, learning_starts=8, steps_per_update=8, seed=0),
    "PPO": lambda env: PPO(
        "MultiInputPolicy", env, n_steps=8, batch_size=8, n_epochs=1, seed=0, device="cpu"
    ),
    "TD3": lambda env: TD3(
        "MultiInputPolicy", env, buffer_size=64, policy_kwargs={"net_arch": [8]}, seed=0, device="cpu"
    ),
}


class Idle(mistakes.Stored):
    def learn(self, training):
        for _ in training.play(self.policy()):
            pass


@pytest.mark.parametrize(
    ("agent", "options", "message"),
    [
        ("stable_baselines3:PPO", {"num_envs": 16}, "PPO made no update in .* steps.*Raise the budget"),
        ("a2fair", {}, "made no update"),
        (Idle, {}, "Idle made no update in 1,024 steps"),
        (mistakes.ForgetsItsCounts, {}, r"state\(\) is incomplete"),
    ],
)
@pytest.mark.slow
def test_a_run_that_fails_a_check_is_not_finished_and_has_no_score(agent, options, message, tmp_path):
    for out in (None, tmp_path):
        with pytest.raises(InputError, match=message):
            train(agent, SYNTHETIC, steps=1000, options=options, out=out, **SHORT)
    assert not json.loads((tmp_path / "run.json").read_bytes())["finished"]
    with pytest.raises(InputError, match=message):
        load_run(tmp_path)
    assert train("mf", SYNTHETIC, out=tmp_path).record["finished"]


class SeededByItsPlays(mistakes.Stored):
    sign, plays = -1, 0

    def learn(self, training):
        self.sign, self.sums[0] = 1, 1

    def policy(self):
        self.plays += 1
        rng = np.random.default_rng(self.plays)
        return lambda _, context: context.best(self.sign * self.scores(context.users) + 0.1 * rng.random(800))


def test_an_incomplete_state_shows_through_noise_that_differs_from_play_to_play():
    with pytest.raises(InputError, match="incomplete"):
        train(SeededByItsPlays, SYNTHETIC, **SHORT)


class Constrained(mistakes.Stored):
    """Ignores the groups for half of its training, and then keeps to them, at a cost in relevance."""

    env_settings = {"reward": "relevance"}  # noqa: RUF012

    def learn(self, training):
        for _ in training.play(self.policy()):
            self.counts[0] = training.steps_taken > training.steps / 2

    def policy(self):
        return (
            super().policy()
            if self.counts[0]
            else lambda _, context: context.best(self.scores(context.users))
        )


class ByItsOwnRule(Constrained):
    def checkpoint_score(self, validation):
        return validation["precision"]


def test_the_checkpoint_is_chosen_by_return_unless_the_agent_has_a_rule():
    by_return, own = (
        train(agent, synthetic("-Popularity"), steps=256) for agent in (Constrained, ByItsOwnRule)
    )
    for run, metric, is_fair in ((by_return, "return", 1), (own, "precision", 0)):
        assert run.agent.counts[0] == is_fair
        assert run.evaluate("validation").summary[metric] == max(
            point[metric] for point in run.record["curve"]
        )


@pytest.mark.parametrize("name", ["drr", "fairrec", "a2fair", "bandit", "linucb", "ppo", "item-ranker"])
def test_our_learners_choose_by_their_own_reward(name):
    from fairrec_gym.harness.registry import agent_class

    assert (
        agent_class(name).checkpoint_score(
            SimpleNamespace(visible=SimpleNamespace(play=PlaySettings())), {"return": 1, "reward": 2}
        )
        == 2
    )


@pytest.fixture
def register(monkeypatch):
    def copy_of_plain(env_id, keywords=None, **more):
        spec = gym.spec(SYNTHETIC)
        kwargs = spec.kwargs | (keywords or {})
        monkeypatch.setitem(gym.registry, env_id, type(spec)(env_id, spec.entry_point, kwargs=kwargs, **more))

    return copy_of_plain


@pytest.mark.parametrize(
    ("more", "name"),
    [
        ({"additional_wrappers": (gym.wrappers.ClipReward.wrapper_spec(max_reward=0),)}, "ClipReward"),
        ({"max_episode_steps": 3}, "TimeLimit"),
    ],
)
def test_an_id_with_wrappers_is_not_played_without_them(register, more, name, tmp_path):
    register("Wrapped-v0", **more)
    for call in (
        lambda: train("mf", "Wrapped-v0"),
        lambda: evaluate(Quota(fairrec_gym.visible(SYNTHETIC)), "Wrapped-v0"),
        lambda: bench("Wrapped-v0", "mf", seeds=1, out=tmp_path),
    ):
        with pytest.raises(InputError, match=f"registered with {name}.*as a task or a reward"):
            call()


@pytest.mark.slow
def test_an_id_with_other_keywords_keeps_them_and_its_name(register, tmp_path):
    register("Short-v0", {"horizon": 2})
    (row,) = bench("Short-v0", "quota", seeds=1, workers=1, out=tmp_path).results.to_dict("records")
    assert (row["env"], row["return"]) == (
        "Short-v0",
        train("quota", SYNTHETIC, horizon=2).evaluate().summary["return"],
    )


@pytest.mark.parametrize("keywords", [{"task": "engagement"}, {"dataset": "coat"}])
@pytest.mark.parametrize("make", [gym.make, gym.make_vec])
def test_a_keyword_cannot_put_another_task_under_an_id(make, keywords):
    with pytest.raises(InputError, match="chosen by the environment's id"):
        make(SYNTHETIC, **keywords)


def test_a_policy_is_played_in_its_agents_world():
    agent = Quota(fairrec_gym.visible(SYNTHETIC, world_seed=1))
    policy, expected = agent.policy(), evaluate(agent, SYNTHETIC)
    for keywords in ({}, {"action": "item"}):
        result = evaluate(policy, SYNTHETIC, **keywords)
        assert (result.summary, result.fingerprint) == (expected.summary, expected.fingerprint)
    with pytest.raises(InputError, match="of world_seed=1, and would be played with world_seed=0"):
        evaluate(lambda observation, context: policy(observation, context), SYNTHETIC, action="item")
    model = MODELS["PPO"](gym.make(SYNTHETIC, world_seed=1))
    with pytest.raises(InputError, match="of world_seed=1"):
        evaluate(lambda observation: model.predict(observation)[0], SYNTHETIC)


@pytest.mark.parametrize("name", MODELS)
def test_a_saved_model_keeps_its_normalisation_however_it_is_loaded(name, tmp_path):
    def envs():
        return make_sb3_vec(SYNTHETIC, 2, **SHORT)

    normalised = VecNormalize(envs())
    model = MODELS[name](normalised).learn(32)
    model.save(tmp_path / "model")
    by_hand = evaluate(
        lambda o: model.predict(normalised.normalize_obs(o), deterministic=True)[0], SYNTHETIC, **SHORT
    )
    for env in (None, envs(), VecNormalize(envs())):
        loaded = type(model).load(tmp_path / "model", env, device="cpu")
        assert evaluate(loaded, SYNTHETIC).summary == by_hand.summary
    loaded.save(tmp_path / "again")
    assert evaluate(type(model).load(tmp_path / "again", device="cpu"), SYNTHETIC).summary == by_hand.summary


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize(
    ("keywords", "message"),
    [({"users": "test"}, "trained on the test users"), ({"weights": "size"}, "several worlds")],
)
def test_a_saved_model_remembers_all_that_it_learned_from(name, keywords, message, tmp_path):
    model = MODELS[name](gym.make(SYNTHETIC))
    for more in (keywords, {}):
        model.set_env(gym.make(SYNTHETIC, **more))
        model.learn(8)
    model.save(tmp_path / "model")
    for env in (None, gym.make(SYNTHETIC)):
        with pytest.raises(InputError, match=message):
            evaluate(type(model).load(tmp_path / "model", env, device="cpu"), SYNTHETIC)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda env: gym.wrappers.TransformAction(env, lambda action: -action, None),
        lambda env: gym.wrappers.TransformObservation(env, lambda seen: seen / 2, None),
        gym.wrappers.NormalizeObservation,
    ],
)
def test_a_model_that_learned_through_a_wrapper_is_not_scored_without_it(wrap, tmp_path):
    env = wrap(gym.make(SYNTHETIC, observation="flat"))
    PPO("MlpPolicy", env, n_steps=8, batch_size=8, device="cpu").learn(8).save(tmp_path / "model")
    with pytest.raises(InputError, match=f"through {type(env).__name__}. Evaluate a function"):
        evaluate(PPO.load(tmp_path / "model", device="cpu"), SYNTHETIC)


AGENT = """
import fairrec_gym

class Mine(fairrec_gym.Agent):
    def policy(self):
        from lab.scoring import SIGN
        return lambda _, context: context.best(SIGN * self.visible.ratings.item_counts)
"""


@pytest.mark.slow
def test_only_an_edit_that_matters_to_the_agent_or_to_what_it_imports_is_refused(tmp_path):
    def fairrec(line):
        return subprocess.run([*FAIRREC, *line.split()], cwd=tmp_path, capture_output=True, text=True)

    (tmp_path / "lab").mkdir()
    files = {
        "mine.py": AGENT,
        "lab/scoring.py": "from .signs import SIGN",
        "lab/signs.py": "SIGN = 1",
        "other.py": "",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    sweep = f"bench --env {SYNTHETIC} --agents mine:Mine --workers 1 --set horizon=2 --out sweep --seeds"
    assert (
        fairrec(f"train mine:Mine --env {SYNTHETIC} --out run").returncode
        == fairrec(f"{sweep} 1").returncode
        == 0
    )
    (tmp_path / "other.py").write_text("unrelated = True")
    (tmp_path / "mine.py").write_bytes(f'"""Mine."""  # at last{AGENT}'.replace("\n", "\r\n").encode())
    assert fairrec(f"{sweep} 1").returncode == 0
    (tmp_path / "mine.py").write_text(f"{AGENT}\nclass Another(Mine): pass")
    assert fairrec("evaluate run").returncode == 0
    (tmp_path / "mine.py").write_text(AGENT)
    (tmp_path / "lab/signs.py").write_text("SIGN = -1")
    assert "another version of lab.signs. Delete" in fairrec(f"{sweep} 2").stderr
    (tmp_path / "mine.py").write_text(AGENT.replace("SIGN *", "2 * SIGN *"))
    assert "another version of lab.signs, mine. Put that version back" in fairrec("evaluate run").stderr


SCRIPT = """
import fairrec_gym
SIGN = {sign}
class Mine(fairrec_gym.Agent):
    def policy(self):
        return lambda _, context: context.best(SIGN * self.visible.ratings.item_counts)
{call}
"""


@pytest.mark.slow
def test_in_a_script_only_what_the_agent_uses_must_stay(tmp_path):
    def run(sign, call):
        (tmp_path / "script.py").write_text(SCRIPT.format(sign=sign, call=call))
        return subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True)

    assert run(1, f"fairrec_gym.train(Mine, {SYNTHETIC!r}, out='run')").returncode == 0
    assert run(1, "fairrec_gym.load_run('run')").returncode == 0
    assert "another version of __main__" in run(-1, "fairrec_gym.load_run('run')").stderr


def test_a_checkpoint_with_a_zeroed_block_is_refused(tmp_path):
    train(mistakes.Honest, SYNTHETIC, steps=640, out=tmp_path, **SHORT)
    (path,) = tmp_path.glob("checkpoint-*/*")
    whole = path.read_bytes()
    path.write_bytes(whole[:-5000] + bytes(4096) + whole[-904:])
    with pytest.raises(InputError, match=r"damaged.*not those that were saved"):
        load_run(tmp_path)


def test_a_runs_files_have_the_umasks_mode(tmp_path):
    before = os.umask(0o027)
    try:
        train("quota", SYNTHETIC, out=tmp_path, horizon=1)
    finally:
        os.umask(before)
    (weights,) = tmp_path.glob("checkpoint-*/*")
    modes = [stat.S_IMODE(path.stat().st_mode) for path in (weights, weights.parent, tmp_path / "run.json")]
    assert modes == [0o640, 0o750, 0o640]


def test_a_full_disk_leaves_a_folder_that_can_be_used(tmp_path, monkeypatch):
    def full(path, *_):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(Path, "replace", full)
        train("mf", SYNTHETIC, out=tmp_path)
    assert [path.name for path in tmp_path.iterdir() if path.name != ".lock"] == []
    assert train("mf", SYNTHETIC, out=tmp_path).record["finished"]


WRITER = f"""
import fairrec_gym, gymnasium
from fairrec_gym.baselines.rerank import Quota
from tests.harness.mistakes import FineTunes

def quota(visible):
    return fairrec_gym.evaluate(Quota(visible), {SYNTHETIC!r}).summary

shared = fairrec_gym.visible({SYNTHETIC!r})
before = quota(shared)
FineTunes(shared)
assert len(fairrec_gym.train(FineTunes, {SYNTHETIC!r}).evaluate().users) == len(shared.splits["test"]) < 400
FineTunes.__init__.__wrapped__(FineTunes(shared), gymnasium.make({SYNTHETIC!r}).unwrapped.visible)
assert quota(shared) == quota(fairrec_gym.visible({SYNTHETIC!r})) == before
"""


@pytest.mark.slow
def test_writing_to_the_visible_arrays_neither_crashes_nor_reaches_another_agent(tmp_path):
    paths = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(Path(__file__).parents[2])]))
    env = os.environ | {"PYTHONPATH": paths}
    done = subprocess.run(
        [sys.executable, "-c", WRITER], cwd=tmp_path, env=env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
