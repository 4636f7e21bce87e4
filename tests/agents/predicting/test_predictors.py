from typing import ClassVar

import numpy as np
import pandas as pd
import pytest

import fairrec_gym
from fairrec_gym import InputError, Predictor, evaluate, train
from fairrec_gym.agents.ppo.ranker_ppo import PredictedCandidates
from fairrec_gym.agents.predicting import predictors
from fairrec_gym.baselines.rerank import Price
from fairrec_gym.engine.batch import Batch
from fairrec_gym.envs.scenario import Scenario
from fairrec_gym.harness import supervisor
from fairrec_gym.harness.registry import build_agent
from fairrec_gym.harness.search import TRIALS, powers_of_two, search
from fairrec_gym.testing import check_agent
from tests.logs import CUSTOM, SYNTHETIC, small_log, synthetic

pytestmark = pytest.mark.filterwarnings("ignore:This world has only")

SMALL = {"ratings": small_log(), "horizon": 4}


def fitted(name):
    predictor = Predictor.named(name, fairrec_gym.visible(CUSTOM, **SMALL))
    predictor.fit()
    return predictor


@pytest.mark.parametrize("slate_size", [1, 3])
@pytest.mark.parametrize("size", [0, None])
def test_a_visits_answers_give_the_scores_of_all_the_ratings_at_once(slate_size, size):
    keywords = {"action": "item", "horizon": 3, "slate_size": slate_size, "group_count": 2}
    scenario = Scenario.of(CUSTOM, ratings=small_log(), **keywords)
    predictor = Predictor.named("learned", scenario.visible)
    predictor.fit()
    batch = Batch(scenario.world, 1)
    batch.deal([scenario.visible.splits["train"][:1]])
    shortlists = predictor.shortlists(size)
    for _ in range(2):
        batch.step(shortlists(batch.observe(), batch.context()).best())
    context = batch.context()
    shortlist = shortlists(batch.observe(), context)
    before = predictor.predict(context.users)[0, shortlist.items[0]]
    ratings, seen = scenario.visible.ratings, ~np.isnan(context.slate_ratings)
    own = ratings.user_rows == context.users[0]
    items = np.r_[ratings.item_rows[own], context.slate_items[seen]]
    predictor.set_user(context.users[0], items, np.r_[ratings.values[own], context.slate_ratings[seen]], None)
    after = predictor.predict(context.users)[0, shortlist.items[0]]
    np.testing.assert_allclose(shortlist.scores[0], after, atol=1e-5)
    assert np.abs(after - before).max() > 1e-3


@pytest.mark.parametrize("name", ["visible", "learned"])
def test_a_new_user_with_a_known_users_ratings_is_scored_like_them(name):
    predictor = fitted(name)
    visible, new = predictor.visible, len(predictor.visible.user_ids) + 5
    own = visible.ratings.user_rows == 7
    predictor.set_user(
        new, visible.ratings.item_rows[own], visible.ratings.values[own], visible.user_vectors[7]
    )
    scores = predictor.predict(np.r_[: len(visible.user_ids), new])
    distances = np.abs(scores[:-1] - scores[-1]).mean(1)
    assert distances[7] < np.median(distances) / 2


@pytest.mark.parametrize("name", ["visible", "learned"])
def test_a_new_item_starts_as_an_average_one_and_follows_its_answers(name):
    predictor, users = fitted(name), np.arange(3)
    before = predictor.predict(users)
    predictor.add_items(61)
    assert predictor.predict(users) == pytest.approx(np.c_[before, before.mean(1)])
    for _ in range(500):
        predictor.add_answer(60, 2.0)
    assert predictor.predict(users)[:, 60] / predictor.scale == pytest.approx(-0.5, abs=0.03)


