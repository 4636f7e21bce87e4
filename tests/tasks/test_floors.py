import math
import zipfile
from collections import Counter

import gymnasium as gym
import numpy as np
import pytest
import xlrd
from stable_baselines3 import PPO

import fairrec_gym
from fairrec_gym import InputError, fixed_uniform
from fairrec_gym.harness.registry import agent_class
from fairrec_gym.tasks.floors import Floors
from fairrec_gym.world.offers import mask
from fairrec_gym.world.visible import shrunk_means
from tests.logs import small_log, synthetic

FLOORS, CUSTOM = synthetic("-Floors"), "FairRec-Custom-Floors-v0"
# Four suppliers are each promised int(0.5 x 0.25 x 8 x 2) = 2 of a period's 16 steps.
SMALL = {"group_count": 4, "period": 8, "horizon": 2, "floor": 0.5, "visits": 24}
SHORT = {"group_count": 10, "period": 16, "visits": 64}


class ByHand:
    """Plays the suppliers that it is told to, with steady traffic and half of the reward for fairness."""

    def __init__(self, **keywords):
        self.env = gym.make(FLOORS, traffic="steady", fairness_weight=0.5, **SMALL | keywords).unwrapped
        self.seen, _ = self.env.reset(seed=0)

    def play(self, *actions):
        """The costs."""
        costs = []
        for action in actions:
            self.seen, self.reward, self.done, _, self.info = self.env.step(action)
            costs.append(self.info["cost"])
            if self.info["group"] >= 0:
                assert self.reward == pytest.approx((self.info["relevance"] - self.info["cost"]) / 2)
        return costs

    def suppliers(self):
        return self.env.visible.groups[self.env.context().candidates[0]].tolist()


def test_an_episode_by_hand():
    game = ByHand()
    assert game.suppliers() == [0, 1, 2, 3] and game.seen["owed"] == 8 / 16
    assert game.play(0, 0, 0, 1, 3, 2) == [0] * 6
    assert game.seen["candidate_owed"].tolist() == [0, 0.5, 0.5, 0.5]
    assert (game.seen["owed"], game.seen["period_progress"], game.seen["pace"]) == (3 / 16, 3 / 8, 1)

    # Supplier 3 is one short. It is a quarter of all, 32 steps are left, and a period has 16.
    assert game.play(1, 2, *[0] * 8) == [0] * 9 + [(32 + 16) / 4]
    assert game.suppliers()[:3] == [0, 1, 2] and game.suppliers()[3] != 3
    assert (game.seen["owed"], game.seen["period_progress"], game.seen["suppliers_left"]) == (6 / 16, 0, 0.75)

    # What supplier 0 got beyond its floor is not carried over.
    assert game.play(*[1] * 16) == [0] * 15 + [(16 + 16) * 2 / 4]
    assert game.suppliers() == [1] * 4
    assert game.play(*[3] * 16) == [0] * 16 and game.done and game.seen["suppliers_left"] == 0.25


@pytest.mark.parametrize(("visits", "last_cost"), [(8, 16 * 3 / 4), (7, 0)])
def test_the_last_period_is_judged_only_if_it_is_finished(visits, last_cost):
    game = ByHand(visits=visits)
    assert game.play(*[0] * 2 * visits)[-1] == last_cost and game.done


@pytest.mark.parametrize("term", ["task", "cost"])
def test_wasting_a_periods_last_step_does_not_escape_its_cost(term):
    game = ByHand(action="item", fairness_term=term)
    groups, costs = game.env.visible.groups, []
    for _ in range(15):
        item = np.flatnonzero(game.env.context().allowed[0] & (groups == 0))[0]
        costs += game.play(item)
    assert costs + game.play(item) == [0] * 15 + [48 * 3 / 4]
    assert game.info["group"] == -1 and game.reward == (-1 - 36) / 2
    assert game.seen["candidate_owed"].tolist() == [1, 0, 0, 0]  # Without slots, it is by supplier.
    assert game.play(np.flatnonzero(groups == 1)[0]) == [0] and game.reward == -1


