"""Retrieval and its features, against a plain slow version."""

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from gymnasium.utils.env_checker import check_env
from stable_baselines3.common.env_checker import check_env as sb3_check_env

import fairrec_gym
from fairrec_gym import InputError
from fairrec_gym.baselines.rerank import Quota
from fairrec_gym.tasks.engagement import recent_similarity
from fairrec_gym.world.vectors import similarity_vectors
from tests.logs import CUSTOM, SYNTHETIC, TASKS, frame_of, small_log, synthetic

pytestmark = pytest.mark.filterwarnings("ignore:This world has only")


def moments(env_id=SYNTHETIC, steps=35, rows=3, **keywords):
    """The visible part, and at each step the observation, the context, and the items that are then shown."""
    envs = gym.make_vec(env_id, rows, action="candidate", autoreset_mode="SameStep", **keywords)
    observation, played = envs.reset(seed=0)[0], []
    envs.action_space.seed(0)
    for _ in range(steps):
        context, slots = envs.context(), envs.action_space.sample()
        after, _, done, _, info = envs.step(slots)
        shown = np.where(done, info["final_info"]["item"], info["item"]) if done.any() else info["item"]
        assert list(shown) == list(envs.visible.item_ids[context.candidates[np.arange(rows), slots]])
        assert observation in envs.observation_space
        played.append((observation, context))
        observation = after
    return envs.visible, played


@pytest.mark.parametrize(
    ("task", "keywords"),
    [
        *((task, {}) for task in TASKS),
        ("", {"protocol": "published", "history": 30, "candidates": 7}),
        ("-Platform", {"group_count": 20, "candidates": 60, "horizon": 4}),  # Four groups have no shortlist.
    ],
)
def test_the_slots_hold_each_groups_best_allowed_items_with_their_features(task, keywords):
    visible, played = moments(synthetic(task), **keywords)
    quota, counts, groups = Quota(visible), visible.ratings.item_counts, len(visible.targets)
    for observation, context in played:
        scores, items = context.masked(quota.scores(context.users)), context.candidates
        for group in range(groups):
            best = -np.sort(-scores[:, visible.groups == group])[:, : items[:, group::groups].shape[1]]
            assert (visible.groups[items[:, group::groups]] == group).all()
            np.testing.assert_allclose(
                np.take_along_axis(scores, items[:, group::groups], 1), best, atol=1e-5
            )
        deficits = visible.targets * (context.elapsed[:, None] + 1) - context.ledger
        deficits = np.take_along_axis(deficits, visible.groups[items], 1)
        similarity = recent_similarity(similarity_vectors(visible.item_vectors), context)
        expected = {
            "candidate_relevance": np.take_along_axis(scores, items, 1) / 2,
            "candidate_popularity": np.log1p(counts[items]) / np.log1p(counts.max()),
            "candidate_item": (items + 0.5) / len(counts),
            "candidate_deficit": deficits / (np.abs(deficits) + 2),
            "diversity": visible.diversity[context.users, None],
            "progress": (context.elapsed / context.length)[:, None],
        }
        for name, values in expected.items():
            np.testing.assert_allclose(observation[name], values, atol=1e-5, err_msg=name)
        np.testing.assert_allclose(
            observation["candidate_similarity"], np.take_along_axis(similarity, items, 1), atol=0.01
        )


def test_with_more_groups_than_slots_the_group_furthest_behind_is_always_on_offer():
    weights = list(range(100, 400))
    visible, played = moments(synthetic("-Platform"), 200, group_count=300, weights=weights)
    for _, context in played:
        deficits = visible.targets * (context.elapsed[:, None] + 1) - context.ledger
        has_items = np.stack([np.bincount(visible.groups, row, 300) > 0 for row in context.allowed])
        offered = visible.groups[context.candidates]
        assert all(len(set(row)) == 20 for row in offered)
        best = np.take_along_axis(deficits, offered, 1).max(1)
        np.testing.assert_allclose(best, np.where(has_items, deficits, -9).max(1), atol=1e-5)


@pytest.mark.parametrize(("task", "groups"), [("", 100), ("-Platform", 400)])
def test_a_random_candidate_reaches_every_one_of_many_groups(task, groups):
    result = fairrec_gym.train(
        "random-candidate", synthetic(task), groups="popularity", group_count=groups
    ).evaluate()
    assert result.groups["exposure"].min() > 0 and result.summary["disallowed"] == 0


def test_every_action_is_allowed_when_a_group_or_the_whole_catalogue_runs_short():
    suppliers = {item: "tiny" if item == 1 else f"big {item % 2}" for item in range(1, 61)}
    for candidates in (6, 200):
        _, played = moments(CUSTOM, ratings=small_log(), groups=suppliers, candidates=candidates)
        for _, context in played:
            assert np.take_along_axis(context.allowed, context.candidates, 1).all()
            distinct = [len(set(row)) for row in context.candidates]
            assert distinct == list(np.minimum(context.allowed.sum(1), candidates))