class Misshapen(Predictor):
    def scores(self, users):
        return np.zeros(3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"predictor": "ease"}, "There is no predictor 'ease'. Choose from: visible"),
        ({"predictor": "numpy:ndarray"}, "not a subclass of fairrec_gym.Predictor"),
        ({"predictor": Misshapen}, "a row for each user and a column for each item"),
        ({"strenght": 1}, "no option 'strenght'. It has: predictor, shortlist, strength"),
        ({"strength": -1}, "must be a number from 0"),
    ],
)
def test_a_wrong_option_is_named(options, message):
    with pytest.raises(InputError, match=message):
        train("price", CUSTOM, options=options, **SMALL)


def test_only_the_predictors_that_learn_from_feedback_take_steps():
    def steps(name):
        options = {"predictor": name, "strength": 0.5}
        return train("price", CUSTOM, steps=640, options=options, **SMALL).record["steps_taken"]

    assert [steps(name) for name in ("visible", "fitted", "frozen")] == [0, 0, 640]


@pytest.mark.slow
@pytest.mark.parametrize("env", [CUSTOM, "FairRec-Custom-Engagement-v0"])
def test_a_shared_training_changes_no_result_and_is_charged_to_every_run(env, tmp_path, monkeypatch):
    def runs():
        return [train(name, env, steps=1280, **SMALL) for name in ("fairco", "item-ranker")]

    alone = runs()
    fits = []
    first_fit = predictors.LearnedPredictor._first_fit
    monkeypatch.setattr(
        predictors.LearnedPredictor, "_first_fit", lambda self: fits.append(1) or first_fit(self)
    )
    monkeypatch.setattr("fairrec_gym.harness.training.shared_folder", tmp_path)
    monkeypatch.setattr(supervisor, "_cpu_seconds", lambda: 0.0)
    shared = runs()
    assert len(fits) == 1 and shared[0].record["cpu_seconds"] == 0 < shared[1].record["cpu_seconds"]
    for one, other in zip(alone, shared, strict=True):
        pd.testing.assert_frame_equal(one.evaluate().steps, other.evaluate().steps)
        assert one.record["curve"] == other.record["curve"] and other.record["steps_taken"] == 1280
    assert len(shared[1].record["curve"]) == 10
    assert np.array_equal(*(run.agent.predictor.model.items for run in (alone[0], shared[0])))
    for changed in ({"seed": 1}, {"fairness_weight": 0.9}, {"steps": 640}, {"bound": 0.3}):
        train("price", env, **{"steps": 1280, "options": {"strength": 1}} | SMALL | changed)
    assert len(fits) == 4  # A bound changes no step.


def test_the_search_follows_a_ridge_that_one_value_at_a_time_cannot():
    tried = []

    def score(setting):
        tried.append(tuple(setting.values()))
        x, y = np.log2(tried[-1])
        return -3 * abs(x - y) - abs(x + y - 8)

    grids = dict.fromkeys("xy", powers_of_two(-6, 6))
    assert score(search(score, grids, {"x": 1.0, "y": 1.0})) > -1.5
    assert len(set(tried)) == len(tried) - 1 <= TRIALS


@pytest.mark.slow
@pytest.mark.parametrize("name", ["fairco", "p-mmf", "frank-wolfe", "planner", "item-ranker"])
def test_a_rule_gives_up_precision_to_keep_a_bound(name):
    options = {} if name == "item-ranker" else {"predictor": "visible"}
    keywords = {"steps": 640, "options": options, "horizon": 5}
    tight, loose = (
        train(name, synthetic("-Platform"), bound=bound, **keywords).evaluate().summary
        for bound in (0.05, 0.2)
    )
    assert tight["cost"] < 0.065 < loose["cost"] < 0.215 and tight["precision"] < loose["precision"]


class Coarse(Predictor):
    """Many items tie."""

    def scores(self, users):
        return np.round(self.visible.user_vectors[users] @ self.visible.item_vectors.T, 1)


