"""What any task can add to its observations and results, and users who return."""

import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

import fairrec_gym
from fairrec_gym import CandidateFeature, InputError, testing
from fairrec_gym.engine.batch import Batch
from fairrec_gym.envs.scenario import Scenario
from fairrec_gym.experiments.bench import bench
from fairrec_gym.tasks.floors import Promises
from fairrec_gym.tasks.platform import Platform
from tests.logs import small_log, synthetic

MOVING = "moving_groups:FairRec-Synthetic-MovingGroups-v0"
CYCLE = "FairRec-Custom-Cycle-v0"
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:This world has only")]


@pytest.fixture(autouse=True)
def examples(monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path, str(Path(__file__).parents[2] / "examples")])


class Alive(fairrec_gym.Task):
    def fairness_metric(self, groups, horizon):
        return "suppliers_alive"


class Cycle(Platform):
    replays: bool = False

    def schedule(self):
        return fairrec_gym.ShuffledCycle(self.visits, test_episodes=2, repeats=self.replays)


for task in (Alive, Cycle):
    fairrec_gym.register_task(task, groups="popularity")


@pytest.mark.parametrize("use", [testing.check_task, lambda env_id: fairrec_gym.train("quota", env_id)])
def test_a_task_cannot_lead_with_a_metric_that_it_lacks(use):
    with pytest.raises(InputError, match=r"Alive.fairness_metric\(\) gives 'suppliers_alive'.*own_metrics"):
        use(synthetic("-Alive"))


@pytest.mark.parametrize("action", ["candidate", "item"])
def test_each_slot_shows_the_feature_of_its_item(action):
    env = gym.make(MOVING, action=action).unwrapped
    counts = env.visible.ratings.item_counts
    showings = counts / counts.sum() * 20 * 15
    seen, _ = env.reset(seed=0)
    for step in range(300):
        if step % 15 == 0:
            popular = showings > np.sort(showings)[640]
        context = env.context()
        items = np.arange(len(counts)) if action == "item" else context.candidates[0]
        assert seen["candidate_popular"].tolist() == popular[items].tolist()
        assert seen["progress"] == pytest.approx(step / 300)
        choice = context.allowed[0, items].argmax() if action == "item" else step % 20
        seen, *_, info = env.step(choice)
        assert info["cost"] == popular[items[choice]]
        showings[items[choice]] += 1
    assert (popular & (counts <= np.sort(counts)[640])).any()


def test_the_example_leads_with_its_own_metric_and_has_curves(tmp_path):
    testing.check_task(MOVING, horizon=2, visits=3)
    avoiding = fairrec_gym.evaluate(sys.modules["moving_groups"].avoid_popular, MOVING)
    greedy = fairrec_gym.evaluate(lambda seen: seen["candidate_relevance"].argmax(1), MOVING)
    assert avoiding.summary["return"] > greedy.summary["return"]
    last = avoiding.steps.groupby("episode")["turnover"].last()
    assert list(avoiding.summary)[:3] == ["return", "precision", "turnover"]
    assert avoiding.summary["turnover"] == pytest.approx(last.mean())
    assert avoiding.progress["turnover"].iloc[0] == pytest.approx(0, abs=0.01) and "turnover=0." in repr(
        avoiding
    )

    report = bench(MOVING, ["quota"], seeds=1, workers=1, out=tmp_path, horizon=3).report
    assert (
        "Turnover" in (tmp_path / "leaderboard.md").read_text() and "Over the episode" in report.read_text()
    )
    curves = pd.read_csv(next(tmp_path.rglob("*episode.csv")))
    assert list(curves) == ["agent", "visit", "turnover", "cost"] and curves["visit"].tolist() == [
        *range(1, 21)
    ]


@pytest.mark.parametrize(
    "observed", [{"owed": CandidateFeature("group")}, {"candidate_owed": CandidateFeature("supplier")}]
)
def test_a_feature_must_be_of_an_item_or_a_group_and_be_named_for_candidates(observed, monkeypatch):
    monkeypatch.setattr(Promises, "observed", lambda visible: observed)
    with pytest.raises(InputError, match='must be of "item" or "group", and be named candidate_NAME'):
        gym.make(synthetic("-Floors"))


@pytest.mark.parametrize(
    ("recorded", "message"),
    [
        (lambda self: {"pace": self.pace}, r"records 'pace' in the shape \(128, 1\), and not \(rows,\)"),
        (lambda self: {"cost": self.pace[:, 0]}, "records 'cost', which every step has already"),
    ],
)
def test_a_record_is_one_number_for_each_row_under_a_new_name(recorded, message, monkeypatch):
    monkeypatch.setattr(Promises, "recorded", recorded)
    with pytest.raises(InputError, match=message):
        fairrec_gym.evaluate(lambda seen: seen["candidate_owed"].argmax(1), synthetic("-Floors"), visits=2)


def test_steps_have_their_visit_and_cost():
    result = fairrec_gym.train("mf", synthetic("-Platform"), horizon=3, visits=5).evaluate()
    steps = result.steps
    assert steps["visit"].tolist() == (steps.groupby("episode").cumcount() // 3 + 1).tolist()
    assert steps["cost"].mean() == pytest.approx(result.summary["cost"]) and result.progress is None


@pytest.mark.parametrize("agent", ["quota", "mf", "random-candidate"])
@pytest.mark.parametrize("slate_size", [1, 2])
def test_a_user_who_returns_is_not_shown_an_item_again(agent, slate_size):
    keywords = {"ratings": small_log(), "visits": 70, "horizon": 3, "slate_size": slate_size}
    fresh, again = (
        fairrec_gym.train(agent, CYCLE, replays=flag, **keywords).evaluate() for flag in (False, True)
    )
    assert not fresh.steps.duplicated(["episode", "user", "item"]).any() and not fresh.summary["disallowed"]
    assert again.steps.duplicated(["episode", "user", "item"]).mean() > 0.2


def test_only_a_users_own_items_of_this_episode_are_barred():
    scenario = Scenario.of(CYCLE, ratings=small_log(), visits=70, horizon=2, action="item", users="test")
    batch = Batch(scenario.world, 1)
    for _ in range(2):
        batch.reset()
        offered, shown = {}, {}
        for _ in range(140):
            context = batch.context()
            [user], [allowed] = context.users, context.allowed
            expected = offered.setdefault(user, set(np.flatnonzero(allowed))) - shown.setdefault(user, set())
            assert set(np.flatnonzero(allowed)) == expected and context.history.shape == (1, 5)
            shown[user].add(min(expected))
            batch.step([min(expected)])
        assert all(
            min(offered[user]) == np.setdiff1d(np.arange(60), rated(scenario, user))[0] for user in offered
        )
        assert max(map(len, shown.values())) >= 6


def rated(scenario, user):
    ratings = scenario.visible.ratings
    return ratings.item_rows[ratings.user_rows == user]
