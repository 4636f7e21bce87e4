from itertools import combinations, permutations, product
from types import SimpleNamespace

import numpy as np
import pytest

from fairrec_gym import InputError, Shortlists, Task, train
from fairrec_gym.agents.predicting.expected_reward import ExpectedRewardPolicy
from fairrec_gym.agents.predicting.planner import Planner
from fairrec_gym.engine.batch import Batch
from fairrec_gym.envs.scenario import Scenario
from fairrec_gym.experiments.bench import bench
from fairrec_gym.experiments.plan import Entrant, Plan
from fairrec_gym.harness.registry import agent_class, build_agent
from tests.logs import CUSTOM, SYNTHETIC, small_log, synthetic

pytestmark = pytest.mark.filterwarnings("ignore:This world has only")

PLATFORM = "FairRec-Custom-Platform-v0"


def expected_rewards(scenario, users, scores, sequences):
    """(sequences, steps) from the engine's own fairness terms. `scores` are (users, items)."""
    batch = Batch(scenario.world, len(sequences))
    batch.deal([users] * len(sequences))
    steps = np.hstack([batch.step(column) for column in np.transpose(sequences)])
    relevance = scores[np.arange(len(users)).repeat(scenario.config.play.horizon), steps["item"]]
    assert steps["allowed"].all()
    return (1 - steps["eta"]) * relevance + steps["eta"] * steps["fairness"]


def offered(scenario, user, scores, each):
    """The best few allowed items of each group."""
    batch = Batch(scenario.world, 1)
    batch.deal([np.array([user])])
    order = np.argsort(-batch.context().masked(scores)[0])
    groups = scenario.visible.groups[order]
    return [item for group in np.unique(groups) for item in order[groups == group][:each]]


def played(scenario, agent, users):
    batch, policy, items = Batch(scenario.world, 1), agent.policy(), []
    batch.deal([users])
    while not batch.all_done:
        items.append(batch.step(policy(batch.observe(), batch.context()))["item"][0, 0])
    return items


@pytest.mark.parametrize("name", ["planner", "ceiling"])
def test_the_plan_is_the_best_of_every_order_of_items(name):
    keywords = {"horizon": 4, "group_count": 3, "weights": [5, 3, 1]}
    scenario = Scenario.of(CUSTOM, ratings=small_log(), action="item", **keywords)
    options = {"predictor": "visible"} if name == "planner" else {}
    agent = build_agent(agent_class(name), scenario, 0, options)
    myopic = build_agent(agent_class("planner"), scenario, 0, {"predictor": "visible", "lookahead": False})
    gains = []
    for users in scenario.visible.splits["train"][:6, None]:
        scores = agent.predictor.predict(users) / 2 if name == "planner" else agent.scores(users)
        every = list(permutations(offered(scenario, users[0], scores, 4), 4))
        own = [played(scenario, agent, users), played(scenario, myopic, users)]
        rewards = expected_rewards(scenario, users, scores, [*own, *every])
        assert rewards[0].sum() == pytest.approx(rewards.sum(1).max(), abs=1e-3)
        assert name == "ceiling" or rewards[1, 0] == pytest.approx(rewards[:, 0].max(), abs=1e-3)
        gains.append(rewards[0].sum() - rewards[1].sum())
    assert max(gains) > 0.01


def test_the_relaxation_lies_a_little_above_the_best_of_every_episode():
    keywords = {"horizon": 2, "visits": 3, "group_count": 2, "weights": [3, 1]}
    scenario = Scenario.of(PLATFORM, ratings=small_log(), action="item", **keywords)
    ceiling = build_agent(agent_class("ceiling"), scenario, 0, {})
    for users in scenario.visible.splits["train"][:12].reshape(4, 3):
        scores = ceiling.scores(users)
        visits = [permutations(offered(scenario, *pair, 2), 2) for pair in zip(users, scores, strict=True)]
        best = (
            expected_rewards(scenario, users, scores, np.reshape(list(product(*visits)), (-1, 6)))
            .sum(1)
            .max()
        )
        assert best - 1e-6 <= ceiling.upper_bound(users, scenario.world.offers) < best + 0.3