def test_a_shortlist_gives_the_items_that_the_whole_catalogue_does_with_its_ties():
    agent = Price(fairrec_gym.visible(SYNTHETIC), predictor=Coarse, shortlist=0)
    targets = agent.visible.targets

    def plain(_, context):
        bonuses = (0.125 * context.deficits(targets) / (targets * 5)).astype(np.float32)
        return context.best(agent.predictor.scores(context.users) + bonuses[:, agent.visible.groups])

    expected = evaluate(plain, SYNTHETIC, action="item")
    pd.testing.assert_frame_equal(evaluate(agent, SYNTHETIC).steps, expected.steps)


def test_a_shortlist_follows_items_and_groups_that_close_and_reopen():
    scenario = Scenario.of(SYNTHETIC, action="item", horizon=8)
    rng, items = np.random.default_rng(0), len(scenario.visible.groups)
    closed = fairrec_gym.Availability(np.zeros((4, items), bool), np.zeros((4, 5), bool))
    batch = Batch(scenario.world, 4, availability=closed)
    batch.reset()
    scores, scored = rng.random(items), []
    shortlists = fairrec_gym.Shortlists(lambda users: scored.append(len(users)) or scores)
    for _ in range(8):
        closed.closed_items[0] = rng.random(items) < 0.9
        closed.closed_groups[1] = np.roll([True, True, True, False, False], len(scored))
        context = batch.context()
        chosen = shortlists(None, context).best()
        assert chosen.tolist() == context.best(scores).tolist()
        batch.step(chosen)
        closed.closed_items[2, chosen[2]] = True
    assert scored == [4] + 7 * [2]


class Nudged(fairrec_gym.Rule):
    GRIDS: ClassVar = {"strength": [0.0, 0.0001, 100.0]}  # With no START, it begins in the middle.

    def allocator(self, strength):
        targets = self.visible.targets
        return lambda _, shortlist: shortlist.best(bonuses=strength * shortlist.context.deficits(targets))


def test_a_rule_of_ones_own_is_tuned_and_loaded(tmp_path):
    options = {"predictor": "visible"}
    run = train(Nudged, CUSTOM, options=options, fairness_weight=0.9, out=tmp_path, **SMALL)
    loaded = fairrec_gym.load_run(tmp_path, ratings=SMALL["ratings"])
    assert loaded.agent.hyperparameters == run.agent.hyperparameters == {"strength": 100.0}


@pytest.mark.slow
@pytest.mark.parametrize(("name", "task"), [("ranker-ppo", "-Engagement"), ("lagrangian-ppo", "-Slate")])
def test_ppo_learns_on_a_predictors_candidates_within_the_same_budget(name, task):
    options = {"predictor": "learned", "predictor_share": 0.2, "n_steps": 8}
    run = check_agent(name, synthetic(task), 5120, options=options)
    untrained = evaluate(build_agent(type(run.agent), run.scenario, 0, options), synthetic(task))
    result = run.evaluate()
    assert run.record["steps_taken"] == 5120 and result.summary["disallowed"] == 0
    assert result.summary["precision"] > untrained.summary["precision"] + 0.02


def test_the_visible_predictors_candidates_are_described_as_the_engines_are():
    scenario = Scenario.of(synthetic("-Engagement"), action="candidate", observation="flat", candidates=100)
    engine, own = (Batch(one.world, 3) for one in (scenario, scenario.but(action="item", observation="dict")))
    candidates = PredictedCandidates(Predictor.named("visible", scenario.visible))
    for batch in (engine, own):
        batch.deal(scenario.visible.splits["train"][:3, None])
    candidates.observe(own.observe(), own.context())
    own.step(engine.step(np.zeros(3, int))["item"][:, 0])
    expected, found = engine.observe(), candidates.observe(own.observe(), own.context())
    assert found[:, 600:] == pytest.approx(expected[:, 600:])
    for row, items in enumerate(engine.context().candidates):
        common, ours, theirs = np.intersect1d(candidates.items[row], items, return_indices=True)
        features = found[row, :600].reshape(6, -1)[:, ours]
        assert features == pytest.approx(expected[row, :600].reshape(6, -1)[:, theirs], abs=0.02)
        assert len(common) == 99 and own.context().allowed[row, candidates.items[row]].all()
