from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from stable_baselines3 import PPO, SAC

import fairrec_gym
from fairrec_gym import InputError, testing
from fairrec_gym.agents.launch.launcher import Launcher, imagined_return
from fairrec_gym.agents.launch.prior import BANDS, MeritPrior, band
from fairrec_gym.baselines.launch_rules import Bayes, FairCo
from fairrec_gym.experiments.bench import bench
from fairrec_gym.harness.registry import agent_class, agents_of
from fairrec_gym.offline.estimate import estimate
from fairrec_gym.tasks.launch import Launch, visible_hit_rates
from fairrec_gym.world.new_items import item_pools
from tests.experiments.sweeps import in_this_process
from tests.logs import SMALL_LAUNCH, small_log, synthetic

LAUNCH = synthetic("-Launch")
SHORT = {"live_items": 8, "visits": 48, "horizon": 2}


def test_the_prior_is_the_train_pools_spread_of_merit():
    run = fairrec_gym.train("greedy", LAUNCH, steps=100_000, **SHORT)
    merits, prior = run.scenario.world.answers.merits, run.agent.prior
    pool = merits[item_pools(len(merits))["train"]]
    assert prior.mean == pytest.approx(pool.mean(), abs=0.02)
    assert np.sqrt(prior.chances @ prior.levels**2 - prior.mean**2) == pytest.approx(pool.std(), rel=0.15)
    low, high = prior.hit_ratio(np.quantile(visible_hit_rates(run.scenario.visible), [0.1, 0.9]))
    assert low < 1 < high  # Those who liked more of the back catalogue like more new items.
    assert 100_000 <= run.training["steps_taken"] < 100_256


@pytest.mark.parametrize("shape", [(1, 50), (1, 1), (20, 3), (50, 1)])
def test_the_prior_fits_whether_few_items_are_liked_or_nearly_all(shape):
    merits = np.random.default_rng(0).beta(*shape, 2000)
    sums = np.zeros((3, len(merits), BANDS))
    sums[0, :, 30] = 2000
    sums[1:, :, 30] = 2000 * merits
    prior = MeritPrior.fitted(sums)
    assert prior.mean == pytest.approx(merits.mean(), abs=0.1 * merits.std())
    assert np.sqrt(prior.chances @ prior.levels**2 - prior.mean**2) == pytest.approx(merits.std(), rel=0.2)


def beliefs_after(agent, answers, slots, hit_rates):
    """`answers` are (item, its user's hit rate, hit). Each row has a next user of one of `hit_rates`."""
    items, rates, hits = (np.tile(column, (len(hit_rates), 1)) for column in zip(*answers, strict=True))
    slots = np.tile(slots, (len(hit_rates), 1))
    showings = (items[:, None] == slots[..., None]).sum(2)
    observation = {
        "candidate_log_showings": np.log1p(showings),
        "candidate_age": 28 / 128,
        "candidate_life_left": 100 / 128,
        "hit_rate": np.array(hit_rates)[:, None],
    }
    extras = {"slot_items": slots, "items": items, "hit_rates": rates, "hits": hits}
    return agent.beliefs(observation, SimpleNamespace(extras=extras))


@pytest.mark.parametrize("weights", ["merit", "equal"])
def test_beliefs_follow_bayes_rule_for_any_number_of_slots(weights):
    """Beside a fine grid of merits, for items with (showings, hits) of (0, 0), (12, 9) and (20, 2)."""
    agent = Bayes(fairrec_gym.visible(LAUNCH, weights=weights))
    showings, hits = np.array([[0, 12, 20]]), np.array([[0, 9, 2]])
    answers = [(1, 0.5, n < 9) for n in range(12)] + [(2, 0.5, n < 2) for n in range(20)]
    beliefs = beliefs_after(agent, [(7, 0.5, True), *answers, (-1, 0.5, False)], [0, 1, 2], [0.5])

    merits = np.linspace(0, 1, 2001)[:, None]
    chances = merits**hits * (1 - merits) ** (showings - hits)
    chances /= chances.sum(0)
    due = 16 * merits / 0.5 if weights == "merit" else 16
    assert beliefs.merit[0] == pytest.approx((chances * merits).sum(0) / 0.5, abs=0.01)
    assert beliefs.cost[0] == pytest.approx((chances * np.clip(showings + 1 - due, 0, 1)).sum(0), abs=0.01)


def test_beliefs_tell_items_that_please_everyone_from_those_that_only_keen_users_like():
    """Keen users like any item, and the others only the best. So a hit with one of those says far more."""
    rates, chances = np.array([0.02, 0.4]), np.array([[0.002, 0.098], [0.4, 0.6]])  # by item, then user
    sums = np.zeros((3, 1000, BANDS))
    sums[0][:, band.py_func(rates)] = 1000
    sums[1:, :, band.py_func(rates)] = 1000 * chances.repeat([950, 50], 0)
    agent = Bayes(fairrec_gym.visible(LAUNCH))
    agent.adopt(MeritPrior.fitted(sums))

    # Two items have had one showing, which was a hit: the first with the harder user. A third is new.
    beliefs = beliefs_after(agent, [(0, rates[0], True), (1, rates[1], True)], [0, 1, 2], rates)
    posteriors = np.c_[chances, [1, 1]].T * [0.95, 0.05]
    expected = (posteriors / posteriors.sum(1, keepdims=True) @ chances).T
    assert beliefs.appeal * agent.prior.mean == pytest.approx(expected, rel=0.15)

    # Both items met both users, and pleased one. The first item also fills a second slot.
    answers = [(item, rates[user], item == user) for item in (0, 1) for user in (0, 1)]
    [[first, second, again]] = beliefs_after(agent, answers, [0, 1, 0], [0.1]).merit
    assert first == again > 2 * second


