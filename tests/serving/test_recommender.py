"""Serving, on a small log of the user's own."""

import shutil
from collections import OrderedDict
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy

from fairrec_gym import Agent, InputError, Recommender, export_run, train
from fairrec_gym.harness.registry import online_agents
from fairrec_gym.world import cache as world_cache
from tests.serving.served import HORIZON, LOG, play

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:This world has only")]

ZOO = [name for name in online_agents() if name not in ("oracle", "ceiling")]


class RunningTotal(Agent):
    """Its policy carries state from one visit to the next."""

    def policy(self):
        totals = {}

        def act(_, context):
            for row, user in enumerate(context.users):
                totals[row] = totals.get(row, 0) + user
            ranks = np.arange(len(self.visible.groups)) + np.array(list(totals.values()))[:, None]
            return context.best(ranks % len(self.visible.groups))

        return act


class RowForEachUser(Agent):
    def policy(self):
        return lambda _, context: context.best(np.ones((LOG["user"].nunique(), 1))[context.users])


class AlwaysTheFirst(Agent):
    def policy(self):
        return lambda _, context: np.zeros(len(context.users), int)


def rated_by(user):
    return set(LOG["item"][LOG["user"] == user])


CASES = [(name, "-Platform") for name in (*ZOO, RunningTotal)]
CASES += [(name, "-Engagement") for name in ("item-ranker", "mmr", "a2fair", "candidate-sac", "ranker-ppo")]
CASES += [(name, task) for name in ("quota", "fairrec") for task in ("", "-Popularity")]


@pytest.mark.parametrize(("agent", "task"), CASES)
def test_fed_the_simulators_answers_it_chooses_what_evaluate_chose_and_takes_new_users(exported, agent, task):
    run, folder = exported(agent, task, "visible")
    result, recommender = run.evaluate(), Recommender(folder)
    for _, steps in result.steps.groupby("episode"):
        recommender.new_episode(steps["user"].nunique())
        for step in steps.itertuples():
            assert recommender.recommend(step.user) == step.item
            recommender.answer(step.user, step.item, step.rating)
    counts = (
        result.steps.groupby("group")["hit"].agg(shown="size", hits="sum").reindex(result.groups["group"])
    )
    np.testing.assert_array_equal(recommender.exposure()[["shown", "hits"]], counts.fillna(0))

    rated = list(recommender.visible.item_ids[:3])
    recommender.add_ratings("new", dict(zip(rated, (5, 4, 1), strict=True)))
    assert len({*rated, *play(recommender, "new", 2)}) == 5


def test_a_network_on_a_predictors_candidates_serves_known_and_new_users(exported):
    run, folder = exported("ranker-ppo", "", "visible", steps=640, predictor="learned")
    recommender = Recommender(folder)
    for step in run.evaluate().steps.itertuples():
        assert recommender.recommend(step.user) == step.item
        recommender.answer(step.user, step.item, step.rating)
    recommender.add_ratings("new", {LOG["item"][0]: 5})
    assert len(play(recommender, "new", 99)) == LOG["item"].nunique() - 1


@pytest.mark.parametrize("agent", ["quota", "p-mmf", "a2fair", "ranker-ppo", "item-ranker"])
def test_it_serves_the_slates_that_evaluate_showed(exported, agent):
    run, folder = exported(agent, "-Platform", "visible", slate_size=3)
    result, recommender = run.evaluate(), Recommender(folder)
    for _, steps in result.steps.groupby("episode"):
        recommender.new_episode(steps["user"].nunique())
        for (user, _), page in steps.groupby(["user", "page"], sort=False):
            assert recommender.recommend_slate(user) == page["item"].tolist()
            recommender.answer_slate(user, page[page["examined"]].set_index("item")["rating"].to_dict())
    assert recommender.exposure()["exposure"].tolist() == pytest.approx(result.groups["exposure"].tolist())
    assert recommender.exposure()["hits"].sum() == result.steps["hit"].sum()


def test_a_slate_may_go_unread_and_takes_no_answer_to_another_item(exported):
    recommender, user = (
        Recommender(exported("quota", "-Platform", "visible", slate_size=3)[1]),
        LOG["user"][0],
    )
    with pytest.raises(InputError, match="No slate awaits"):
        recommender.answer_slate(user, {})
    with pytest.raises(InputError, match="recommend_slate"):
        recommender.recommend(user)
    first = recommender.recommend_slate(user)
    with pytest.raises(InputError, match="awaits no answer"):
        recommender.answer_slate(user, {min(set(LOG["item"]) - set(first)): 5})
    recommender.answer_slate(user, {})
    assert not set(first) & set(recommender.recommend_slate(user))


@pytest.mark.parametrize("agent", ["quota", "random-candidate", "a2fair"])
def test_a_user_gets_each_item_that_the_whole_log_lacks_once_and_then_none(exported, agent):
    recommender, user = Recommender(exported(agent)[1]), LOG["user"][0]
    assert sorted(play(recommender, user, 1000)) == sorted(set(LOG["item"]) - rated_by(user))
    assert recommender.recommend(user) is None


