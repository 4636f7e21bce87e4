from math import log2

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given
from hypothesis import strategies as st

import fairrec_gym
from fairrec_gym.engine.batch import Batch
from fairrec_gym.engine.slates import best_slots
from fairrec_gym.envs.scenario import Scenario
from fairrec_gym.envs.single import FairRecEnv
from fairrec_gym.errors import InputError
from fairrec_gym.harness import rollout
from fairrec_gym.harness.metrics import summarise
from fairrec_gym.wrappers import BatchedNumericInfo, MultiObjective, NumericInfo
from tests.engine.test_step_by_hand import ETA, play, scenario_of
from tests.logs import SYNTHETIC, synthetic

SLATE = synthetic("-Slate")
FORMS = ["vector", "item", "candidate", "scores"]
# The first two positions are always looked at, and the last never. Shares are 1/2, 1/2 and 0.
SURE = {"slate_size": 3, "horizon": 2, "attention": [1, 1, 0]}


def adaptive(terms):
    assert terms.item.shape == terms.hit.shape == (len(terms.eta), 10)
    return (1 - terms.weight) * terms.relevance + terms.weight * terms.fairness


def test_a_hand_worked_page():
    """Items 2, 3 and 4 are rated 5, 2 and 4, and are of the groups a, a and b."""
    attention = np.array([1, 1, 1e-9])
    shares = attention / attention.sum()
    [observation], [reward], _, [info] = play([[2, 4, 3]], slate_size=3, horizon=2, attention=attention)
    assert info["item"].tolist() == ["2", "4", "3"] and info["group"].tolist() == [0, 1, 0]
    assert info["examined"].tolist() == info["hit"].tolist() == info["logged"].tolist() == [True, True, False]
    assert info["rating"].tolist() == [5, 4, 0] and info["relevance"] == (1 + 0.5) / 2
    assert observation["exposure"] == pytest.approx([shares[0] + shares[2], shares[1]])
    assert observation["history"].reshape(3, 2)[1:].ravel() == pytest.approx([0, 1, 0.8, 0.6])
    assert observation["last_rating"] == 0.75 and observation["last_item"].tolist() == [0, 1]
    assert reward == pytest.approx((1 - ETA) * 0.75, abs=1e-6)


@pytest.mark.parametrize("task", ["", "-Platform"])
def test_fairness_weighs_positions_by_attention_with_the_whole_slate_counted(task):
    attention = [1, 1 / log2(3), 1 / 2]
    a, b = (attention[0] + attention[2]) / sum(attention), attention[1] / sum(attention)
    terms = [0.5 - a, 0.5 - b] if not task else [0.5 * (1 - a / 0.5), 0.5 * (1 - b / 0.5)]
    *_, [info] = play([[2, 4, 3]], task, slate_size=3, horizon=2)
    assert info["fairness"] == pytest.approx(a * terms[0] + b * terms[1])


def test_hand_worked_metrics():
    scenario, pages = scenario_of(**SURE), [[3, 2, 4], [6, 7, 5]]
    played = rollout.play(scenario, lambda: lambda _, context: np.array([pages[context.step[0]]]))
    summary = summarise(played, scenario)
    # A miss above a hit, and then two hits. Group a has 3/4 of the exposure, and a due of 1 step in 2.
    assert summary["precision"] == 3 / 4 and summary["real_share"] == 1
    assert summary["ndcg"] == pytest.approx(((1 / log2(3)) / (1 + 1 / log2(3)) + 1) / 2)
    assert (summary["disparity"], summary["worst_off"], summary["cost"]) == (0.25, 0.5, 0.25)
    assert summary["return"] == pytest.approx((1 - ETA) * (0.25 + 1) + ETA * (-0.5 + 0))
    exposure = np.array([0, 0, *np.repeat(1 / (1 + np.log([1, 2, 3])), 2)])
    gini = np.abs(exposure[:, None] - exposure).sum() / (2 * 8 * exposure.sum())
    assert summary["ee"] == pytest.approx(1 - gini)


