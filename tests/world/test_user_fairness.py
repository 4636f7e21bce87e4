"""`user_groups=` and `cold_start=`."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from typer.testing import CliRunner

import fairrec_gym
from fairrec_gym.cli import app
from fairrec_gym.data.datasets import load_dataset
from fairrec_gym.data.user_groups import load_user_groups
from fairrec_gym.envs.scenario import Scenario
from fairrec_gym.errors import InputError
from fairrec_gym.experiments.bench import bench
from fairrec_gym.world.vectors import fit_vectors
from tests.experiments.sweeps import ENV, STEPS, contents, in_this_process, write_market

pytestmark = pytest.mark.filterwarnings("ignore:This world has only")

PEOPLE = {f"{user:03}": ["<i>secret", "=other"][user % 2] for user in range(78)}


@pytest.fixture(scope="module")
def market(tmp_path_factory):
    return write_market(tmp_path_factory.mktemp("market"))


@pytest.fixture
def people_file(tmp_path):
    pd.DataFrame(PEOPLE.items(), columns=["user_id", "band"]).to_csv(tmp_path / "people.csv", index=False)
    return str(tmp_path / "people.csv")


def test_a_result_is_split_by_group_and_is_otherwise_the_same(market, people_file):
    plain = fairrec_gym.train("mf", ENV, **market)
    results = [
        fairrec_gym.evaluate(plain.agent, ENV, ratings=market["ratings"], user_groups=source)
        for source in (PEOPLE, people_file, pd.read_csv(people_file, dtype=str))
    ]
    users = plain.evaluate().users
    means = users.groupby(users["user"].map(PEOPLE))["return"].mean()
    for result in results:
        assert (result.summary, result.fingerprint) == (plain.evaluate().summary, plain.record["world"])
        assert result.user_groups.set_index("user_group")["return"].to_dict() == pytest.approx(
            means.to_dict()
        )
        gap = result.user_gaps["return"]
        assert (gap.highest, gap.mean) == (means.idxmax(), pytest.approx(means.max() - means.min()))


def test_a_user_who_returns_counts_once():
    env = "FairRec-Synthetic-Launch-v0"
    sides = {user: "ab"[n % 2] for n, user in enumerate(fairrec_gym.visible(env).user_ids.tolist())}
    result = fairrec_gym.evaluate(
        lambda _, now: np.zeros(len(now.users), int), env, action="candidate", visits=64, user_groups=sides
    )
    means = result.users.groupby("user")["precision"].mean()
    assert len(result.users) > 10 * len(means)
    a, b = (own for _, own in means.groupby(sides))
    assert result.user_groups["users"].tolist() == [len(a), len(b)]
    assert result.user_groups["precision"].tolist() == pytest.approx([a.mean(), b.mean()])
    low, high = stats.ttest_ind(a, b, equal_var=False).confidence_interval()
    assert result.user_gaps["precision"].margin == pytest.approx((high - low) / 2)


def test_agents_are_not_told(market, people_file):
    for source in (PEOPLE, people_file):
        told = pickle.dumps(fairrec_gym.visible(ENV, user_groups=source, **market))
        assert b"secret" not in told and b"people.csv" not in told


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"user_groups": "gender"}, "Only MovieLens"),
        ({"user_groups": "missing.csv"}, "not a file"),
        ({"user_groups": {1: "a", 2: "b"}}, "ids look like '000'"),
        ({"user_groups": {user: user for user in PEOPLE}}, "78 group"),
        ({"user_groups": pd.DataFrame({"user": ["001", "001"], "group": ["a", "b"]})}, "second group"),
        ({"cold_start": 1}, "cold_start=1"),
    ],
)
def test_bad_input_is_refused(market, keywords, message):
    with pytest.raises(InputError, match=message):
        Scenario.of(ENV, **market, **keywords)


def test_movielens_groups_have_their_published_sizes(real_data):
    real_data("ml-100k/u.user")
    ratings = load_dataset("ml-100k").ratings
    sizes = {
        name: pd.Series(load_user_groups(name, ratings, "ml-100k").of_user).value_counts()
        for name in ("gender", "age", "activity")
    }
    assert sizes["gender"].to_dict() == {"M": 670, "F": 273}
    assert (sizes["age"]["under 18"], sizes["age"].sum()) == (36, 943)
    assert sizes["activity"].between(300, 330).all()


@pytest.mark.slow
def test_a_finished_sweep_is_split_without_a_new_run(market, tmp_path, monkeypatch, no_figures):
    in_this_process(monkeypatch)
    call = {"out": tmp_path, "seeds": 2, "steps": STEPS, **market}
    with monkeypatch.context() as patch:
        patch.setattr("fairrec_gym.experiments.report.files.sections", lambda *_: [])
        bench(ENV, "mf", **call)
    runs = contents(tmp_path / "runs")
    bench(ENV, "mf", user_groups=PEOPLE, **call)
    assert contents(tmp_path / "runs") == runs
    users = pd.read_csv(tmp_path / "users.csv").query("agent == 'mf'")
    by_world = users.pivot_table("precision", "seed", "user_group")
    gap = pd.read_csv(tmp_path / "user_gaps.csv").set_index(["agent", "metric"]).loc["mf", "precision"]
    assert gap["mean"] == pytest.approx(np.ptp(by_world.mean()))
    assert gap["margin"] == pytest.approx(12.706 * by_world.diff(axis=1).iloc[:, 1].sem(), rel=1e-3)
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "&lt;i&gt;secret" in page and "<i>secret" not in page


def test_rank_gives_ndcg_by_group(market):
    line = ["rank", "--data", market["ratings"], "--method", "bpr", "--epochs", "1", "--json"]
    printed = json.loads(CliRunner().invoke(app, [*line, "--user-groups", "activity"]).stdout)
    groups = pd.DataFrame(printed["user_groups"])
    assert np.average(groups["ndcg"], weights=groups["users"]) == pytest.approx(printed["ndcg"])
    assert printed["user_gaps"]["ndcg"]["mean"] == pytest.approx(np.ptp(groups["ndcg"]))


def test_cold_start_hides_only_newcomers_ratings_and_from_the_encoder_too(market):
    warm, five, three = (Scenario.of(ENV, cold_start=kept, **market) for kept in (None, 5, 3))
    splits = warm.visible.splits
    assert all(np.array_equal(splits[name], three.visible.splits[name]) for name in splits)
    counts = [np.diff(world.visible.ratings.user_starts) for world in (warm, three)]
    newcomers = np.r_[splits["validation"], splits["test"]]
    assert (counts[1][newcomers] == 3).all() and (counts[0][newcomers] > 3).all()
    assert np.array_equal(counts[0][splits["train"]], counts[1][splits["train"]])
    assert (np.diff(three.world.liked_starts)[newcomers] >= 2).all()
    assert (
        set(three.visible.ratings.pairs) < set(five.visible.ratings.pairs) < set(warm.visible.ratings.pairs)
    )
    assert np.array_equal(
        fit_vectors(three.visible.ratings, "pmf", 0)["user_vectors"], three.visible.user_vectors
    )
    assert len({world.visible.fingerprint for world in (warm, five, three)}) == 3

    agent = fairrec_gym.train("mf", ENV, **market).agent
    with pytest.raises(InputError, match="It had cold_start=None"):
        fairrec_gym.evaluate(agent, ENV, ratings=market["ratings"], cold_start=3)
