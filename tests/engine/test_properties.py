from itertools import product

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairrec_gym.engine.rewards import REWARDS, propfair
from fairrec_gym.envs.scenario import Scenario
from fairrec_gym.harness.metrics import disparity
from fairrec_gym.harness.rollout import play
from fairrec_gym.tasks.platform import Platform
from tests.logs import TASKS, synthetic

weights = st.lists(st.integers(1, 9), min_size=5, max_size=5)
episodes = st.fixed_dictionaries(
    {
        "reward": st.sampled_from(list(REWARDS)),
        "protocol": st.sampled_from(["strict", "published"]),
        "weights": weights,
        "horizon": st.integers(1, 25),
        "history": st.integers(1, 30),
    }
)


@pytest.mark.parametrize("task", TASKS)
@given(keywords=episodes, seed=st.integers(0, 2**32))
def test_no_item_twice_rewards_in_bounds_and_exposure_sums_to_one(task, keywords, seed):
    env = gym.make(synthetic(task), **keywords, **({"visits": 3} if task == "-Platform" else {}))
    env.reset(seed=seed)
    env.action_space.seed(seed)
    action, shown, costs, over = env.action_space.sample(), [], [], False
    while not over:
        observation, reward, over, _, info = env.step(action)
        costs.append(info["cost"])
        shown.append((info["user"], info["item"]))
        assert (0 if task == "-Engagement" else -1) <= reward <= (2 if keywords["reward"] == "fairrec" else 1)
        assert observation["exposure"].sum() == pytest.approx(1)
        assert observation in env.observation_space
    assert len(set(shown)) == len(shown)
    context, targets = env.unwrapped.context(), env.unwrapped.visible.targets
    assert min(costs) >= 0  # and the episode's total is its length times its disparity:
    assert sum(costs) == pytest.approx(disparity(context.ledger[0], targets * context.length[0]))
    if task != "-Engagement":
        assert len(shown) == keywords["horizon"] * (3 if task == "-Platform" else 1)


@given(weights, weights)
def test_propfair_peaks_at_the_targets(wanted, given_):
    targets, exposure = (np.array(w) / sum(w) for w in (wanted, given_))
    assert propfair(exposure, 1, targets) <= propfair(targets, 1, targets) + 1e-12


def ledger_total(schedule, targets, term=Platform.fairness):
    counts, total = np.zeros(len(targets)), 0.0
    for step, group in enumerate(schedule, 1):
        counts[group] += 1
        total += term(targets[group], counts[group] / step, step / len(schedule))
    return total


@pytest.mark.parametrize("dues", [(4, 4), (6, 2), (2, 2, 2), (4, 2, 1), (1, 1, 1, 2)])
def test_no_schedule_earns_more_from_the_platform_term_than_the_target(dues):
    targets, on_target = np.array(dues) / sum(dues), np.repeat(range(len(dues)), dues)
    best = max(ledger_total(schedule, targets) for schedule in product(range(len(dues)), repeat=sum(dues)))
    assert best == pytest.approx(ledger_total(on_target, targets))


@pytest.mark.parametrize("groups", [5, 100])
def test_flooding_early_pays_only_without_the_progress_factor(groups):
    def unscaled(target, exposure, _):
        return np.clip(1 - exposure / target, -1, 1)

    targets, steps = np.full(groups, 1 / groups), np.arange(2000)
    floods = [np.where(steps < first, 0, 1 + steps % (groups - 1)) for first in (5, 50, 200, 400, 1000)]
    in_turn = steps % groups
    assert max(ledger_total(flood, targets) for flood in floods) <= ledger_total(in_turn, targets) + 1e-9
    assert max(ledger_total(flood, targets, unscaled) for flood in floods) > ledger_total(
        in_turn, targets, unscaled
    )


def test_a_platform_ledger_outlives_each_visit():
    env = gym.make(synthetic("-Platform"), horizon=2, visits=3)
    env.reset(seed=0)
    steps = [env.step(env.action_space.sample()) for _ in range(6)]
    assert [step[0]["visit_progress"][0] for step in steps] == [0.5, 0, 0.5, 0, 0.5, 1]
    assert len({step[4]["user"] for step in steps}) == 3
    np.testing.assert_allclose(
        steps[-1][0]["exposure"], np.bincount([s[4]["group"] for s in steps], minlength=5) / 6
    )


def test_a_platform_episode_is_long_enough_for_its_groups():
    assert Scenario.of(synthetic("-Platform")).config.task.visits == 20
    assert Scenario.of(synthetic("-Platform"), group_count=300).config.task.visits == 80


def test_driving_users_away_lowers_every_users_score():
    scenario = Scenario.of(synthetic("-Engagement"), action="item", users="test")

    def totals(stays):
        def policy(_, context):
            return np.where(
                context.step < stays, context.best(scenario.visible.ratings.item_counts), context.shown[:, 0]
            )

        played = play(scenario, lambda: policy)
        last = played.steps[played.steps["done"]]
        return np.stack(
            [np.bincount(played.episodes, played.steps["scored"]), last["precision"], last["propfair"]]
        )

    early, patient = totals(2), totals(15)
    assert (early <= patient).all() and (early.sum(1) < patient.sum(1)).all()