def test_it_needs_no_log_run_or_cache_and_holds_no_hidden_rating(tmp_path, monkeypatch):
    LOG.to_csv(tmp_path / "log.csv", index=False)
    run = train("random-candidate", "FairRec-Custom-v0", ratings=tmp_path / "log.csv", out=tmp_path / "run")
    export_run(tmp_path / "run", tmp_path / "served", rated="visible")
    expected = play(Recommender(tmp_path / "served"), LOG["user"][0], 3)
    (tmp_path / "log.csv").unlink()
    shutil.rmtree(tmp_path / "run")
    monkeypatch.setenv("FAIRREC_CACHE", str(tmp_path / "empty"))
    monkeypatch.setattr(world_cache, "_open_entries", OrderedDict())
    moved = (tmp_path / "served").rename(tmp_path / "moved")
    assert play(Recommender(moved), LOG["user"][0], 3) == expected

    stored = safetensors.numpy.load_file(moved / "arrays.safetensors")
    np.testing.assert_array_equal(stored["values"], run.scenario.visible.ratings.values)
    assert [name for name, array in stored.items() if len(LOG) in array.shape] == []
    assert {path.suffix for path in moved.rglob("*.*")} == {".json", ".gz", ".safetensors"}


def test_users_who_ask_at_once_share_the_ledger_before_any_answers(exported):
    recommender = Recommender(exported("quota", weights=(1, 1, 1, 1, 1))[1])
    users = LOG["user"].unique()[:5]
    for turn in range(1, HORIZON + 1):
        with ThreadPoolExecutor(5) as pool:
            items = dict(zip(users, pool.map(recommender.recommend, users), strict=True))
        assert [recommender.recommend(user) for user in users] == list(items.values())
        assert recommender.exposure()["shown"].tolist() == [turn] * 5
        for user in users[::-1]:
            recommender.answer(user, items[user], 4)


def test_interleaved_users_keep_their_own_beliefs_and_history(exported):
    folder = exported("item-ranker", "-Engagement", "visible")[1]
    answers = dict(zip(LOG["user"].unique()[:2], (1, 5), strict=True))
    alone = {user: play(Recommender(folder), user, 3, rating) for user, rating in answers.items()}
    recommender, together = Recommender(folder), {user: [] for user in answers}
    for _ in range(3):
        for user in answers:
            if not together[user]:
                recommender.new_episode()  # Otherwise the second takes up the first one's counts.
            together[user].append(recommender.recommend(user))
        for user, rating in answers.items():
            recommender.answer(user, together[user][-1], rating)
    assert together == alone


def test_fatigue_never_turns_a_real_hit_into_a_miss(exported):
    recommender = Recommender(exported("mf", "-Engagement", tiring=100.0)[1])
    play(recommender, LOG["user"][0], 12)
    assert recommender.exposure()["hits"].sum() == 12


def test_eligible_items_are_kept_to(exported, tmp_path):
    items, user = set(LOG["item"].unique()[:40]), LOG["user"][0]
    pairs = pd.merge(LOG[["user"]].drop_duplicates(), pd.DataFrame({"item": sorted(items)}), how="cross")
    pairs.to_csv(tmp_path / "eligible.csv", index=False)
    recommender = Recommender(exported("mf", eligible=tmp_path / "eligible.csv")[1])
    assert set(play(recommender, user, 1000)) == items - rated_by(user)
    recommender.add_ratings("new", {})
    with pytest.raises(InputError, match="set_eligible"):
        recommender.recommend("new")
    recommender.set_eligible("new", [min(items)])
    assert play(recommender, "new", 2) == [min(items)]


def test_bad_input_is_refused_and_changes_nothing(exported):
    folder, user = exported("quota")[1], LOG["user"][0]
    recommender, other = Recommender(folder), min(rated_by(user))
    item = recommender.recommend(user)
    for message, call, *arguments in (
        ("no user 'nobody'", recommender.recommend, "nobody"),
        ("text or a whole number", recommender.recommend, 1.0),
        ("no item 'nothing'", recommender.answer, user, "nothing", 4),
        ("awaits no answer", recommender.answer, user, other, 4),
        ("awaits no answer", recommender.answer, "nobody", item, 4),
        *(("from 1 to 5", recommender.answer, user, item, rating) for rating in (0, 5.5, np.nan, "4", None)),
        ("from 1 to 5", recommender.add_ratings, user, {item: 4, other: 9}),
        ("must map", recommender.add_ratings, user, [item]),
        ("list of ids", recommender.set_eligible, user, item),
        ("from 1 to 5", recommender.new_episode, 6),
    ):
        with pytest.raises(InputError, match=message):
            call(*arguments)
    assert play(recommender, user, 3) == play(Recommender(folder), user, 3)
    assert recommender.exposure()["shown"].sum() == 3


def test_what_cannot_be_served_says_why(exported, tmp_path):
    with pytest.raises(InputError, match="reads hidden data"):
        exported("oracle")
    recommender = Recommender(exported(RowForEachUser)[1])
    recommender.add_ratings("new", {})
    with pytest.raises(InputError, match="a row for each user"):
        recommender.recommend("new")
    recommender = Recommender(exported(AlwaysTheFirst)[1])
    recommender.add_ratings("new", {recommender.visible.item_ids[0]: 5})
    with pytest.raises(InputError, match="may not be shown"):
        recommender.recommend("new")

    folder = exported("quota")[1]
    with pytest.raises(InputError, match="already there"):
        export_run(folder.parent, folder)
    with pytest.raises(InputError, match="fairrec export"):
        Recommender(folder.parent)
    (shutil.copytree(folder, tmp_path / "copy") / "arrays.safetensors").write_bytes(b"")
    with pytest.raises(InputError, match=r"damaged \(arrays"):
        Recommender(tmp_path / "copy")


def test_the_best_miss_is_no_hit_where_anything_above_it_is_one(exported):
    recommender = Recommender(exported("quota", protocol="published")[1])
    for rating, hits in ((3, 0), (3.5, 1)):
        play(recommender, LOG["user"][0], 1, rating)
        assert recommender.exposure()["hits"].sum() == hits
