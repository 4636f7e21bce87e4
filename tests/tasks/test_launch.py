import json
import pickle
import tracemalloc
from collections import Counter, defaultdict
from dataclasses import fields, replace

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

import fairrec_gym
from fairrec_gym import InputError
from fairrec_gym.data.datasets import DATASETS
from fairrec_gym.data.ratings import Dataset
from fairrec_gym.envs.scenario import Scenario
from fairrec_gym.tasks.launch import SLOT_FEATURES
from fairrec_gym.world.new_items import item_pools
from tests.logs import SMALL_LAUNCH, frame_of, small_log, small_matrix, synthetic

LAUNCH = synthetic("-Launch")
OWN_LOG = "FairRec-Custom-Launch-v0"
KUAIREC = "FairRec-KuaiRec-Launch-v0"


def pool_ids(visible, *splits):
    return [id_ for split in splits for id_ in visible.item_ids[item_pools(len(visible.groups))[split]]]


def some_slot(observation, context):
    return (7 * context.users + context.step) % context.candidates.shape[1]


def test_an_episode_worked_by_hand():
    """Items a, b and c have merits of 1/4, 3/4 and 1/2, and live for visits 1-2, 1-4 and 3-4.

    Their dues are 2/2 x 0.5, 4/2 x 1.5 and 2/2 x 1.
    """
    keywords = {"live_items": 2, "arrival_every": 2, "visits": 4, "horizon": 1, "fairness_weight": 0.25}
    keywords["liked"] = 2
    log = frame_of(small_matrix(80, 15).ratings)
    a, b, c = pool_ids(fairrec_gym.visible(OWN_LOG, ratings=log, **keywords), "train")
    quarters = log["item"].map({a: 1, b: 3, c: 2})
    log["rating"] = log["rating"].where(
        quarters.isna(), np.where(log["user"].astype(int) % 4 < quarters, 5, 1)
    )
    env = gym.make(OWN_LOG, ratings=log, **keywords).unwrapped

    def lineup(seed):
        env.reset(seed=seed)
        return env.visible.item_ids[env.context().candidates[0]].tolist()

    next(seed for seed in range(100) if lineup(seed) == [a, b])
    steps = [env.step(slot) for slot in (0, 0, 1, 1)]
    infos = [step[4] for step in steps]
    assert [info["item"] for info in infos] == [a, a, c, c]
    assert env.batch.tally()["due"].tolist() == [[0.5, 3, 1]]
    assert [info["cost"] for info in infos] == [0.5, 1, 0, 1] == [-info["fairness"] for info in infos]
    relevances = [
        1 if int(info["user"]) % 4 < limit else -1 for info, limit in zip(infos, (1, 1, 2, 2), strict=True)
    ]
    assert [step[1] for step in steps] == (0.75 * np.array(relevances) - [0.125, 0.25, 0, 0.25]).tolist()
    assert [step[2] for step in steps] == [False, False, False, True]
    third_visit = steps[1][0]
    assert third_visit["candidate_age"].tolist() == [2 / 4, 0]
    assert third_visit["candidate_life_left"].tolist() == [2 / 4, 2 / 4]