def test_scores_show_the_highest_and_the_rewards_are_those_of_naming_the_item():
    by_scores, by_item = (
        gym.make("FairRec-Synthetic-Engagement-v0", action=form) for form in ("scores", "item")
    )
    by_scores.reset(seed=4), by_item.reset(seed=4)
    by_scores.action_space.seed(0)
    done = False
    while not done:
        scores = by_scores.action_space.sample()
        item = by_scores.unwrapped.context().candidates[0, scores.argmax()]
        (_, reward, done, _, info), expected = by_scores.step(scores), by_item.step(item)
        assert (reward, done, info) == (expected[1], expected[2], expected[4])


def test_no_hidden_rating_reaches_a_candidate():
    log = small_log()
    seen = pd.MultiIndex.from_frame(
        frame_of(fairrec_gym.visible(CUSTOM, ratings=log).ratings)[["user", "item"]]
    )
    hidden = ~pd.MultiIndex.from_frame(log[["user", "item"]]).isin(seen)
    flipped = log.assign(rating=np.where(hidden, 6 - log["rating"], log["rating"]))
    first, second = (
        gym.make_vec(CUSTOM, 30, action="candidate", ratings=r).reset(seed=0)[0] for r in (log, flipped)
    )
    np.testing.assert_equal(first, second)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("observation", ["dict", "flat"])
@pytest.mark.parametrize(
    "keywords", [{"action": "candidate"}, {"action": "scores"}, {"action": "item", "observe_mask": True}]
)
def test_both_checkers_pass(keywords, observation):
    env = gym.make("FairRec-Synthetic-Platform-v0", observation=observation, **keywords).unwrapped
    check_env(env)
    sb3_check_env(env)
    assert env.reset(seed=0)[0] in env.observation_space


def test_the_mask_can_be_had_in_the_observation():
    env = gym.make(SYNTHETIC, action="item", observe_mask=True).unwrapped
    first = env.reset(seed=0)[0]["action_mask"]
    assert list(first) == list(env.action_masks())
    second = env.step(first.argmax())[0]["action_mask"]
    assert list(np.flatnonzero(first != second)) == [first.argmax()]
    with pytest.raises(InputError, match='observe_mask is for action="item"'):
        gym.make(SYNTHETIC, observe_mask=True)


def eligible_pairs(users=range(1, 1501)):
    """A user may be shown the items whose id ends in their own last digit."""
    return pd.DataFrame(
        [(u, i) for u in users for i in range(u % 10 or 10, 801, 10)], columns=["user", "item"]
    )


@pytest.mark.parametrize("agent", ["random", "random-candidate", "vector"])
def test_eligible_limits_every_form_of_action(agent):
    keywords = {"eligible": eligible_pairs()}
    if agent == "vector":
        result = fairrec_gym.evaluate(
            lambda seen: np.pad(seen["user"], ((0, 0), (0, 5))), SYNTHETIC, **keywords
        )
    else:
        result = fairrec_gym.train(agent, SYNTHETIC, **keywords).evaluate()
    steps, seen = result.steps, frame_of(fairrec_gym.visible(SYNTHETIC).ratings)
    assert result.summary["disallowed"] == 0 and (steps["user"].str[-1] == steps["item"].str[-1]).all()
    assert steps.merge(seen, on=["user", "item"]).empty
    assert result.fingerprint != fairrec_gym.visible(SYNTHETIC).fingerprint


def test_users_with_too_little_on_offer_are_left_out_and_counted(tmp_path):
    eligible_pairs(range(1, 1001)).to_csv(tmp_path / "eligible.csv", index=False)
    visible = fairrec_gym.visible(SYNTHETIC, eligible=tmp_path / "eligible.csv")
    played = visible.user_ids[np.concatenate(list(visible.splits.values()))].astype(int)
    assert played.max() <= 1000 and visible.left_out == 1500 - len(played) < 510
    for pairs, message in (
        (eligible_pairs([1]), "users can be offered 15"),
        (eligible_pairs([9999]), "names no user"),
    ):
        with pytest.raises(InputError, match=message):
            gym.make(SYNTHETIC, eligible=pairs)


def test_a_user_with_few_items_has_each_in_about_as_many_slots():
    env = gym.make(SYNTHETIC, action="candidate", candidates=600, protocol="logged").unwrapped
    env.reset(seed=0)
    for step in range(15):
        context = env.context()
        items, slots = np.unique(context.candidates[0], return_counts=True)
        assert items.tolist() == np.flatnonzero(context.allowed[0]).tolist()
        assert slots.max() <= (slots.min() + 1 if step == 0 else 2 * slots.mean())
        env.step(step)
