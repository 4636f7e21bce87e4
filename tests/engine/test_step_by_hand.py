"""One user, eight items and two groups, with every figure worked out by hand."""

from dataclasses import replace
from math import log

import numpy as np
import pytest

from fairrec_gym.data.ratings import FIVE_STARS, Ratings
from fairrec_gym.envs.config import Settings
from fairrec_gym.envs.scenario import Scenario
from fairrec_gym.envs.single import FairRecEnv
from fairrec_gym.harness import rollout
from fairrec_gym.harness.metrics import summarise
from fairrec_gym.world.cache import read_only
from fairrec_gym.world.vectors import diversity_preference
from tests.logs import synthetic

# The user has seen and liked items 0 and 1, at a cosine of 0.6. The rest are hidden, and logged.
RATINGS = [5, 4, 5, 2, 4, 3, 5, 5]
GROUPS = [0, 1, 0, 0, 1, 1, 0, 1]
VECTORS = [[1, 0], [0.6, 0.8], [0, 1], [1, 0], [0.8, 0.6], [0, -1], [0, 1], [0, 1]]
ETA = 1 - (1 + 0.6) / 2


def scenario_of(task="", targets=(0.5, 0.5), **keywords):
    def array(values, dtype):
        return read_only(np.array(values, dtype))

    everything = Ratings.from_columns(["u"] * 8, range(8), RATINGS, FIVE_STARS)
    seen, items = everything.select(np.arange(2)), array(VECTORS, np.float32)
    for column in (seen.item_rows, everything.item_rows, everything.values):
        column.flags.writeable = False
    world = Scenario.of(synthetic()).world
    visible = replace(
        world.visible,
        ratings=seen,
        user_vectors=array([[0.5, 0.25]], np.float32),
        item_vectors=items,
        diversity=read_only(diversity_preference(seen, items)),
        groups=array(GROUPS, np.int32),
        group_names=("a", "b"),
        targets=array(targets, np.float64),
        splits=dict.fromkeys(world.visible.splits, array([0], np.int32)),
    )
    config = Settings.of(synthetic(task), **{"horizon": 4, "history": 3, "action": "item"} | keywords)
    offers = config.world.protocol_part.offers(seen, everything)
    world = replace(
        world,
        visible=visible,
        answers=replace(world.answers, log=everything),
        offers=offers._replace(items=read_only(offers.items)),
        similarity_vectors=items,
        liked_starts=seen.user_starts,
        liked_items=seen.item_rows,
    )
    return Scenario.in_world(config, world)


def play(actions, task="", **keywords):
    env = FairRecEnv(scenario_of(task, **keywords))
    env.reset(seed=0)
    observations, rewards, ends, _, infos = zip(*map(env.step, actions), strict=True)
    return observations, rewards, ends, infos


RELEVANCE = np.array([1, -0.5, 0.5, 0])
FAIRNESS = np.array([1 / 2 - 1, 1 / 2 - 1, 1 / 2 - 1 / 3, 0])


@pytest.mark.parametrize(
    ("keywords", "expected"),
    [
        ({}, [0.7, -0.5, 0.4 + 0.2 / 6, 0]),
        ({"fairness_weight": 0.5}, (RELEVANCE + FAIRNESS) / 2),
        ({"reward": "relevance"}, RELEVANCE),
        ({"reward": "fairness"}, FAIRNESS),
        ({"reward": "fairness", "targets": (0.75, 0.25)}, [-0.25, -0.25, 0.25 - 1 / 3, -0.25]),
        ({"reward": "fairrec"}, [0.5 - 1 + 1, -1, 0.5 - 0.5 + 1, -1]),
    ],
)
def test_rewards(keywords, expected):
    assert play([2, 3, 4, 5], **keywords)[1] == pytest.approx(expected, abs=1e-6)


def test_observations_and_info():
    observations, _, ends, infos = play([2, 3, 4, 5])
    third = observations[2]
    assert third["diversity"] == pytest.approx([ETA])
    assert third["exposure"] == pytest.approx([2 / 3, 1 / 3])
    assert third["conversions"] == pytest.approx([0.5, 0.5])
    assert (third["progress"], third["last_rating"]) == (0.75, 0.5)
    np.testing.assert_allclose(third["last_item"], VECTORS[4])
    np.testing.assert_allclose(third["history"][2:], VECTORS[2] + VECTORS[4])
    np.testing.assert_array_equal(third["history_groups"][2:], [1, 0, 0, 1])
    assert ends == (False, False, False, True)
    assert infos[1] == {
        "user": "u",
        "item": "3",
        "group": 0,
        "rating": 2,
        "hit": False,
        "logged": True,
        "relevance": -0.5,
        "fairness": -0.5,
        "cost": 0,
    }
    assert (infos[3]["precision"], infos[3]["propfair"]) == pytest.approx((0.5, 2 * log(1.5)))


