"""Fairness, memory and the host's random draws, whatever users do."""

import gc
import random
import shutil
import weakref
from typing import ClassVar

import numpy as np
import pytest
import torch

from fairrec_gym import Agent, Recommender
from tests.serving.served import HORIZON, LOG, USERS, disparity, play

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:This world has only")]


class SeededInPolicy(Agent):
    env_settings: ClassVar = {"action": "candidate"}

    def policy(self):
        rng = np.random.default_rng(self.seed)
        return lambda _, context: rng.integers(20, size=len(context.users))


class Counted(Agent):
    alive: ClassVar = weakref.WeakSet()

    def policy(self):
        np.random.seed(0)  # noqa: NPY002
        self.alive.add(self)
        return lambda _, context: context.best(self.visible.ratings.item_counts)


def newcomers(recommender, count):
    users = [f"new{n}" for n in range(count)]
    for user in users:
        recommender.add_ratings(user, {})
    return users


@pytest.mark.parametrize("says_goodbye", [True, False])
@pytest.mark.parametrize(("task", "suppliers"), [("-Platform", 20), ("", 4), ("", 20)])
def test_users_who_leave_after_one_item_see_every_supplier(exported, task, suppliers, says_goodbye):
    recommender = Recommender(exported("quota", task, suppliers=suppliers)[1])
    for user in USERS[:80]:
        play(recommender, user, 1)
        if says_goodbye:
            recommender.end_visit(user)
    assert disparity(recommender) < 0.05


def test_users_who_overlap_each_get_a_balanced_visit(exported):
    recommender = Recommender(exported("quota", "", suppliers=HORIZON)[1])
    groups = dict(zip(recommender.visible.item_ids, recommender.visible.groups, strict=True))
    turns = [[groups[play(recommender, user, 1)[0]] for user in USERS[:8]] for _ in range(HORIZON)]
    # A visit that takes up another's counts finishes that episode, and begins the next.
    assert len(set(np.transpose(turns)[0])) == HORIZON
    assert np.mean([len(set(visit)) for visit in np.transpose(turns)]) >= HORIZON - 1


@pytest.mark.parametrize("at_once", [1, 10])
def test_p_mmf_is_as_fair_to_new_users_as_evaluate_said(exported, at_once):
    run, folder = exported("p-mmf", suppliers=10, visits=12, fairness_weight=0.9)
    recommender = Recommender(folder)
    for users in np.reshape(newcomers(recommender, 60), (-1, at_once)):
        for _ in range(2):
            for user in users:
                play(recommender, user, 1, rating=4)
    assert disparity(recommender) < run.evaluate().summary["disparity"] + 0.05


def test_new_users_get_random_draws_of_their_own(exported):
    recommender = Recommender(exported("random")[1])
    assert len({recommender.recommend(user) for user in newcomers(recommender, 30)}) > 15


@pytest.mark.parametrize("are_new", [False, True])
def test_a_policy_that_seeds_itself_draws_anew_for_each_visit(exported, are_new):
    recommender = Recommender(exported(SeededInPolicy, "", "visible", suppliers=4)[1])
    for user in newcomers(recommender, 60) if are_new else USERS[:60]:
        play(recommender, user, HORIZON)
    assert disparity(recommender) < 0.12


@pytest.mark.parametrize("agent", ["candidate-ppo", Counted])
def test_the_hosts_generators_are_left_alone(exported, agent):
    folder = exported(agent, "-Platform", "visible")[1]

    def draws(serves):
        for seed in (random.seed, np.random.seed, torch.manual_seed):
            seed(7)
        if serves:
            recommender = Recommender(folder)
            for user in (USERS[0], *newcomers(recommender, 1)):
                play(recommender, user, 1)
        return random.random(), np.random.rand(), torch.rand(1).item()  # noqa: NPY002

    assert draws(serves=True) == draws(serves=False)


def test_visits_that_nobody_ends_do_not_pile_up_and_their_answers_still_count(exported):
    recommender = Recommender(exported(Counted, "-Platform", "visible")[1])
    awaited = {user: recommender.recommend(user) for user in newcomers(recommender, 100)}
    gc.collect()
    assert len(Counted.alive) < 60
    for user, item in awaited.items():
        recommender.answer(user, item, 5)
    assert recommender.exposure()["hits"].sum() == 100


@pytest.mark.parametrize("agent", ["item-ranker", "linucb", "a2fair", "top-candidate"])
def test_a_new_user_is_served_without_building_the_agent_again(exported, tmp_path, agent):
    folder = shutil.copytree(exported(agent, "-Platform", "visible")[1], tmp_path / "served")
    recommender = Recommender(folder, open_visits=2)
    shutil.rmtree(folder)
    theirs = [LOG[LOG["user"] == user].set_index("item")["rating"] for user in USERS[:8]]
    lists = []
    for number, ratings in enumerate(theirs * 2):
        recommender.new_episode()
        recommender.add_ratings(f"new{number}", ratings)
        lists.append(recommender.recommend(f"new{number}"))
    assert len(set(lists)) > 1
    if agent != "a2fair":  # Its history is drawn for each row.
        assert lists[:8] == lists[8:]


def test_an_idle_visit_expires(exported, monkeypatch):
    now = [0]
    monkeypatch.setattr("fairrec_gym.serving.visits.monotonic", lambda: now[0])
    recommender = Recommender(exported("quota")[1], idle_seconds=60)
    first, second = newcomers(recommender, 2)
    for now[0], user, still_open in ((0, first, 1), (59, first, 1), (118, second, 2), (119, second, 1)):
        recommender.recommend(user)
        assert len(recommender._visits) == still_open


@pytest.mark.parametrize("event", ["eviction", "restart", "ratings"])
def test_a_page_that_is_loaded_again_has_the_same_item_and_counts_once(exported, tmp_path, event):
    folder = exported("quota")[1]
    recommender = Recommender(folder, open_visits=5 if event == "eviction" else 100)
    awaited = {user: recommender.recommend(user) for user in newcomers(recommender, 12)}
    if event == "restart":
        recommender.save_ledger(tmp_path / "ledger.json")
        recommender = Recommender(folder, tmp_path / "ledger.json")
    if event == "ratings":
        newcomers(recommender, 12)
    assert {user: recommender.recommend(user) for user in awaited} == awaited
    for user, item in awaited.items():
        recommender.answer(user, item, 5)
    assert recommender.exposure()[["shown", "hits"]].sum().tolist() == [12, 12]
