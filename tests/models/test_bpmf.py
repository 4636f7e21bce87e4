import os

import gymnasium as gym
import numpy as np
import pytest

from fairrec_gym import InputError
from fairrec_gym.audit import accuracy as audit
from fairrec_gym.audit.accuracy import selection_gap
from fairrec_gym.data.datasets import load_dataset
from fairrec_gym.data.synthetic import generate
from fairrec_gym.envs.scenario import Scenario
from fairrec_gym.harness.rollout import play
from fairrec_gym.models.bpmf import PosteriorSample, SelectionModel, estimate_odds
from fairrec_gym.models.factorization import sides, solve_rows
from fairrec_gym.models.simulator import Answers
from fairrec_gym.testing import check_simulator
from fairrec_gym.world.log import random_hit_rate
from fairrec_gym.world.sampling import split_users, thin_sample
from tests.logs import CUSTOM, SYNTHETIC, small_log, small_matrix

JESTER = "FairRec-Jester-v0"
SMALL = generate(100, 60, 20).ratings


def test_the_row_solver_matches_plain_linear_algebra():
    rng = np.random.default_rng(0)
    side, _ = sides(SMALL, SMALL.relevance.astype(float))
    other, pull, noise = rng.normal(size=(60, 4)), rng.normal(size=(100, 4)), rng.normal(size=(100, 4))
    prior, strengths = np.eye(4) + 0.2, rng.uniform(1, 2, 100)
    vectors, squares = solve_rows(side, other, prior, strengths, pull, noise)
    for user in range(100):
        x, y = other[SMALL.item_rows[SMALL.user_rows == user]], SMALL.relevance[SMALL.user_rows == user]
        a = x.T @ x + strengths[user] * prior
        expected = np.linalg.solve(a, x.T @ y + pull[user]) + np.linalg.solve(
            np.linalg.cholesky(a).T, noise[user]
        )
        np.testing.assert_allclose(vectors[user], expected, atol=1e-10)
    assert squares == pytest.approx(
        (((vectors[SMALL.user_rows] * other[SMALL.item_rows]).sum(1) - SMALL.relevance) ** 2).sum()
    )


def test_the_fit_does_not_depend_on_the_number_of_threads(monkeypatch):
    fits = []
    for threads in (1, 3):
        monkeypatch.setattr(os, "cpu_count", lambda threads=threads: threads)
        fits.append(PosteriorSample().fit(SMALL, np.random.default_rng(0)))
    np.testing.assert_equal(*fits)


@pytest.mark.parametrize("protocol", ["strict", "published"])
def test_a_logged_rating_wins_and_an_unlogged_one_is_the_simulators(protocol):
    scenario = Scenario.of(SYNTHETIC, protocol=protocol, action="item", users="test")
    answers, popularity = scenario.world.answers, scenario.visible.ratings.item_counts
    steps = play(scenario, lambda: lambda _, context: context.best(popularity)).steps
    log = answers.log
    logged = dict(zip(zip(log.user_rows, log.item_rows, strict=True), log.values, strict=True))
    pairs = list(zip(steps["user"], steps["item"], strict=True))
    simulated = answers.simulated(steps["user"].copy(), steps["item"].copy())
    assert steps["logged"].tolist() == [pair in logged for pair in pairs] and 0 < steps["logged"].mean() < 1
    assert steps["rating"].tolist() == [
        logged.get(pair, rating) for pair, rating in zip(pairs, simulated, strict=True)
    ]
    assert (len(set(simulated)) == 5) == (protocol == "strict")


@pytest.mark.parametrize("shift", [0.0, 0.3])
def test_the_noise_has_the_stated_odds(shift):
    answers = Answers.fitted(SMALL, PosteriorSample(selection_shift=shift), np.random.default_rng(0))
    pairs = np.divmod(np.arange(6000), 60)
    models = [answers.model | {"noise_key": np.array([10 * key])} for key in range(60)]
    draws = np.array([answers.simulator.rate(model, *pairs) for model in models])
    assert np.abs((draws >= 4).mean(0) - answers.hit_chances(*pairs)).mean() < 0.05
    assert (draws.mean() - 3) / 2 == pytest.approx(
        answers.expected_relevance(np.arange(100)).mean(), abs=0.005
    )


