"""A rarely rated item is simulated no better than the log supports."""

import numpy as np
import pandas as pd
import pytest

import fairrec_gym
from fairrec_gym.agents.predicting.tastes import FactorLearner
from fairrec_gym.audit.report import audit_tables
from fairrec_gym.audit.world import audit_world
from fairrec_gym.envs.scenario import Scenario
from fairrec_gym.models.factorization import peer_bands
from tests.logs import CUSTOM, SYNTHETIC

pytestmark = pytest.mark.filterwarnings("ignore:This world has only")

USERS = 400


def click_log():
    """A few hits, many items of little appeal, and 15 that were shown once or twice and never clicked."""
    rng = np.random.default_rng(0)
    counts = np.concatenate([rng.integers(1, 3, 15), rng.integers(20, 120, 250), rng.integers(300, 400, 15)])
    items = np.arange(len(counts)).repeat(counts)
    users = np.concatenate([rng.choice(USERS, count, replace=False) for count in counts])
    clicks = (rng.random(len(items)) < (counts[items] / USERS) ** 2) * 1
    return pd.DataFrame({"user": users, "item": items, "rating": clicks})


CLICKS = {"ratings": click_log(), "rating_scale": (0, 1)}


def rare_hit_rates(**keywords):
    answers = Scenario.of(CUSTOM, **CLICKS | keywords).world.answers
    users = np.arange(len(answers.log.users))
    rare = np.flatnonzero(answers.log.item_counts <= 2)
    return np.array([answers.hit_chances(users, np.full(len(users), item)).mean() for item in rare])


@pytest.mark.parametrize(
    "keywords", [{}, {"simulator": "bpmf-mean"}, {"simulator": "bpmf-mnar", "random_hit_rate": 0.04}]
)
def test_items_that_nobody_clicked_are_not_simulated_as_hits(keywords):
    rates = rare_hit_rates(**keywords)
    assert rates.mean() < 0.03 and rates.max() < 0.1


def test_the_parabola_is_another_world_and_likes_them():
    assert rare_hit_rates(rare_items="parabola").mean() > 0.2
    worlds = [fairrec_gym.visible(CUSTOM, **CLICKS, rare_items=rule) for rule in (None, "peers", "parabola")]
    assert worlds[0].fingerprint == worlds[1].fingerprint != worlds[2].fingerprint


@pytest.mark.slow
def test_the_audit_shows_rare_items_that_rise_above_the_log():
    audit = audit_world(Scenario.of(CUSTOM, **CLICKS, rare_items="parabola"), None)
    by_count, cross_validated = audit_tables(audit)[:2]
    assert by_count.rows[0][:3] == ["1 to 2", "15", "0.000"] and float(by_count.rows[0][3]) > 0.2
    # Weighted by ratings, the rarest band looks sound, so that table must pass no verdict.
    assert abs(audit.hit_rates["gap"].iloc[-1]) < 0.05
    assert "yes" not in cross_validated.rows[-1]


def test_items_that_few_bought_are_simulated_as_the_least_liked():
    bought = CLICKS["ratings"].query("rating == 1")[["user", "item"]]
    implicit = {"feedback": "implicit", "like_rate": 0.2, "exposure_skew": 1, "rating_scale": None}
    assert rare_hit_rates(ratings=bought, **implicit).max() < 0.2


def test_item_ranker_expects_little_of_them():
    log = Scenario.of(CUSTOM, **CLICKS).world.answers.log
    learner = FactorLearner(log, np.random.default_rng(0))
    learner.sample(20)
    model = learner.sample(10)
    relevance = model.mean + model.items @ model.centres.mean(0)
    assert relevance[log.item_counts <= 2].max() < log.relevance.mean()


def test_no_band_of_peers_is_too_small_to_tell_a_hit_rate():
    assert peer_bands(np.array([0, 1, 150, 150, 400, 5000, 0])).tolist() == [0, 0, 0, 0, 1, 2, 0]
    assert peer_bands(np.array([0, 300, 50])).tolist() == [0, 0, 0]


def test_a_run_is_played_in_another_simulator_if_that_is_asked_for(tmp_path):
    fairrec_gym.train("quota", SYNTHETIC, out=tmp_path / "run")
    other = {"simulator": "bpmf-mnar", "random_hit_rate": 0.2}
    played = fairrec_gym.load_run(tmp_path / "run", **other).evaluate()
    assert played.summary == fairrec_gym.train("quota", SYNTHETIC, **other).evaluate().summary
    assert played.settings["simulator"] == "bpmf-mnar"
    with pytest.raises(fairrec_gym.InputError, match="trained with world_seed=0"):
        fairrec_gym.load_run(tmp_path / "run", world_seed=1, **other)
