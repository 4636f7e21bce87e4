import shutil
from types import SimpleNamespace

import pandas as pd
import pytest

import fairrec_gym
from fairrec_gym import Task
from fairrec_gym.experiments import plan, published
from fairrec_gym.experiments.bench import bench
from fairrec_gym.experiments.plan import Entrant, Plan
from tests.experiments.sweeps import ENV, STEPS, figures, in_this_process, write_market

pytestmark = pytest.mark.filterwarnings("ignore:This world has only")

LEARNER = "tests.experiments.toy_agents:Learner"


@pytest.fixture(scope="module")
def zoo(tmp_path_factory):
    """A release whose published rows are a copy of a small sweep's results.csv."""
    home = tmp_path_factory.mktemp("zoo")
    keywords = write_market(home)
    with pytest.MonkeyPatch.context() as patch:
        in_this_process(patch)
        with pytest.MonkeyPatch.context() as undrawn:
            undrawn.setattr("fairrec_gym.experiments.report.files.sections", lambda *_: [])
            bench(
                ENV, ["price", "most-popular", "bandit"], out=home / "made", seeds=1, steps=STEPS, **keywords
            )
        (home / "rows").mkdir()
        shutil.copy(home / "made/results.csv", home / "rows")
        yield SimpleNamespace(home=home, keywords=keywords)


@pytest.fixture
def shipped(zoo, monkeypatch):
    monkeypatch.setattr(published, "FOLDER", zoo.home / "rows")

    def row_for(entrant, seed=0, steps=STEPS, **changes):
        job = Plan([ENV], [entrant], seed + 1, steps, zoo.keywords | changes).jobs()[-1]
        return published.Published().record(job)

    return row_for


@pytest.mark.slow
def test_only_the_new_agent_is_run_and_a_call_without_the_flag_runs_the_rest(
    zoo, shipped, tmp_path, no_figures
):
    call = {"out": tmp_path, "seeds": 1, "steps": STEPS, **zoo.keywords}
    rows = bench(ENV, f"Ours={LEARNER}", published=True, **call).results.set_index("agent")
    assert rows["published"].to_dict() == {"Ours": False, "bandit": True, "most-popular": True, "quota": True}
    taken = figures(tmp_path).query("published").assign(published=False).reset_index(drop=True)
    pd.testing.assert_frame_equal(
        taken, figures(zoo.home / "made").query("agent != 'price'").reset_index(drop=True), check_dtype=False
    )
    assert set(pd.read_csv(tmp_path / "users.csv")["agent"]) == {"Ours"}
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "most-popular†" in page and "hold no such data, and are left out" in page

    rows = bench(ENV, "bandit", **call).results.set_index("agent")
    assert rows["published"].to_dict() == {
        "Ours": False,
        "bandit": False,
        "most-popular": True,
        "quota": False,
    }


def test_a_row_stands_only_for_its_own_world_settings_and_budget(shipped, monkeypatch, tmp_path):
    price = Entrant("price", "price")
    assert shipped(price)
    assert shipped(Entrant("Renamed", "price"), history=5)  # which is the default
    assert not shipped(price, seed=1)
    assert not shipped(price, steps=STEPS + 1)
    assert not shipped(price, history=4)
    assert not shipped(price, fairness_weight=0.5)
    assert not shipped(Entrant("price", "price", keywords=lambda _: {"reward": "relevance"}))
    assert not shipped(price, ratings=write_market(tmp_path, items=41)["ratings"], groups="geometric")
    monkeypatch.setattr(plan, "RESULTS_VERSION", 9)
    assert not shipped(price)


def test_a_row_of_other_options_is_not_used(zoo, shipped, monkeypatch, tmp_path):
    pd.read_csv(zoo.home / "rows/results.csv").assign(options='{"rate": 1}').to_csv(tmp_path / "other.csv")
    monkeypatch.setattr(published, "FOLDER", tmp_path)
    assert not shipped(Entrant("price", "price"))


def test_rows_of_unknown_settings_are_never_used(zoo, shipped, monkeypatch, tmp_path):
    pd.read_csv(zoo.home / "rows/results.csv").drop(columns="options").to_csv(tmp_path / "old.csv")
    monkeypatch.setattr(published, "FOLDER", tmp_path)
    assert not shipped(Entrant("price", "price"))


def test_with_no_match_it_says_what_would_match(zoo, shipped, tmp_path, no_report, capsys):
    bench(ENV, "quota", published=True, out=tmp_path, seeds=1, steps=STEPS + 1, **zoo.keywords)
    said = capsys.readouterr().err
    assert (
        f"rows for up to 1 seeds, on the same data, with: --steps {STEPS} " in said
        and "--set horizon=6" in said
    )
    assert published.Published().on_offer("FairRec-Coat-v0").endswith(f"These have: {ENV}.")


@pytest.mark.slow
@pytest.mark.parametrize("agent", ["quota", "random"])
def test_a_shipped_row_is_what_the_run_gives_today(agent, real_data):
    real_data("ml-100k")
    env = "FairRec-ML100K-v0"
    (job,) = Plan([env], [Entrant(agent, agent)], 1, Task.training_steps, {}).jobs()
    row, summary = (
        published.Published().record(job).summary,
        fairrec_gym.train(agent, env).evaluate().summary,
    )
    assert row == pytest.approx({name: summary[name] for name in row}, rel=1e-6)


def test_no_shipped_row_has_a_spread_for_a_group_that_it_never_showed():
    rows = pd.concat(map(pd.read_csv, published.FOLDER.glob("*.csv"))).dropna(subset="group_spread")
    assert rows["worst_off"].eq(0).any()
    assert rows["group_spread"].eq(0).equals(rows["worst_off"].eq(0))