@pytest.mark.parametrize(
    ("actions", "task", "keywords", "costs"),
    [
        ([2, 3, 4, 5], "", {}, [0, 0, 0, 0]),
        ([2, 3, 6, 4], "", {}, [0, 0, 1, 0]),
        ([2, 3, 6, 4], "", {"targets": (0.4, 0.6)}, [0, 0.4, 1, 0]),
        ([2, 2, 3, 4], "", {}, [0, 1, 0, 0]),
        ([3], "-Engagement", {"patience": 1}, [3]),
    ],
)
def test_the_cost_is_what_goes_beyond_a_groups_due_or_to_no_group(actions, task, keywords, costs):
    assert [info["cost"] for info in play(actions, task, **keywords)[3]] == pytest.approx(costs)


def test_a_short_history_is_padded_in_front():
    first, _ = FairRecEnv(scenario_of()).reset(seed=0)
    assert not first["history"][:2].any() and not first["history_groups"][:2].any()
    assert sorted(first["history"][2::2]) == pytest.approx([0.6, 1])


def test_a_disallowed_item_costs_the_step_and_feeds_no_group():
    observations, rewards, _, infos = play([2, 2, 0, 4])
    assert rewards[1:3] == (-1, -1)
    assert [info["group"] for info in infos] == [0, -1, -1, 1]
    assert observations[3]["exposure"] == pytest.approx([0.25, 0.25])
    assert (infos[3]["precision"], infos[3]["propfair"]) == pytest.approx((0.5, 2 * log(1.25)))


def test_a_vector_shows_the_best_allowed_item_with_its_groups_bonus():
    actions = [[1, 0, 0, 0], [1, 0, 0, 0], [0, 1, 0, 0.1], [0, 0, 0, 0]]
    assert [info["item"] for info in play(actions, action="vector")[3]] == ["3", "4", "7", "2"]


def test_the_published_protocol_bars_only_the_starting_history():
    env = FairRecEnv(scenario_of(protocol="published", history=1))
    history = env.reset(seed=0)[0]["history"]
    np.testing.assert_allclose(np.array(VECTORS)[~env.action_masks()], [history])


def test_the_platform_term_is_relative_and_grows_with_progress():
    expected = [1 / 4 * (1 - 2), 2 / 4 * (1 - 2), 3 / 4 * (1 - 2 / 3), 0]
    assert play([2, 3, 4, 5], "-Platform", reward="fairness")[1] == pytest.approx(expected)


def test_engagement_tires_and_ends_when_patience_does():
    observations, rewards, ends, infos = play([4, 3, 5], "-Engagement", patience=2, reward="relevance")
    tired = ETA * 0.8  # items 4 and 3; item 5 resembles neither
    assert [o["fatigue"][0] for o in observations] == pytest.approx([0, tired, tired / 2])
    assert [o["patience"][0] for o in observations] == [1, 0.5, 0]
    assert (rewards, ends) == ((0.75, 0.25, 0.5), (False, False, True))
    assert (infos[2]["precision"], infos[2]["propfair"]) == pytest.approx((1 / 4, log(1.25) + log(1.5)))


def test_a_wholly_tired_user_is_bored_by_a_five_star_item():
    infos = play([2, 6, 7], "-Engagement", tiring=5.1)[3]
    assert [(info["rating"], info["hit"]) for info in infos] == [(5, True), (5, True), (3, False)]


def test_metrics():
    scenario = scenario_of(reward="fairrec", users="test")
    played = rollout.play(scenario, lambda: lambda _, context: np.array([2, 3, 6, 2])[context.step])
    propfair = log(1.75)
    assert summarise(played, scenario) == pytest.approx(
        {
            "return": 0.7 - 0.5 + 0.7 - 1,
            "precision": 0.5,
            "propfair": propfair,
            "ufg": 2 * propfair,
            "disparity": 0.5,
            "cost": 0.5,
            "coverage": 3 / 8,
            "distinct_items": 3,
            "gini": 5 / 8,
            "worst_off": 0,
            "group_spread": 0,  # One group is never shown.
            "precision_low_eta": 0.5,
            "precision_mid_eta": np.nan,
            "precision_high_eta": np.nan,
            "disallowed": 1,
            "real_share": 1,
        },
        abs=1e-6,
        nan_ok=True,
    )