def test_scores_that_are_kept_through_a_visit_choose_as_fresh_ones_do():
    envs = gym.make_vec(LAUNCH, 4, **SHORT | {"horizon": 4})
    agent = FairCo(envs.visible)
    policy = agent.policy()
    observation, _ = envs.reset(seed=0)
    for step in range(100):
        context = envs.context()
        scores = agent.scores(observation, context, **agent.hyperparameters)
        slots = policy(observation, context)
        assert scores[range(4), slots] == pytest.approx(scores.max(1), abs=1e-6)
        observation = envs.step(slots if step % 3 else np.full(4, step % 8))[
            0
        ]  # Now and then it is overruled.


@pytest.mark.slow
def test_launcher_learns_in_a_model_that_is_like_the_task():
    def trained(generations):
        run = fairrec_gym.train(
            "launcher", LAUNCH, steps=50_000, options={"generations": generations}, weights="equal", **SHORT
        )
        return run.agent, run.evaluate("train").users.groupby("episode")["return"].mean()

    def imagined(agent):
        cumulative = np.r_[0, agent.prior.chances.cumsum()]
        merits = np.interp(np.random.default_rng(0).random((500, 19)), cumulative, agent.prior.edges)
        model = agent.model()
        returns = [
            imagined_return(agent.parameters, model, own / agent.prior.mean, key)
            for key, own in enumerate(merits)
        ]
        return np.mean(returns) / SHORT["visits"]

    (untrained, before), (agent, after) = trained(0), trained(100)
    gains = after - before
    assert gains.mean() > 2 * gains.sem()
    assert imagined(agent) - imagined(untrained) == pytest.approx(gains.mean(), abs=4 * gains.sem())


@pytest.mark.slow
@pytest.mark.parametrize("name", agents_of(Launch))
def test_each_agent_keeps_the_contract(name):
    options = {"launcher": {"generations": 3}, "fairco": {"gain": 1}}.get(name, {})
    if "ppo" in name:
        options = {"num_envs": 16, "batch_size": 256}
    testing.check_agent(name, LAUNCH, steps=2000, options=options, **SMALL_LAUNCH)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:This world has only")
def test_a_log_of_purchases_can_be_launched():
    keywords = {
        "ratings": small_log()[["user", "item"]],
        "feedback": "implicit",
        "like_rate": 0.4,
        "exposure_skew": 1,
    }
    bayes, random = (
        fairrec_gym.train(name, "FairRec-Custom-Launch-v0", steps=3000, **keywords, **SMALL_LAUNCH).evaluate()
        for name in ("bayes", "random")
    )
    assert bayes.summary["return"] > random.summary["return"]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["bayes", "launcher"])
def test_a_bound_is_kept_and_a_looser_one_buys_precision(name):
    options = {"generations": 5} if name == "launcher" else {}

    def summary(bound):
        run = fairrec_gym.train(name, LAUNCH, steps=20_000, options=options, bound=bound, **SHORT)
        return run.evaluate("validation").summary

    loose, tight = summary(1), summary(0.2)
    assert tight["cost"] <= 0.2 < loose["cost"]
    assert loose["precision"] > tight["precision"] + 0.01


@pytest.mark.slow
def test_bench_runs_the_tasks_own_agents_and_reports_by_item(tmp_path, no_figures, monkeypatch):
    in_this_process(monkeypatch)
    done = bench(LAUNCH, ["random", "greedy", "oracle"], seeds=1, steps=20_000, out=tmp_path, **SHORT)
    rows = done.results.set_index("agent")
    assert rows["return"].sort_values().index[-2:].tolist() == ["fairco", "oracle"]
    assert rows.loc["greedy", "cost"] > rows.loc["random", "cost"]
    assert "Return vs fairco" in (tmp_path / "leaderboard.md").read_text("utf-8")
    page = done.report.read_text("utf-8")
    assert "Plot: Exposure against merit" in page and "Plot: Over the episode" in page
    assert len(pd.read_csv(tmp_path / "items.csv")) == 4 * 160
    assert len(pd.read_csv(tmp_path / "users.csv")) == rows["test_users"].sum() < 4 * 301


def test_a_name_means_the_tasks_own_agent():
    assert agent_class("fairco", Launch) is FairCo is not agent_class("fairco")
    assert [agent_class(cls, Launch).env_settings["action"] for cls in (PPO, SAC)] == ["candidate", "scores"]
    assert fairrec_gym.train("random", LAUNCH, **SMALL_LAUNCH).training["steps"] == 1_000_000


def test_an_agent_that_does_not_fit_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"quota is for another task.*greedy, thompson"):
        fairrec_gym.train("quota", LAUNCH)
    with pytest.raises(InputError, match=r"launcher is for another task.*quota"):
        fairrec_gym.train("launcher", synthetic())
    with pytest.raises(InputError, match="it is for the Launch task"):
        fairrec_gym.train(Launcher, synthetic())
    with pytest.raises(InputError, match="this task retrieves none"):
        estimate(fairrec_gym.train("random", LAUNCH, **SMALL_LAUNCH), tmp_path)
    with pytest.raises(InputError, match="Run bench once for each"):
        bench([synthetic(), LAUNCH], ["random"], out=tmp_path)


@pytest.mark.parametrize("name", ["ranker-ppo", "candidate-ppo"])
def test_a_budget_that_ends_within_the_first_rollout_is_refused(name):
    with pytest.raises(InputError, match="so it is untrained"):
        fairrec_gym.train(name, LAUNCH, steps=1000, **SHORT)