@pytest.mark.parametrize(("name", "pmf", "bpmf"), [("ml-100k", 0.493, 0.477), ("ml-1m", 0.464, 0.448)])
def test_held_out_error_is_at_most_the_papers(name, pmf, bpmf, real_data):
    real_data(name)
    rmse = audit.held_out_rmse(load_dataset(name).ratings, PosteriorSample(), 0)
    assert 0.4 < rmse["bpmf"] <= bpmf and 0.4 < rmse["pmf"] <= pmf


def test_the_cross_validated_hit_rate_is_the_real_one(real_data):
    real_data("ml-100k")
    answers = audit.cross_validate(load_dataset("ml-100k").ratings, PosteriorSample(), 0)
    rates = audit.hit_rates(answers)
    assert abs(rates["gap"][0]) < 0.015
    assert (rates["gap"].abs() <= np.maximum(0.03, 2 * rates["standard_error"])).all()
    overall = audit.calibration(answers).query("band == 0")
    assert np.average((overall["chance"] - overall["real"]).abs(), weights=overall["ratings"]) < 0.1


def test_a_shift_estimated_on_half_of_coats_users_closes_the_gap_on_the_rest(real_data):
    real_data("coat")
    coat = load_dataset("coat")
    found = selection_gap(coat.self_selected, coat.shown_at_random, PosteriorSample(), 0)
    assert found["gap"] > 0.02 > abs(found["gap_after_shift"])
    assert found["selection_shift"] > 0


def unlogged(log):
    return np.divmod(np.setdiff1d(np.arange(len(log.users) * len(log.items)), log.pairs), len(log.items))


def test_the_odds_are_recovered_by_hand():
    """Odds of 1 and 4, divided by 4, are chances of 0.2 and 0.5."""
    assert estimate_odds(np.array([0.5, 0.8]), 0.35) == pytest.approx(4, abs=1e-3)


@pytest.mark.parametrize("rate", [0.1, 0.6])
def test_draws_chances_and_means_agree_with_the_given_rate(rate):
    rng = np.random.default_rng(0)
    log = thin_sample(small_matrix().ratings, 0.3, 1, rng)
    answers, pairs = Answers.fitted(log, SelectionModel(random_hit_rate=rate), rng), unlogged(log)
    drawn, chances = answers.simulated(*pairs), answers.hit_chances(*pairs)
    assert ((drawn >= 4).mean(), chances.mean()) == pytest.approx((rate, rate), abs=0.015)
    assert (drawn >= 4)[chances > 0.5].mean() == pytest.approx(chances[chances > 0.5].mean(), abs=0.04)
    expected = answers.expected_relevance(np.arange(len(log.users)))[pairs]
    assert expected.mean() == pytest.approx(log.scale.relevance(drawn).mean(), abs=0.015)


def test_on_a_full_matrix_it_halves_the_error_on_test_users(full_matrix):
    worlds = [Scenario.of(JESTER, simulator=name).world for name in ("real", "bpmf", "bpmf-mnar")]
    users, items = unlogged(worlds[0].answers.log)
    tested = np.isin(users, worlds[0].visible.splits["test"])
    real, plain, aware = (np.mean(w.answers.simulated(users[tested], items[tested]) >= 4) for w in worlds)
    assert abs(aware - real) < (plain - real) / 2


def test_the_random_sample_holds_only_unlogged_answers_of_training_users(full_matrix):
    log = thin_sample(full_matrix, 0.3, 1, np.random.default_rng(0))
    may_count = np.isin(full_matrix.user_rows, split_users(150, 0)["train"])
    may_count[log.pairs] = False
    marked = full_matrix.copy()
    marked.values[:] = np.where(may_count, 5, 1)
    assert random_hit_rate(marked, log, Scenario.of(JESTER).config.world) == 1


def test_coat_brings_its_own_random_sample(real_data):
    real_data("coat")
    answers = Scenario.of("FairRec-Coat-v0", simulator="bpmf-mnar").world.answers
    assert answers.hit_chances(*unlogged(answers.log)).mean() == pytest.approx(0.18, abs=0.025)


@pytest.mark.slow
def test_it_passes_the_checks_for_any_simulator():
    check_simulator("bpmf-mnar", CUSTOM, ratings=small_log(), random_hit_rate=0.2)


@pytest.mark.parametrize(("rate", "message"), [(None, "needs random_hit_rate="), (0, "No selection bias")])
def test_without_a_likely_rate_it_is_refused(rate, message):
    with pytest.raises(InputError, match=message):
        gym.make(CUSTOM, ratings=small_log(), simulator="bpmf-mnar", random_hit_rate=rate)