@pytest.mark.parametrize("wasted", [2, 0], ids=["repeated", "visible"])
def test_a_wasted_position_is_a_miss_wherever_it_stands(wasted):
    [observation], [reward], _, [info] = play([[2, 4, wasted]], **SURE)
    assert info["group"].tolist() == [0, 1, -1] and info["relevance"] == pytest.approx((1 + 0.5 - 1) / 3)
    assert reward == pytest.approx((1 - ETA) * info["relevance"])
    [observation], [reward], _, [info] = play([[2, wasted, 4]], **SURE)
    assert observation["exposure"].tolist() == [0.5, 0] and info["cost"] == 0.5
    assert reward == pytest.approx(ETA * -0.5)
    assert play([[0, 1, 0]], **SURE)[1] == pytest.approx([-1])


def test_an_item_that_was_not_looked_at_is_used_up():
    *_, infos = play([[2, 3, 4], [4, 5, 6]], **SURE)
    assert infos[1]["group"].tolist() == [-1, 1, 0]


def test_users_look_as_often_as_attention_says_by_a_draw_fixed_for_the_pair():
    run = fairrec_gym.train("random", SLATE)
    steps = run.evaluate(users="train").steps
    rates = steps.groupby("position")["examined"].mean()
    assert rates.tolist() == pytest.approx([1 / log2(1 + p) for p in range(1, 11)], abs=0.03)
    assert steps["rating"].isna().equals(~steps["examined"])
    env, user = gym.make(SLATE, action="item"), steps["user"][0]
    looks = []
    for seed, order in ((0, 1), (1, 1), (2, -1)):
        env.reset(seed=seed, options={"user": user})
        items = np.flatnonzero(env.unwrapped.context().allowed[0])[:10][::order]
        looks.append(env.step(items)[4]["examined"][::order])
    assert looks[0].tolist() == looks[1].tolist() and (looks[2][5:] >= looks[0][5:]).all()


@pytest.mark.parametrize("action", FORMS)
@given(seed=st.integers(0, 1000), size=st.integers(2, 12))
def test_what_holds_of_every_slate(action, seed, size):
    env = FairRecEnv(Scenario.of(SLATE, action=action, slate_size=size, visits=2))
    env.reset(seed=seed)
    env.action_space.seed(seed)
    shares, done, shown, hits, looks, cost = env.visible.position_shares, False, set(), 0, 0, 0
    ledger = np.zeros(5)
    while not done:
        eta = env.visible.diversity[env.context().users[0]]
        observation, reward, done, _, info = env.step(env.action_space.sample())
        seen, allowed = info["examined"], info["group"] >= 0
        pairs = {(info["user"], item) for item in info["item"][allowed]}
        assert len(pairs) == allowed.sum() and not pairs & shown
        assert allowed.all() or action in ("item", "candidate")
        assert seen[0] and not info["hit"][~seen].any() and observation in env.observation_space
        assert info["relevance"] == pytest.approx((info["rating"][seen].mean() - 3) / 2)
        assert reward == pytest.approx((1 - eta) * info["relevance"] + eta * info["fairness"], abs=1e-6)
        assert info["rewards"].sum() == pytest.approx(reward)
        np.add.at(ledger, info["group"][allowed], shares[allowed])
        assert env.context().ledger[0] == pytest.approx(ledger)
        shown, hits, looks = shown | pairs, hits + info["hit"].sum(), looks + seen.sum()
        cost += info["cost"]
    assert info["precision"] == hits / looks
    assert cost == pytest.approx(np.maximum(6 * env.visible.targets - ledger, 0).sum())


@pytest.mark.parametrize("action", FORMS)
def test_the_three_kinds_of_environment_play_alike(action):
    keywords = {"action": action, "observation": "flat", "visits": 2}
    single = gym.make(SLATE, **keywords)
    check_env(single.unwrapped, skip_render_check=True)
    batched = gym.make_vec(SLATE, 3, autoreset_mode="SameStep", **keywords)
    sb3 = fairrec_gym.make_sb3_vec(SLATE, 3, **keywords)
    single.reset(seed=5), batched.reset(seed=4), sb3.seed(4), sb3.reset(), batched.action_space.seed(0)
    for _ in range(5):
        actions = batched.action_space.sample()
        one, many, other = single.step(actions[1]), batched.step(actions), sb3.step(actions)
        assert np.array_equal(one[0], many[0][1]) and np.array_equal(one[0], other[0][1])
        assert one[1] == many[1][1] == pytest.approx(other[1][1])
        for name, value in one[4].items():
            assert np.array_equal(value, many[4][name][1]) and np.array_equal(value, other[3][1][name])


