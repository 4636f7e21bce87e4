import json
import shutil

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import fairrec_gym
from fairrec_gym import InputError, load_run, train
from tests.logs import CUSTOM, SYNTHETIC, small_log

pytestmark = pytest.mark.filterwarnings("ignore:This world has only")
FICKLE = f"{__name__}:Fickle"


class Fickle(fairrec_gym.Agent):
    """Shows popular items in the third tenth of its training, and unpopular ones otherwise."""

    def __init__(self, visible, seed=0, stop_at=2.0):
        super().__init__(visible, seed)
        self.sign, self.stop_at = -1, stop_at

    def learn(self, training):
        for _ in training.play(self.policy(), rows=10):
            done = training.steps_taken / training.steps
            self.sign = 1 if 0.25 < done < 0.35 else -1
            if done > self.stop_at:
                raise KeyboardInterrupt

    def policy(self):
        return lambda _, context: context.best(self.sign * self.visible.ratings.item_counts)

    def state(self):
        return {"sign": np.array(self.sign)}

    def restore(self, state):
        self.sign = int(state["sign"])


def test_the_best_checkpoint_on_validation_users_is_the_one_kept(tmp_path):
    run = train(FICKLE, SYNTHETIC, steps=1000, out=tmp_path)
    assert run.agent.sign == load_run(tmp_path).agent.sign == 1
    assert [point["steps"] for point in run.record["curve"]] == list(range(100, 1001, 100))
    assert run.evaluate("validation").summary["return"] == max(
        point["return"] for point in run.record["curve"]
    )
    assert [path.name for path in tmp_path.glob("checkpoint-*/*")] == ["weights.safetensors"]
    logs = EventAccumulator(str(next(tmp_path.glob("logs-*")))).Reload()
    assert [event.step for event in logs.Tensors("validation/return")] == list(range(100, 1001, 100))


