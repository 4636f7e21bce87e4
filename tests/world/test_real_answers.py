import json
import zipfile
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
import xlrd

import fairrec_gym
from fairrec_gym import InputError
from fairrec_gym.baselines.rerank import Quota
from fairrec_gym.data.datasets import DATASETS
from fairrec_gym.data.ratings import Dataset
from fairrec_gym.ranking.sources import load_interactions
from fairrec_gym.world import build
from fairrec_gym.world.protocols import FEWEST_HIDDEN
from fairrec_gym.world.sampling import thin_sample
from tests.logs import CUSTOM, SYNTHETIC, TASKS, frame_of, small_log, small_matrix

pytestmark = pytest.mark.filterwarnings("ignore:This world has only")

JESTER = "FairRec-Jester-v0"


def played(env_id, agent="random", **keywords):
    return fairrec_gym.train(agent, env_id, **keywords).evaluate()


def pairs_of(frame):
    return list(zip(frame["user"], frame["item"], strict=True))


@pytest.mark.slow
def test_kuairecs_played_ratings_are_those_of_its_files(real_data, rough_encoder):
    likes = json.loads((real_data("kuairec") / "review_dict_test.json").read_bytes())
    steps = played("FairRec-KuaiRec-v0", "top-rated").steps
    assert steps["rating"].tolist() == [int(item) in likes[user] for user, item in pairs_of(steps)]
    assert 0.1 < steps["hit"].mean() < 0.9 and steps["logged"].all()
    visible = fairrec_gym.visible("FairRec-KuaiRec-v0", groups="genre")
    assert (len(visible.user_ids), len(visible.item_ids), len(visible.group_names)) == (1411, 3327, 30)


@pytest.mark.slow
def test_jesters_played_ratings_are_those_of_its_files(real_data, rough_encoder):
    with zipfile.ZipFile(real_data("jester") / "jester_dataset_1_2.zip") as archive:
        sheet = xlrd.open_workbook(file_contents=archive.read("jester-data-2.xls")).sheet_by_index(0)
    run = fairrec_gym.train("random", JESTER)
    steps = run.evaluate("validation").steps
    second = steps[steps["user"].str.startswith("2-")]
    raw = [sheet.cell_value(int(user[2:]) - 1, int(joke)) for user, joke in pairs_of(second)]
    assert len(raw) > 5000 and second["rating"].tolist() == pytest.approx(raw, abs=1e-6)
    assert second["hit"].tolist() == [rating >= 5 for rating in raw]
    assert (len(run.scenario.visible.user_ids), len(run.scenario.visible.item_ids)) == (14_116, 100)


@pytest.mark.parametrize("action", ["vector", "item", "candidate", "scores"])
@pytest.mark.parametrize("task", TASKS[:3])
def test_every_answer_is_the_matrixs_in_every_form(task, action, full_matrix):
    real = frame_of(full_matrix).set_index(["user", "item"])["rating"]
    env = gym.make(f"FairRec-Jester{task}-v0", action=action)
    env.reset(seed=0)
    env.action_space.seed(0)
    answered = [info for _ in range(15) if (info := env.step(env.action_space.sample())[-1])["group"] >= 0]
    assert len(answered) >= 5 and all(info["logged"] for info in answered)
    assert [info["rating"] for info in answered] == [real[info["user"], info["item"]] for info in answered]


@pytest.mark.slow
def test_all_that_is_visible_or_simulated_follows_from_the_thin_sample(full_matrix, tmp_path, monkeypatch):
    """The same pairs are sampled from a matrix in which every other answer is turned round."""
    keywords = {"groups": "popularity", "users": "test", "action": "candidate"}

    def known_and_real():
        envs = gym.make_vec(JESTER, 20, **keywords)
        v, simulated = envs.visible, played(JESTER, "quota", simulator="bpmf").steps
        tables = v.user_vectors, v.item_vectors, v.diversity, v.groups, v.splits, v.ratings.values
        scores = Quota(v).scores(np.arange(len(v.user_ids)))
        known = *tables, envs.reset(seed=0)[0], scores, simulated["rating"].to_numpy()
        return v.ratings, known, played(JESTER, "quota").steps

    sample, known, real = known_and_real()
    is_sampled = pd.MultiIndex.from_frame(frame_of(full_matrix).iloc[:, :2]).isin(pairs_of(frame_of(sample)))
    assert is_sampled.mean() == 0.34
    flipped = replace(full_matrix, values=np.where(is_sampled, full_matrix.values, 6 - full_matrix.values))
    monkeypatch.setenv("FAIRREC_CACHE", str(tmp_path))
    monkeypatch.setitem(DATASETS, "jester", replace(DATASETS["jester"], read=lambda: Dataset(flipped)))
    monkeypatch.setattr(build, "thin_sample", lambda matrix, *_: matrix.select(sample.pairs))
    _, still_known, other = known_and_real()
    np.testing.assert_equal(known, still_known)
    assert pairs_of(other) == pairs_of(real) and other["rating"].tolist() == (6 - real["rating"]).tolist()


@pytest.mark.parametrize("skew", [0, 1, 2])
def test_a_sample_of_one_is_drawn_by_the_stated_weights(skew):
    matrix = small_matrix(users=20_000, items=5).ratings
    liked = matrix.liked.reshape(-1, 5)
    weights = ((1 + liked.sum(0)) * (1 + liked)) ** skew
    chances = weights / weights.sum(1, keepdims=True)
    sample = thin_sample(matrix, 0.2, skew, np.random.default_rng(0))
    assert sample.user_rows.tolist() == list(range(20_000))
    assert sample.item_counts / 20_000 == pytest.approx(chances.mean(0), abs=0.01)
    assert sample.liked.mean() == pytest.approx((chances * liked).sum(1).mean(), abs=0.01)