def test_a_vector_shows_its_top_items_in_order():
    env = gym.make(SLATE).unwrapped
    env.reset(seed=0)
    env.action_space.seed(0)
    action, visible = env.action_space.sample(), env.visible
    scores = visible.item_vectors @ action[:-5] + action[-5:][visible.groups]
    expected = np.argsort(-env.context().masked(scores)[0])[:10]
    assert env.context().best(scores)[0].tolist() == expected.tolist()
    assert env.step(action)[4]["item"].tolist() == visible.item_ids[expected].tolist()


def test_best_does_not_fill_a_slate_with_items_that_the_scores_rule_out():
    env = FairRecEnv(scenario_of(**SURE))
    env.reset(seed=0)
    scores = np.array([9, 9, 1, 2, 3, -np.inf, -np.inf, -np.inf])
    assert env.context().best(scores).tolist() == [[4, 3, 2]]
    scores[2] = -np.inf
    with pytest.raises(InputError, match="Under 3 allowed items"):
        env.context().best(scores)


def test_scores_never_show_an_item_twice_that_has_two_slots():
    scores, candidates = np.float32([[0.5, 0.9, 0.8, 0.1, 0.9]]), np.int32([[7, 7, 3, 4, 7]])
    assert best_slots(scores, candidates, 3).tolist() == [[1, 2, 3]]


@given(
    st.lists(
        st.floats(allow_nan=False, width=32) | st.sampled_from([0.0, -0.0, 1.0]), min_size=4, max_size=30
    )
)
def test_scores_show_their_highest_slots_in_order_and_a_tie_goes_to_the_first(scores):
    scores = np.float32([scores])
    slots = best_slots(scores, np.arange(scores.size, dtype=np.int32)[None], 4)
    assert slots.tolist() == np.argsort(-scores, kind="stable")[:, :4].tolist()


@given(seed=st.integers(0, 1000))
def test_candidates_are_each_groups_best_that_are_left(seed):
    batch = Batch(Scenario.of(SLATE, action="scores").world, 1)
    quota = fairrec_gym.harness.registry.agent_class("quota")(batch.visible)
    batch.seed([seed]), batch.reset()
    for _ in range(5):
        context = batch.context()
        scores = context.masked(quota.scores(context.users))[0]
        for group in range(5):
            best = np.sort(scores[batch.visible.groups == group])[::-1][:4]
            assert scores[context.candidates[0, group::5]] == pytest.approx(best, abs=1e-5)
        batch.step(np.random.default_rng(seed).random((1, 20)))


def test_a_slate_of_one_is_the_single_item_task():
    slate = fairrec_gym.train("quota", SLATE, slate_size=1, horizon=15).evaluate()
    single = fairrec_gym.train("quota", synthetic("-Platform")).evaluate()
    assert slate.steps.equals(single.steps) and slate.summary == single.summary


def test_a_reward_function_gets_the_terms_of_the_whole_slate():
    envs = [gym.make_vec(SLATE, 8, action="item", reward=reward) for reward in ("adaptive", adaptive)]
    actions = np.random.default_rng(0).integers(40, size=(3, 8, 10))
    for env in envs:
        env.reset(seed=0)
    for action in actions:
        assert envs[0].step(action)[1] == pytest.approx(envs[1].step(action)[1], abs=1e-6)


def fairness_earned(task, schedule, **keywords):
    """`schedule` is (episodes, steps, n): the group at each position."""
    batch = Batch(
        Scenario.of(synthetic(task), action="item", slate_size=schedule.shape[2], **keywords).world,
        len(schedule),
    )
    batch.seed(range(len(schedule))), batch.reset()
    total = 0
    for groups in schedule.swapaxes(0, 1):
        wanted = iter(groups.T)
        slates = batch.context().one_by_one(
            lambda moment, at=wanted: moment.best(batch.visible.groups == next(at)[:, None])
        )
        steps = batch.step(slates)
        assert (steps["group"] == groups).all()
        total = total + batch.totals(steps)["fairness"]
    return total