@pytest.mark.slow
@pytest.mark.parametrize("task", ["-Popularity", "-Platform"])
def test_no_agent_passes_the_ceiling(task):
    def earned(name):
        return train(name, synthetic(task), steps=2000, horizon=5).evaluate().summary["return"]

    assert earned("ceiling") > max(map(earned, ["oracle", "planner", "item-ranker"]))


@pytest.mark.parametrize(
    ("name", "env", "keywords", "reason"),
    [
        ("planner", synthetic("-Engagement"), {}, "foresee the task's Fatigue"),
        ("ceiling", synthetic("-Engagement"), {}, "foresee the task's Fatigue"),
        ("planner", SYNTHETIC, {"horizon": 40}, "5 groups in 40 steps"),
        ("ceiling", SYNTHETIC, {"bound": 0.1}, "within a bound"),
    ],
)
def test_what_is_not_known_is_refused_or_else_skipped(name, env, keywords, reason, tmp_path):
    with pytest.raises(InputError, match=reason):
        train(name, env, **keywords)
    with pytest.raises(InputError, match=reason):
        bench(env, name, out=tmp_path, seeds=1, **keywords)
    jobs = Plan([env], [Entrant(name, name), Entrant("mf", "mf")], 1, 100, keywords, optional=[name]).jobs()
    assert [job.key.label for job in jobs] == ["mf"]


def test_a_long_plan_works_out_each_fairness_term_once_for_all_rows(monkeypatch):
    scenario = Scenario.of(SYNTHETIC, action="item", group_count=2, horizon=340)
    policy = build_agent(agent_class("planner"), scenario, 0, {"predictor": "visible"}).policy()
    batch = Batch(scenario.world, 8)
    batch.reset()
    sizes, terms = [], Task.fairness_terms
    monkeypatch.setattr(Task, "fairness_terms", lambda *given: sizes.append(given[2].size) or terms(*given))
    assert batch.step(policy(batch.observe(), batch.context()))["allowed"].all()
    assert sum(sizes) == 340 * 2 * 340


@pytest.mark.parametrize("name", ["planner", "ceiling", "item-ranker"])
def test_under_the_cost_term_no_items_earn_more_than_those_that_are_played(name):
    keywords = {"horizon": 4, "group_count": 3, "weights": [6, 3, 1], "action": "item"}
    scenario = Scenario.of("FairRec-Custom-Popularity-v1", ratings=small_log(), **keywords)
    options = {"predictor": "visible"} if name == "planner" else {}
    agent = build_agent(agent_class(name), scenario, 0, options)
    rng, counts = np.random.default_rng(0), []
    for users in scenario.visible.splits["train"][:12, None]:
        scores = rng.uniform(-1, 1, (1, len(scenario.visible.groups))) + 0.5 * (scenario.visible.groups == 0)
        scores = scores.astype(np.float32)
        own = played(scenario, with_scores(agent, scores), users)
        every = list(combinations(offered(scenario, users[0], scores, 4), 4))
        rewards = expected_rewards(scenario, users, scores, [own, *every]).sum(1)
        assert rewards[0] == pytest.approx(rewards.max(), abs=2e-3)
        counts.append(np.bincount(scenario.visible.groups[own], minlength=3).tolist())
    assert len(np.unique(counts, axis=0)) > 1  # So no fixed quota would pass.


def with_scores(agent, scores):
    """The agent's own way of allocating, on these expected relevances."""
    shortlists = Shortlists(lambda users: scores)
    if isinstance(agent, Planner):
        allocate, scale = agent.allocator(), agent.predictor.scale
        scaled = Shortlists(lambda users: scale * scores)
        return SimpleNamespace(policy=lambda: lambda seen, context: allocate(seen, scaled(seen, context)))
    if agent.reads_hidden:
        agent.scores = lambda users: scores
        return agent
    return SimpleNamespace(
        policy=lambda: ExpectedRewardPolicy(agent.visible, shortlists, **agent.hyperparameters)
    )


def test_no_ceiling_is_claimed_for_platform_under_the_cost_term():
    with pytest.raises(InputError, match="for this fairness term"):
        train("ceiling", synthetic("-Platform"), fairness_term="cost")