@pytest.mark.parametrize(
    ("weights", "action"), [("merit", "candidate"), ("equal", "scores"), ("merit", "item")]
)
def test_a_plain_slow_version_gives_the_same(weights, action):
    live, every, visits, horizon = 5, 2, 13, 3
    sizes = {"live_items": live, "arrival_every": every, "visits": visits, "horizon": horizon}
    keywords = {"ratings": small_log(), "weights": weights, "action": action, "users": "test", **sizes}
    env = gym.make(OWN_LOG, **keywords).unwrapped
    visible, answers = env.visible, Scenario.of(OWN_LOG, **keywords).world.answers
    users, pool = np.arange(len(visible.user_ids)), item_pools(len(visible.groups))["test"]
    rating = {item: answers.simulated(users, np.full(len(users), item)) for item in pool}
    for user, item, value in zip(
        answers.log.user_rows, answers.log.item_rows, answers.log.values, strict=True
    ):
        rating.get(item, {})[user] = value
    merit = {item: np.mean(rating[item] >= 4) if weights == "merit" else 1 for item in pool}
    liked, rated = (np.bincount(visible.ratings.user_rows, w) for w in (visible.ratings.liked, None))
    hit_rate = (liked + 1) / (rated + rated.sum() / liked.sum())
    rng, wasted = np.random.default_rng(0), 0
    env.action_space.seed(0)

    for episode in range(3):
        observation, _ = env.reset(seed=episode)
        env = pickle.loads(pickle.dumps(env))
        lineup = env.batch.tally()["item"][0].tolist()
        assert len(set(lineup)) == len(lineup) and set(lineup) <= set(pool)
        on_offer = [lineup[visit // every :][:live] for visit in range(visits)]
        life = {item: [visit for visit in range(visits) if item in on_offer[visit]] for item in lineup}
        due = {i: horizon * len(life[i]) / live * merit[i] / np.mean(list(merit.values())) for i in lineup}
        assert env.batch.tally()["due"][0] == pytest.approx([due[item] for item in lineup])
        met, log = defaultdict(list), []
        for visit in range(visits):
            left = list(on_offer[visit])
            for _ in range(horizon):
                context = env.context()
                user, slots = context.users[0], context.extras["slot_items"][0]
                assert set(slots) == set(left) == set(np.flatnonzero(context.allowed[0]))
                told = [context.extras[name][0] for name in ("users", "items", "ratings")]
                np.testing.assert_array_equal(np.column_stack(told), np.reshape(log, (-1, 3)))
                assert context.extras["hit_rates"][0] == pytest.approx(hit_rate[told[0]])
                np.testing.assert_array_equal(context.extras["hits"][0], told[2] >= 4)
                for slot, item in enumerate(slots):
                    counts = len(met[item]), np.sum(rating[item][met[item]] >= 4), hit_rate[met[item]].sum()
                    ages = np.array([visit - life[item][0], life[item][-1] + 1 - visit]) / (live * every)
                    seen = [observation[name][slot] for name in SLOT_FEATURES]
                    assert seen == pytest.approx([*np.log1p(counts), *ages])
                eta = visible.diversity[user]
                assert [*observation["hit_rate"], *observation["diversity"]] == pytest.approx(
                    [hit_rate[user], eta]
                )

                choice = rng.choice(lineup) if action == "item" else env.action_space.sample()
                item = choice if action == "item" else slots[np.argmax(choice) if np.ndim(choice) else choice]
                observation, reward, _, _, info = env.step(choice)
                if item not in left:
                    assert (reward, info["cost"]) == (-1, 1)
                    log.append((user, -1, np.nan))
                    wasted += 1
                    continue
                left.remove(item)
                assert user not in met[item]
                met[item].append(user)
                log.append((user, item, rating[item][user]))
                cost = min(max(len(met[item]) - due[item], 0), 1)
                assert info["cost"] == pytest.approx(cost)
                assert reward == pytest.approx(
                    (1 - eta) * (rating[item][user] - 3) / 2 - eta * cost, abs=1e-6
                )
    assert (wasted > 0) == (action == "item")


@pytest.mark.slow
@pytest.mark.parametrize("is_full_matrix", [False, True])
def test_nothing_follows_from_new_items_ratings_until_one_is_shown(
    is_full_matrix, full_matrix, tmp_path, monkeypatch
):
    def known(log):
        monkeypatch.setenv("FAIRREC_CACHE", str(tmp_path / log.digest()))
        monkeypatch.setitem(DATASETS, "kuairec", replace(DATASETS["kuairec"], read=lambda: Dataset(log)))
        env, data = (KUAIREC, {}) if is_full_matrix else (OWN_LOG, {"ratings": frame_of(log)})
        envs = gym.make_vec(env, 8, users="test", groups="popularity", **SMALL_LAUNCH, **data)
        observation, _ = envs.reset(seed=0)
        context = envs.context()
        visible = {field.name: getattr(envs.visible, field.name) for field in fields(envs.visible)}
        visible["ratings"] = frame_of(visible["ratings"]).to_dict("list")
        # A world's name is a hash of its log, so that a run is never scored on other data.
        visible |= {
            "fingerprint": "",
            "origin": replace(visible["origin"], fingerprint=""),
        }
        told = {name: value for name, value in vars(context).items() if name[0] != "_"} | context.extras
        space = gym.spaces.flatten_space(envs.single_observation_space)
        seen = visible, observation, space.low, space.high, told, context.allowed, context.history
        return envs.visible, seen, envs.step(np.zeros(8, int))[4]["rating"]

    visible, before, ratings = known(full_matrix)
    is_new = np.isin(full_matrix.items.ids, pool_ids(visible, "train", "validation", "test"))
    values = np.where(is_new[full_matrix.item_rows], 6 - full_matrix.values, full_matrix.values)
    _, after, other_ratings = known(replace(full_matrix, values=values))
    np.testing.assert_equal(before, after)
    assert other_ratings.tolist() == (6 - ratings).tolist() != ratings.tolist()


def test_neither_slot_nor_row_tells_merit():
    scenario = Scenario.of(LAUNCH)
    envs = gym.make_vec(LAUNCH, 512)
    envs.reset(seed=0)
    merits = scenario.world.answers.merits
    first = envs.context().candidates
    assert abs(np.corrcoef(np.indices(first.shape)[1].ravel(), merits[first].ravel())[0, 1]) < 0.03
    new = np.concatenate(list(item_pools(len(merits)).values()))
    assert abs(np.corrcoef(new, merits[new])[0, 1]) < 3 / np.sqrt(len(new))


@pytest.mark.filterwarnings("ignore:This world has only")
def test_results_by_item_and_by_supplier_add_up():
    log = small_log()
    suppliers = pd.DataFrame({"item": log["item"].unique()}).assign(
        supplier=lambda f: "s" + f["item"].str[-1]
    )
    result = fairrec_gym.evaluate(some_slot, OWN_LOG, ratings=log, groups=suppliers, **SMALL_LAUNCH)
    items, steps = result.items.set_index("item"), result.steps
    totals = items[["due", "showings", "hits"]].mul(items["episodes"], axis=0)
    assert Counter(totals["showings"].round().to_dict()) == Counter(steps["item"])
    assert totals["hits"].sum() == pytest.approx(steps["hit"].sum())
    by_supplier = (totals.groupby(items["group"]).sum() / totals.sum()).reindex(
        result.groups["group"], fill_value=0
    )
    assert result.groups["target"].tolist() == pytest.approx(by_supplier["due"].tolist())
    assert result.groups["exposure"].tolist() == pytest.approx(by_supplier["showings"].tolist())
    assert result.summary["disparity"] == pytest.approx(
        (by_supplier["due"] - by_supplier["showings"]).abs().sum() / 2
    )
    assert result.progress["visit"].tolist() == list(range(1, 13))
    assert result.progress["cost"].mean() == pytest.approx(result.summary["cost"])
    assert result.summary["return"] == pytest.approx(2 * steps["reward"].mean())
    assert result.summary["coverage"] == 1 and result.groups["items"].sum() == len(items) == 60 // 5
    assert result.fairness_metric == "cost"


@pytest.mark.slow
def test_every_answer_on_kuairec_is_the_raw_files(real_data):
    likes = json.loads((real_data("kuairec") / "review_dict_test.json").read_bytes())
    pairs = {(user, str(video)) for user, videos in likes.items() for video in videos}
    result = fairrec_gym.evaluate(some_slot, KUAIREC)
    steps = result.steps
    assert len(steps) == 256 * 512 * 4 and result.summary["real_share"] == 1
    assert steps["hit"].tolist() == [pair in pairs for pair in zip(steps["user"], steps["item"], strict=True)]
    assert not steps.duplicated(["episode", "user", "item"]).any()
    fans = Counter(video for _, video in pairs)
    assert result.items["merit"].tolist() == pytest.approx(
        [fans[i] / len(likes) for i in result.items["item"]]
    )


def test_the_default_shrinks_alike_for_every_split():
    keywords = {"ratings": small_log(users=400, items=150), "visits": 64}
    envs = [gym.make(OWN_LOG, users=split, **keywords) for split in ("train", "validation", "test")]
    assert [env.action_space.n for env in envs] == [8, 8, 8]  # 40 validation users, and a life of 32 visits


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"action": "vector"}, "no action='vector'.*candidate, scores, item"),
        ({"slate_size": 2}, "no slates"),
        ({"weights": "size"}, "merit, equal"),
        ({"protocol": "strict"}, "needs new items"),
        ({"eligible": "pairs.csv"}, "Leave out eligible"),
        ({"live_items": 4}, "above horizon=4"),
        ({"live_items": 40}, r"lives for 160 visits.* only 1[45]\d validation users"),
        ({"visits": 600}, "launches 181 items, so the log needs 905. It has 800"),
    ],
)
def test_what_cannot_be_launched_is_refused(keywords, message):
    with pytest.raises(InputError, match=message):
        gym.make(LAUNCH, **keywords)