def test_an_interrupted_run_keeps_its_best_checkpoint(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        train(FICKLE, SYNTHETIC, steps=1000, options={"stop_at": 0.6}, out=tmp_path)
    run = load_run(tmp_path)
    assert (run.agent.sign, run.record["finished"]) == (1, False)


def test_a_run_is_never_overwritten_unasked(tmp_path):
    train("quota", SYNTHETIC, out=tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="already holds a run"):
        train("mf", SYNTHETIC, out=tmp_path)
    with pytest.raises(KeyboardInterrupt):
        train(FICKLE, SYNTHETIC, steps=1000, options={"stop_at": 0}, out=tmp_path, overwrite=True)
    assert load_run(tmp_path).record["agent"] == "quota"
    train("mf", SYNTHETIC, out=tmp_path, overwrite=True)
    assert load_run(tmp_path).record["agent"] == "mf"
    assert sorted(path.name.split("-")[0] for path in tmp_path.glob("[!.]*")) == [
        "checkpoint",
        "logs",
        "notes.txt",
        "run.json",
    ]


def test_a_state_that_does_not_restore_the_agent_is_found_out(tmp_path):
    class Careless(fairrec_gym.Agent):
        sign, policy = -1, Fickle.policy

        def learn(self, training):
            self.sign = 1

        def state(self):
            return {}

    with pytest.raises(InputError, match="incomplete"):
        train(Careless, SYNTHETIC, out=tmp_path)


def test_two_runs_cannot_share_a_folder(tmp_path):
    class Crowded(Fickle):
        def learn(self, training):
            with pytest.raises(InputError, match="Another run is being trained"):
                train("mf", SYNTHETIC, out=tmp_path)
            self.sign = 1

    assert train(Crowded, SYNTHETIC, out=tmp_path).record["finished"]


def test_somebody_elses_folder_is_refused_even_when_asked(tmp_path):
    (tmp_path / "thesis.tex").write_text("mine")
    with pytest.raises(InputError, match="not by a run"):
        train("mf", SYNTHETIC, out=tmp_path, overwrite=True)


def test_a_moved_run_finds_its_world_or_says_what_it_lacks(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    small_log().to_csv("log.csv", index=False)
    expected = train("price", CUSTOM, ratings="log.csv", steps=64, out="run").evaluate().summary
    shutil.move("run", moved := tmp_path / "far" / "away")
    monkeypatch.chdir(moved)
    assert load_run(".").evaluate().summary == expected
    (tmp_path / "log.csv").rename("renamed.csv")
    with pytest.raises(InputError, match=r"log\.csv.*ratings="):
        load_run(".")
    assert load_run(".", ratings="renamed.csv").evaluate().summary == expected
    small_log()[1:].to_csv(tmp_path / "log.csv", index=False)
    with pytest.raises(InputError, match="data has changed"):
        load_run(".")


def test_a_damaged_or_newer_run_is_named_as_such(tmp_path):
    record = train("quota", SYNTHETIC, out=tmp_path).record
    (tmp_path / record["checkpoint"] / "weights.safetensors").write_bytes(b"spoilt")
    with pytest.raises(InputError, match="missing or damaged"):
        load_run(tmp_path)
    (tmp_path / "run.json").write_text(json.dumps(record | {"format": 9}))
    with pytest.raises(InputError, match=r"format 9\. Upgrade"):
        load_run(tmp_path)
    assert train("mf", SYNTHETIC, out=tmp_path, overwrite=True).record["finished"]


class Greedy(Fickle):
    def learn(self, training):
        envs = training.make_vec(1000)
        envs.reset()
        for _ in range(10):
            envs.step(np.zeros(1000, int))


class Cheat(Fickle):
    env_settings = {"horizon": 30}  # noqa: RUF012


class Lost(Fickle):
    def policy(self):
        return lambda _, context: context.best(np.nan)


class Forgetful(Fickle):
    state = fairrec_gym.Agent.state


@pytest.mark.parametrize(
    ("agent", "keywords", "message"),
    [
        (Greedy, {}, "took 5,000 steps of a budget of 100"),
        (Forgetful, {}, r"needs state\(\) and restore\(\)"),
        (Cheat, {}, "but not horizon"),
        (Lost, {}, "NaN"),
        (fairrec_gym.Agent, {}, "needs a method policy"),
        ("bandit", {"options": {"explore": "high"}}, "must be a number"),
        ("ppo", {"options": {"gamma": [0, 9]}}, "must be a number"),
        ("ppo", {"options": {"batch_size": 1}}, "cannot be built"),
        ("a2fair", {"options": {"seed": 1}}, "cannot be called"),
        ("bandit", {"users": "test"}, "learn from the train users"),
        ("bandit", {"options": {"explor": 1}}, "no option 'explor'. It has: explore, trust"),
        ("a2fair", {"options": {"explor": 1}}, "explor"),
        ("a2fair", {"device": "abacus"}, "device='abacus' cannot be used"),
        ("td3", {"options": {"buffer_size": 10**10}}, "GB are free"),
        ("quota", {"action": "vector"}, "needs action='item'"),
        ("qouta", {}, "Choose from: random"),
        ("os:system", {}, "neither a fairrec_gym.Agent"),
    ],
)
def test_what_would_give_a_wrong_result_is_refused(agent, keywords, message, tmp_path):
    with pytest.raises(InputError, match=message):
        train(agent, SYNTHETIC, steps=100, out=tmp_path / "run", **keywords)
    assert train("mf", SYNTHETIC, out=tmp_path / "run").record["finished"]


def test_a_stored_run_that_lacks_a_keyword_takes_its_default(tmp_path):
    expected = train("mf", "FairRec-Synthetic-Engagement-v0", out=tmp_path).evaluate().summary
    record = tmp_path / "run.json"
    newer = ('"titles"', '"tiring"', '"history"', '"simulator"', '"selection_shift"', '"liked"')
    lines = record.read_text().splitlines()
    record.write_text(
        "\n".join(line for line in lines if not line.strip().startswith(newer)).replace(",\n }", "\n }")
    )
    assert len(record.read_text().splitlines()) == len(lines) - len(newer)
    assert load_run(tmp_path).evaluate().summary == expected