@pytest.mark.parametrize("task", ["-Popularity", "-Platform"])
def test_no_short_schedule_earns_more_fairness_than_keeping_to_the_targets(task):
    schedules = (np.arange(2**12)[:, None] >> np.arange(12) & 1).reshape(-1, 4, 3)
    keywords = {"group_count": 2, "horizon": 4, "attention": [1, 0.5, 0.5]} | (
        {"visits": 1} if task == "-Platform" else {}
    )
    earned = fairness_earned(task, schedules, **keywords)
    on_target = (schedules @ [1, 0.5, 0.5] == 1).all(1)
    assert earned[on_target] == pytest.approx(0) and (earned[~on_target] < -1e-3).all()


def test_no_flood_earns_more_fairness_than_keeping_to_the_targets():
    floods = np.tile(np.arange(10) % 5, (61, 60, 1))
    for pages, schedule in enumerate(floods):
        schedule[:pages] = 0
        schedule[pages : 5 * pages] = 1 + np.arange(10) % 4  # The others catch up.
    earned = fairness_earned("-Platform", floods, horizon=3, attention=[1] * 10)
    assert earned[0] == pytest.approx(0) and (earned[1:] < 0).all()


def test_burying_a_group_does_not_count_as_showing_it():
    """Both schedules show each group's items equally often."""
    buried = np.tile(np.arange(10) // 2, (60, 1))
    rotated = (buried + np.arange(60)[:, None]) % 5
    earned = fairness_earned("-Platform", np.stack([buried, rotated]), horizon=3)
    assert earned[0] < -3 and earned[1] > -0.2


@pytest.mark.parametrize(
    ("env_id", "keywords", "message"),
    [
        (SLATE, {"slate_size": 100, "horizon": 10}, "A visit needs 1000 items"),
        (SLATE, {"action": "scores", "candidates": 5}, "cannot fill a slate of 10"),
        (SLATE, {"attention": [1, 0.5]}, "a number for each position: 10, not 2"),
        (SYNTHETIC, {"slate_size": 2, "attention": [0.9, 0.5]}, "start at 1"),
        (SYNTHETIC, {"slate_size": 3, "attention": [1, 0.2, 0.5]}, "never rise"),
        (SYNTHETIC, {"slate_size": 2, "attention": "1;0.5"}, "attention"),
        (SYNTHETIC, {"slate_size": 0}, "slate_size"),
        (synthetic("-Engagement"), {"slate_size": 2}, "Fatigue is defined for one item a step"),
    ],
)
def test_what_cannot_be_played_is_refused_at_the_start(env_id, keywords, message):
    with pytest.raises(InputError, match=message):
        gym.make(env_id, **keywords)


def test_a_single_item_is_no_slate():
    envs = gym.make_vec(SLATE, 10, action="item")
    envs.reset(seed=0)
    with pytest.raises(InputError, match="of 10 whole numbers"):
        envs.step(np.arange(10))


def test_an_agent_of_slates_is_not_played_under_the_id_of_single_items():
    agent = fairrec_gym.train("quota", SLATE).agent
    with pytest.raises(InputError, match="It was trained with"):
        fairrec_gym.evaluate(agent, synthetic("-Platform"))


def test_render_shows_pages_and_positions():
    env = FairRecEnv(scenario_of(**SURE))
    env.reset(seed=0)
    env.step([2, 0, 4])
    lines = env.render().splitlines()
    assert lines[1] == "Page 1" and lines[2].startswith("  1. ") and lines[2].endswith("[a] rated 5")
    assert lines[3] == "  2. (an item that was not allowed)" and lines[4].endswith("[b] not looked at")


def test_masks_and_wrappers_have_an_entry_for_each_position():
    env = NumericInfo(MultiObjective(gym.make(SLATE, action="item")))
    blank = env.reset(seed=0)[1]
    masks = env.unwrapped.action_masks()
    action = env.action_space.sample(masks)
    _, reward, *_, info = env.step(action)
    assert masks.reshape(10, -1)[np.arange(10), action].all() and info["item_row"].tolist() == action.tolist()
    assert reward == pytest.approx([info["relevance"], info["fairness"]])
    assert {name: np.shape(v) for name, v in blank.items()} == {name: np.shape(v) for name, v in info.items()}
    envs = BatchedNumericInfo(gym.make_vec(SLATE, 3))
    infos = envs.reset(seed=0)[1], envs.step(envs.action_space.sample())[4]
    assert all(info["item_row"].shape == info["examined"].shape == (3, 10) for info in infos)