def test_once_every_supplier_has_left_the_rest_are_misses():
    env = gym.make(FLOORS, traffic="steady", action="item", **SMALL).unwrapped
    env.reset(seed=0)
    infos = [env.step(env.context().history[0, -1])[-1] for _ in range(16)]  # It is never allowed.
    assert infos[-1]["cost"] == 48 and not env.context().allowed.any()


class SlowFloors:
    """The task's definition, in plain Python."""

    def __init__(self, visible, key):
        task, self.horizon, self.key = visible.task, visible.play.horizon, key
        self.period, self.traffic, self.length = task.period, task.traffic, task.visits * self.horizon
        self.floors = [max(1, int(task.floor * x * task.period * self.horizon)) for x in visible.targets]
        self.here, self.steps, self.periods = set(range(len(self.floors))), 0, 0
        self.begin_period()

    def begin_period(self):
        first, second = (fixed_uniform(self.key, n, self.periods) for n in (0, 1))
        normal = math.sqrt(-2 * math.log(first)) * math.cos(2 * math.pi * second)
        self.rate = self.period * math.exp(-(self.traffic**2) / 2 + self.traffic * normal)
        self.shown, self.clock, self.visits = Counter(), 0.0, 0

    def step(self, supplier):
        self.shown[supplier] += 1
        self.steps += 1
        if self.steps % self.horizon == 0:
            self.visits += 1
            self.clock += -math.log(fixed_uniform(self.key, 2, self.steps)) / self.rate
        if self.clock < 1:
            return 0
        leaving = {supplier for supplier in self.here if self.owed(supplier)}
        self.here -= leaving
        self.periods += 1
        self.begin_period()
        return len(leaving) / len(self.floors) * (self.length - self.steps + self.period * self.horizon)

    def owed(self, supplier):
        return max(self.floors[supplier] - self.shown[supplier], 0) if supplier in self.here else 0

    def scalars(self):
        shape = 1 / math.expm1(self.traffic**2)
        return {
            "period_progress": self.clock,
            "pace": (shape + self.visits) / (shape + self.period * self.clock),
            "owed": sum(map(self.owed, self.here)) / (self.period * self.horizon),
            "suppliers_left": len(self.here) / len(self.floors),
        }


def hidden(env):
    return env.batch._parts._tuples[0].periods


@pytest.mark.parametrize("keywords", [{}, {"observe_items": False, "fairness_term": "cost", "traffic": 0.6}])
def test_it_plays_as_a_slow_version_does(keywords):
    env = gym.make(FLOORS, **SMALL | {"weights": [1, 1, 2, 4], "floor": 0.7} | keywords).unwrapped
    visible, rng, costs = env.visible, np.random.default_rng(0), []
    groups, scores = (
        visible.groups,
        (visible.user_vectors @ visible.item_vectors.T + shrunk_means(visible)) / 2,
    )
    for seed in range(12):
        seen, _ = env.reset(seed=seed)
        slow, done = SlowFloors(visible, hidden(env)["key"][0]), False
        assert slow.floors == [1, 1, 2, 5]
        while not done and slow.here:
            context = env.context()
            [user], [items], [allowed] = context.users, context.candidates, context.allowed
            assert set(groups[allowed]) == set(groups[items]) == slow.here
            for supplier in slow.here:
                assert items[supplier] == np.where(allowed & (groups == supplier), scores[user], -9).argmax()
            assert len(set(items)) == len(slow.here)
            assert seen["candidate_owed"] == pytest.approx(
                [slow.owed(g) / slow.floors[g] for g in groups[items]]
            )
            assert {name: seen[name][0] for name in slow.scalars()} == pytest.approx(slow.scalars(), abs=1e-6)

            slot = (rng.random(4) + 0.4 * seen["candidate_owed"]).argmax()
            seen, reward, done, _, info = env.step(slot)
            costs.append(slow.step(groups[items[slot]]))
            eta = visible.diversity[user]
            assert (info["cost"], info["fairness"]) == pytest.approx((costs[-1], -costs[-1]))
            assert reward == pytest.approx((1 - eta) * info["relevance"] - eta * costs[-1], abs=1e-5)
    assert np.count_nonzero(costs) >= 8