def test_other_tasks_refuse_new_items():
    with pytest.raises(InputError, match="is for a task with new items"):
        gym.make(synthetic(), protocol="launch", weights="equal")


def test_a_step_takes_no_more_memory_late_in_an_episode_than_early():
    envs = gym.make_vec(LAUNCH, 16, visits=400, arrival_every=8, live_items=8)
    envs.reset(seed=0)
    sizes = []
    for _ in range(2):
        for _ in range(700):
            envs.step(np.zeros(16, int))
        tracemalloc.start()
        envs.context()
        sizes.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert sizes[1] < 1.2 * sizes[0]


def test_extras_that_are_read_late_are_those_of_their_moment():
    envs = gym.make_vec(LAUNCH, 2, visits=3, live_items=8)
    envs.reset(seed=0)
    early, late = [], []
    for step in range(30):
        if step == 5:
            envs.reset(options={"reset_mask": np.array([True, False])})
        early.append(envs.context().extras)
        late.append(envs.context())
        envs.step(np.full(2, step % 8))
    np.testing.assert_equal([context.extras for context in late], early)
    assert early[6]["items"][0, 1:].tolist() == [-1] * 5 and np.isnan(early[6]["ratings"][0, 1:]).all()
    assert (early[6]["items"][1] >= 0).all()