def test_the_sample_and_the_simulator_are_part_of_the_world(full_matrix):
    changes = [{}, {"sample_skew": 0}, {"sample_density": 0.5}, {"simulator": "bpmf"}, {"world_seed": 1}]
    seen = [fairrec_gym.visible(JESTER, **change) for change in changes]
    assert len({visible.fingerprint for visible in seen}) == len(changes)
    assert seen[0].fingerprint == fairrec_gym.visible(JESTER, sample_skew=1, simulator="real").fingerprint
    assert seen[0].ratings.digest() == seen[3].ratings.digest()
    assert seen[0].ratings.liked.mean() > seen[1].ratings.liked.mean() + 0.1


def test_a_saved_run_finds_its_sample_again(full_matrix, tmp_path):
    run = fairrec_gym.train("quota", JESTER, sample_skew=2, out=tmp_path)
    assert fairrec_gym.load_run(tmp_path).evaluate().summary == run.evaluate().summary
    with pytest.raises(InputError, match="sample_skew=2"):
        fairrec_gym.load_run(tmp_path, sample_skew=1)


@pytest.mark.parametrize(
    ("env_id", "keywords", "message"),
    [
        (SYNTHETIC, {"sample_skew": 1}, "for a full matrix"),
        (SYNTHETIC, {"simulator": "real"}, 'use protocol="logged"'),
        (JESTER, {"sample_skew": -1}, "from 0 to 4"),
        (JESTER, {"sample_density": "thin"}, "sample_density"),
        (JESTER, {"sample_density": 0.9}, "only 10 can be offered"),
        (JESTER, {"selection_shift": 0.1}, "not a keyword"),
    ],
)
def test_a_keyword_that_cannot_apply_is_refused(env_id, keywords, message, full_matrix):
    with pytest.raises(InputError, match=message):
        gym.make(env_id, **keywords)


def test_a_full_matrix_is_no_log_of_interactions():
    with pytest.raises(InputError, match="nothing left to rank"):
        load_interactions("kuairec")


def test_under_logged_a_user_meets_only_their_own_hidden_ratings():
    log = small_log()
    result = played(CUSTOM, ratings=log, protocol="logged", horizon=5)
    strict, logged = (
        fairrec_gym.visible(CUSTOM, ratings=log, protocol=name, horizon=5) for name in ("strict", "logged")
    )
    assert strict.ratings.digest() == logged.ratings.digest()
    hidden = log.set_index(["user", "item"])["rating"].drop(pairs_of(frame_of(logged.ratings)))
    assert result.steps["rating"].tolist() == hidden[pairs_of(result.steps)].tolist()
    assert (result.summary["real_share"], result.summary["disallowed"]) == (1, 0)


@pytest.mark.parametrize(("items", "fewest"), [(130, FEWEST_HIDDEN), (80, 37)])
def test_under_logged_users_with_few_hidden_ratings_are_left_out_and_counted(items, fewest):
    """User u lacks u // 4 of the items. With 80, the 28 users who lack at most 6 are the top quarter."""
    log = frame_of(small_matrix(users=100, items=items).ratings)
    log = log[log["item"].astype(int) >= log["user"].astype(int) // 4]
    strict, logged = (fairrec_gym.visible(CUSTOM, ratings=log, protocol=p) for p in ("strict", "logged"))
    hidden = log.groupby("user").size()[logged.user_ids].to_numpy() // 2
    kept = {split: rows[hidden[rows] >= fewest] for split, rows in strict.splits.items()}
    np.testing.assert_equal(logged.splits, kept)
    assert logged.left_out == 100 - sum(map(len, kept.values())) > 50


def test_on_a_full_matrix_logged_is_strict(full_matrix):
    pd.testing.assert_frame_equal(played(JESTER, protocol="logged").steps, played(JESTER).steps)


def test_real_share_counts_the_answers_that_the_log_holds():
    log = small_log()
    result = played(CUSTOM, ratings=log, groups="popularity")
    is_real = pd.Series(pairs_of(result.steps)).isin(pairs_of(log))
    assert 0 < result.summary["real_share"] == is_real.mean() < 1
    assert result.groups["real_share"].tolist() == is_real.groupby(result.steps["group"]).mean().tolist()


def test_a_simulated_or_bored_answer_is_not_real(full_matrix):
    assert played(JESTER, simulator="bpmf").summary["real_share"] == 0
    engaged = played("FairRec-Jester-Engagement-v0", "mf")
    real = frame_of(full_matrix).set_index(["user", "item"])["rating"][pairs_of(engaged.steps)]
    assert 0 < engaged.summary["real_share"] == np.mean(engaged.steps["rating"] == real.to_numpy()) < 1


def test_an_item_that_is_not_allowed_gets_no_answer(full_matrix):
    result = fairrec_gym.evaluate(lambda seen: np.zeros(len(seen["user"]), int), JESTER, action="item")
    assert result.summary["disallowed"] > 0 and result.summary["real_share"] == 1
    expected = np.where(np.arange(5) == fairrec_gym.visible(JESTER).groups[0], 1, np.nan)
    np.testing.assert_equal(result.groups["real_share"].to_numpy(), expected)