def test_appeal_is_how_far_a_suppliers_best_lies_below_a_training_users_best():
    env = gym.make(FLOORS, **SMALL).unwrapped
    visible, users = env.visible, env.visible.splits["train"]
    scores = (visible.user_vectors[users] @ visible.item_vectors.T + shrunk_means(visible)) / 2
    mask(scores, -np.inf, env.batch._setup.availability.offers, users, np.zeros((len(users), 0), np.int32))
    expected = [(scores[:, visible.groups == g].max(1) - scores.max(1)).mean() for g in range(4)]
    assert env.reset(seed=0)[0]["candidate_appeal"] == pytest.approx(expected, abs=1e-5)


@pytest.mark.slow
def test_nothing_that_an_agent_sees_tells_when_the_period_ends():
    """After ten visits, the clock leaves the rest in doubt, and no other number that is seen lessens it."""
    envs = gym.make_vec(FLOORS, 6000, group_count=4, horizon=1, observation="flat").unwrapped
    envs.reset(seed=0)
    slots, periods = np.zeros(envs.num_envs, int), hidden(envs)
    for _ in range(10):
        flat, *_, info = envs.step(slots)
    context, rates, clocks = envs.context(), periods["rate"].copy(), periods["clock"].copy()
    is_open, visits = periods["finished"] == 0, np.full(envs.num_envs, 10)
    while (running := periods["finished"] == 0).any():
        envs.step(slots)
        visits += running
    # One more than a Poisson count, whose rate is lognormal.
    assert visits[is_open].mean() == pytest.approx(33, abs=0.5)
    assert visits[is_open].var() == pytest.approx(32 + 32**2 * math.expm1(0.3**2), rel=0.1)

    def error(*columns):
        """Of the best linear guess, on rows that it was not fitted to."""
        known, left = np.column_stack([np.ones(envs.num_envs), *columns])[is_open], visits[is_open] - 10
        weights = np.linalg.lstsq(known[::2].astype(float), left[::2], rcond=1e-6)[0]
        return (known[1::2] @ weights - left[1::2]).std()

    clock = np.vander(clocks, 5)
    rest = [flat, context.users, context.elapsed, context.length, context.ledger, context.candidates]
    rest += [value for value in info.values() if value.dtype.kind in "fib"]
    assert not context.extras and error(clock) > 6
    assert error(clock, *rest) > 0.99 * error(clock)
    assert error(clock, rates * (1 - clocks)) < 0.85 * error(clock)  # A leak of the rate would show.


def test_the_same_test_episode_has_other_traffic_in_another_world():
    """So it does not follow from the episode's users, whom an agent can work out."""
    batches = [gym.make(FLOORS, world_seed=seed, **SMALL).unwrapped for seed in (0, 1)]
    for env in batches:
        env.batch.deal([np.arange(24)])
    assert hidden(batches[0])["rate"] != hidden(batches[1])["rate"]


@pytest.mark.slow
def test_every_answer_on_jester_is_in_its_files(real_data, rough_encoder):
    sheets = {}
    for part in "12":
        with zipfile.ZipFile(real_data("jester") / f"jester_dataset_1_{part}.zip") as archive:
            book = xlrd.open_workbook(file_contents=archive.read(f"jester-data-{part}.xls"))
        sheets[part] = book.sheet_by_index(0)
    steps = fairrec_gym.train("pay-first", "FairRec-Jester-Floors-v0").evaluate().steps
    assert len(steps) == 128 * 1024
    steps = steps[steps["group"] != ""]
    pairs = zip(steps["user"], steps["item"], strict=True)
    raw = [sheets[user[0]].cell_value(int(user[2:]) - 1, int(joke)) for user, joke in pairs]
    assert len(raw) > 130_000 and np.allclose(steps["rating"], raw, atol=1e-6) and steps["logged"].all()


def test_defaults_grow_with_the_suppliers():
    def settled(groups):
        visible = fairrec_gym.visible(FLOORS, group_count=groups)
        return (
            visible.task.period,
            visible.task.visits,
            visible.play.candidates,
            *set(visible.task.floors(visible)),
        )

    assert [settled(groups) for groups in (25, 97, 120)] == [
        (32, 256, 25, 3),
        (97, 776, 97, 2),
        (120, 960, 100, 2),
    ]


