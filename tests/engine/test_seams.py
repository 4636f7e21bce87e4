"""Availability, schedules and forms of action, each through a part from outside the package."""

import pickle
import sys
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import gymnasium as gym
import numpy as np
import pytest

import fairrec_gym
from fairrec_gym import InputError, testing
from fairrec_gym.engine.actions import ACTION_FORMS
from fairrec_gym.engine.actions.form import ActionForm, choice_space, choices
from fairrec_gym.engine.availability import Availability, Closures
from fairrec_gym.envs.scenario import Scenario
from fairrec_gym.experiments.bench import bench
from fairrec_gym.harness.rollout import deal, play
from tests.experiments.sweeps import in_this_process
from tests.logs import SYNTHETIC

ROOT = Path(__file__).parents[2]
STOCK = "stock:FairRec-Synthetic-Stock-v0"
pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def examples(monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path, str(ROOT / "examples")])


@pytest.mark.parametrize("slate_size", [1, 3])
@pytest.mark.parametrize("action", ACTION_FORMS)
def test_an_item_is_on_offer_until_its_stock_runs_out(action, slate_size):
    env = gym.make(STOCK, action=action, slate_size=slate_size, stock=2, horizon=3)
    env.action_space.seed(0)
    choice = env.action_space.sample()  # The same action sells the same items out.
    for episode in range(2):
        env.reset(seed=0)
        env = pickle.loads(pickle.dumps(env))
        sold, done = Counter(), False
        while not done:
            context = env.unwrapped.context()
            sold_out = [item for item, count in sold.items() if count == 2]
            assert not context.allowed[0, sold_out].any()
            assert context.candidates is None or context.allowed[0, context.candidates[0]].all()
            _, _, done, _, info = env.step(choice)
            items = [env.unwrapped.visible.ratings.items.row(id_) for id_ in np.ravel(info["item"])]
            for item, group in zip(items, np.ravel(info["group"]), strict=True):
                assert group == -1 or item not in sold_out
                assert group >= 0 or action in ("item", "candidate")  # These can name an item twice.
            sold.update(np.compress(np.ravel(info["hit"]), items).tolist())
        assert max(sold.values()) == 2, episode


def test_stock_is_kept_in_train_and_bench(tmp_path, no_report, monkeypatch):
    in_this_process(monkeypatch)
    testing.check_task(STOCK, horizon=2, visits=3)
    result = fairrec_gym.train("bandit", STOCK, steps=2000, stock=1, horizon=3).evaluate()
    assert result.steps.query("hit").groupby(["episode", "item"]).size().max() == 1
    assert result.summary["disallowed"] == 0
    rows = bench(STOCK, ["top-rated"], seeds=1, out=tmp_path, vary={"stock": [1, 1000]}, horizon=3).results
    scarce, plenty = rows.query("agent == 'top-rated'")["distinct_items"]
    assert scarce > 2 * plenty


def test_what_any_part_closes_is_closed():
    first, second = np.zeros((2, 1, 3), bool)
    closures = Closures([Availability(first), Availability(), Availability(second)], offers=None)
    first[0, 0] = second[0, 2] = True
    closures.update()
    assert closures.availability.closed_items.tolist() == [[True, False, True]]


class Misshapen(NamedTuple):
    closed: np.ndarray

    @classmethod
    def start(cls, task, world, rows):
        return cls(np.zeros((rows, 3), bool))

    def availability(self):
        return Availability(closed_items=self.closed)


class Short(fairrec_gym.Task):
    mechanics = (Misshapen,)


class Regulars(fairrec_gym.Task):
    visits = 400

    def schedule(self):
        return fairrec_gym.ShuffledCycle(self.visits, test_episodes=2)


class Keys(NamedTuple):
    draw: np.ndarray

    @classmethod
    def start(cls, task, world, rows):
        return cls(np.zeros((rows, 1)))

    @staticmethod
    def observed(visible):
        return {"draw": gym.spaces.Box(0, 1, (1,))}

    def seed_episode(self, row, key):
        self.draw[row, 0] = fairrec_gym.fixed_uniform(key, 0, 0)


class Drawing(fairrec_gym.Task):
    mechanics = (Keys,)


for task in (Short, Regulars, Drawing):
    fairrec_gym.register_task(task)


def test_a_table_of_another_size_than_the_catalogue_is_refused():
    with pytest.raises(InputError, match=r"'closed_items' is an array of shape .* has the shape \(1, 3\)"):
        gym.make("FairRec-Synthetic-Short-v0")


def test_users_return_in_the_same_order_once_all_have_come():
    env = gym.make("FairRec-Synthetic-Regulars-v0", users="test", action="item", horizon=1)
    pool = env.unwrapped.visible.splits["test"]
    env.reset(seed=0)
    steps = [env.step(0) for _ in range(400)]
    users = [step[4]["user"] for step in steps]
    assert [step[2] for step in steps] == [False] * 399 + [True]
    assert len(set(users[: len(pool)])) == len(pool) < 400
    assert users[len(pool) :] == users[: -len(pool)]


def test_metrics_are_by_visit():
    result = fairrec_gym.train("mf", "FairRec-Synthetic-Regulars-v0", horizon=2).evaluate()
    assert len(result.users) == 800 > result.users["user"].nunique()
    assert result.summary["return"] == pytest.approx(result.steps["reward"].sum() / 800)
    assert result.summary["precision"] == pytest.approx(result.steps["hit"].mean())
    assert result.groups["exposure"].sum() == pytest.approx(1)


def test_a_test_episodes_draws_are_its_own_in_any_row():
    scenario = Scenario.of("FairRec-Synthetic-Drawing-v0", users="test", action="item", horizon=1)

    def draws(episodes):
        seen = []

        def policy(observation, context):
            seen.extend(observation["draw"][:, 0])
            return np.zeros(len(context.users), int)

        play(scenario, lambda: policy, episodes)
        return seen

    episodes = deal(scenario)[:5]
    assert len(set(draws(episodes))) == 5
    assert draws(episodes[::-1]) == draws(episodes)[::-1]


class GroupActions(ActionForm):
    """The action is a group for each position, which shows that group's most rated item that is left."""

    def __init__(self, world, state, availability):
        super().__init__(world, state, availability)
        self.group_count = len(world.visible.targets)
        self.popularity = world.visible.ratings.item_counts.astype(np.float32)

    @staticmethod
    def space(visible):
        return choice_space(len(visible.targets), visible.play.slate_size)

    def items(self, actions, allowed):
        groups = choices(actions, self.rows, self.group_count, self.slate_size)
        scores = np.tile(self.popularity, (self.rows, 1))
        allowed.mask(scores, -np.inf)
        items = np.empty_like(groups)
        for place, wanted in enumerate(groups.T):
            items[:, place] = np.where(allowed.groups == wanted[:, None], scores, -np.inf).argmax(1)
            scores[np.arange(self.rows), items[:, place]] = -np.inf
        return items


def test_a_form_of_action_is_its_class_and_one_row(monkeypatch):
    monkeypatch.setitem(ACTION_FORMS, "group", GroupActions)
    envs = gym.make_vec(SYNTHETIC, 5, action="group")
    envs.reset(seed=0)
    assert envs.step(np.arange(5))[4]["group"].tolist() == [0, 1, 2, 3, 4]
    result = fairrec_gym.evaluate(lambda _, context: context.step % 5, SYNTHETIC, action="group")
    assert result.summary["disparity"] == pytest.approx(0)