def test_with_more_suppliers_than_slots_those_furthest_behind_have_one():
    env = gym.make(FLOORS, group_count=120, traffic="steady", visits=240).unwrapped
    seen, done = env.reset(seed=0)[0], False
    while not done:
        seen, _, done, _, info = env.step(seen["candidate_owed"].argmax())
        assert info["group"] >= 0
    assert seen["suppliers_left"] == 1


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"period": 6}, "25 suppliers add up to 25 showings, but a period of 6 visits has 24"),
        ({"traffic": "calm"}, "\"steady\", traffic='calm' must be a number from 0 to 2"),
        ({"floor": 1.5}, "floor=1.5 must be a number from 0 to 1"),
        ({"slate_size": 2}, "This task has no slates"),
    ],
)
def test_what_cannot_be_played_is_refused(keywords, message):
    with pytest.raises(InputError, match=message):
        gym.make(FLOORS, **keywords)


def test_a_floor_beyond_what_a_suppliers_items_can_get_is_refused():
    log = small_log()
    groups = {item: "large" if n else "small" for n, item in enumerate(log["item"].unique())}
    with pytest.raises(InputError, match="'small' is promised 38 showings, but its items can get 32"):
        gym.make(CUSTOM, ratings=log, groups=groups)


@pytest.mark.slow
def test_results_follow_from_the_steps():
    result = fairrec_gym.train("random", FLOORS, traffic="steady", **SMALL).evaluate()
    steps = result.steps
    assert steps["period"].tolist() == np.repeat([1, 2, 3], 16).tolist() * 128
    shown = steps.groupby(["period", "episode"])["group"].value_counts().unstack(fill_value=0)
    left = (shown >= 2).sum(axis=1).groupby("period").mean().to_numpy() / 4
    before = np.array([1, *left[:-1]])
    assert 0 < left[-1] < left[0] < 1 and result.fairness_metric == "suppliers_left"
    assert result.summary["suppliers_left"] == pytest.approx(left[-1])
    assert result.summary["floors_missed"] == pytest.approx((1 - left[-1]) / before.sum())
    expected = np.column_stack([[1, 2, 3], left, 1 - left / before, steps.groupby("period")["hit"].mean()])
    assert list(result.progress) == ["period", "suppliers_left", "floors_missed", "precision"]
    assert result.progress.to_numpy() == pytest.approx(expected)
    assert result.summary["return"] == pytest.approx(steps["reward"].sum() / (128 * 24))


@pytest.mark.slow
def test_each_rule_beats_the_last_from_the_observation_alone():
    keywords = SHORT | {"observe_items": False, "fairness_term": "cost"}
    visible = fairrec_gym.visible(FLOORS, **keywords)

    def earned(name):
        policy = agent_class(name, Floors)(visible).policy()
        return fairrec_gym.evaluate(lambda seen: policy(seen, None), FLOORS, **keywords).summary["return"]

    greedy, pay_first, deadline, paced, hedged = map(
        earned, ("greedy", "pay-first", "deadline", "paced", "hedged")
    )
    assert greedy + 0.1 < min(pay_first, deadline) and max(pay_first, deadline) < paced < hedged


@pytest.mark.slow
def test_a_rule_is_tuned_to_keep_a_bound():
    free, bound = (
        fairrec_gym.train("deadline", FLOORS, fairness_weight=0.001, bound=bound, **SMALL).evaluate(
            "validation"
        )
        for bound in (None, 0.08)
    )
    assert bound.summary["cost"] <= 0.08 < free.summary["cost"] and not bound.missed_bound


@pytest.mark.slow
@pytest.mark.parametrize("agent", [PPO, "ranker-ppo", "lagrangian-ppo"])
def test_learners_play_its_slots(agent):
    options = {"n_steps": 16, "batch_size": 16, "n_epochs": 1}
    run = fairrec_gym.train(agent, FLOORS, steps=1000, options=options, **SMALL)
    assert run.scenario.visible.play.action == "candidate" and run.evaluate().summary["disallowed"] < 600


@pytest.mark.slow
def test_export_refuses_it(tmp_path):
    fairrec_gym.train("greedy", FLOORS, out=tmp_path / "run", **SMALL)
    with pytest.raises(InputError, match=r"keeps state from one visit to the next.*cannot be served"):
        fairrec_gym.export_run(tmp_path / "run", tmp_path / "served")
