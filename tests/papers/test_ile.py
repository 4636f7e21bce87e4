import json
from pathlib import Path

import pandas as pd
import pytest
from matplotlib.image import imread
from typer.testing import CliRunner

from fairrec_gym.cli import app
from fairrec_gym.errors import InputError
from fairrec_gym.experiments.report.tables import markdown_page
from fairrec_gym.papers import ile
from fairrec_gym.papers.ile import RunStore
from fairrec_gym.papers.ile_report import TABLE_2, ile_tables, trade_off
from fairrec_gym.ranking.comparison import Comparison
from fairrec_gym.ranking.settings import Hyperparameters
from tests.ranking.logs import small_log

ROOT = Path(__file__).parents[2]


@pytest.fixture
def log(tmp_path):
    pd.DataFrame({"user": small_log().user_rows, "item": small_log().item_rows}).to_csv(
        tmp_path / "log.csv", index=False
    )
    return tmp_path / "log.csv"


@pytest.fixture
def study(log, tmp_path, monkeypatch):
    monkeypatch.setattr(ile, "_write_outputs", lambda *_: None)  # drawing takes longer than these runs
    return lambda epochs: ile.reproduce(
        {"goodreads": log}, tmp_path / "out", 1, False, Hyperparameters(8, epochs=epochs)
    )


@pytest.mark.slow
def test_the_command_writes_the_table_and_three_figures(log, tmp_path):
    options = ["--no-ml-1m", "--google-reviews", str(log), "--seeds", "1", "--epochs", "1", "--json"]
    result = CliRunner().invoke(app, ["reproduce", "ile", "--out", str(tmp_path / "out"), *options])
    lines, runs = json.loads(result.stdout), pd.read_csv(tmp_path / "out" / "results.csv")
    assert (lines[0]["method"], lines[0]["ndcg_paper"], lines[-1]["ndcg_paper"]) == ("bpr", 0.0592, None)
    assert lines[0]["ndcg"] == pytest.approx(runs["ndcg"][0])
    assert runs.query("method == 'ile-mad'")["lambda"].tolist() == [0.5, 0.25, 0.75]
    assert (tmp_path / "out" / "table.md").read_text(encoding="utf-8") == markdown_page(ile_tables(runs))
    assert [imread(path).std() > 0 for path in (tmp_path / "out").glob("*.png")] == [True] * 3


def test_out_may_start_with_a_tilde(log, tmp_path, monkeypatch):
    monkeypatch.setattr(ile, "_write_outputs", lambda out, *_: (out / "table.md").touch())
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    line = "reproduce ile --out ~/x --no-ml-1m --goodreads log.csv --seeds 1 --epochs 1 --no-sweep"
    assert CliRunner().invoke(app, line.split()).exit_code == 0
    assert sorted(path.name for path in (tmp_path / "home/x").iterdir()) == ["ile-runs", "table.md"]
    assert not Path("~").exists()


def test_only_unfinished_runs_are_made_again(study, tmp_path, capsys):
    first = study(1)
    next((tmp_path / "out" / "ile-runs").iterdir()).unlink()
    capsys.readouterr()
    pd.testing.assert_frame_equal(study(1).drop(columns="seconds"), first.drop(columns="seconds"))
    assert len(capsys.readouterr().err.splitlines()) == 1


def test_other_settings_or_data_never_reuse_a_run(study, log):
    first = study(1)
    assert set(study(2)["epochs"]) == {2}
    pd.read_csv(log)[:-500].to_csv(log, index=False)
    assert (study(1)["upd"] != first["upd"]).all()


@pytest.mark.slow
def test_a_bpr_far_above_the_papers_is_also_compared_at_the_papers_ndcg(study):
    matched = study(None).query("stage == 'matched'")
    assert matched["epochs"].nunique() == 1
    assert len(matched) == len(TABLE_2["goodreads"])
    assert matched["ndcg"].iloc[0] >= 0.133


def test_the_matched_epoch_is_the_first():
    epochs = ile.first_epoch_reaching(0.08, small_log(), Hyperparameters(8), 0, 1000)
    ndcgs = [
        Comparison(small_log(), Hyperparameters(8, epochs=e)).rank("bpr").metrics["ndcg"]
        for e in (epochs - 1, epochs)
    ]
    assert ndcgs[0] < 0.08 <= ndcgs[1]


def test_a_run_of_another_version_is_not_reused(tmp_path, monkeypatch):
    RunStore(tmp_path).read_or_run({"seed": 0}, lambda: "old")
    monkeypatch.setattr(ile, "RESULTS_VERSION", ile.RESULTS_VERSION + 1)
    assert RunStore(tmp_path).read_or_run({"seed": 0}, lambda: "new") == "new"


def test_a_damaged_run_is_named(tmp_path):
    RunStore(tmp_path).read_or_run({"seed": 0}, lambda: 1)
    path = next(tmp_path.rglob("*.json"))
    path.write_text("{")
    with pytest.raises(InputError, match=f"{path.name} is damaged"):
        RunStore(tmp_path).read_or_run({"seed": 0}, lambda: 1)


def test_a_folder_of_other_files_is_refused(log):
    with pytest.raises(InputError, match="another --out"):
        RunStore(log.parent)
    assert list(log.parent.iterdir()) == [log]


def test_cells_show_the_mean_and_mark_gaps_over_15_percent():
    run = {"dataset": "ml-1m", "stage": "full", "method": "bpr", "lambda": 0.0, "candidates": 0, "epochs": 9}
    runs = [{**run, "ndcg": ndcg, "upd": 0.102, "ad": 0.48, "ee": 0.2} for ndcg in (0.25, 0.26, 0.27)]
    cells = "0.260 ±0.010 (0.269) | 0.102 ±0.000 (0.121) † | 0.480 ±0.000 (0.423) | 0.200 ±0.000 (0.096) †"
    assert markdown_page(ile_tables(pd.DataFrame(runs))).endswith(f"| bpr | {cells} | 9 |\n")


def test_a_trade_off_line_runs_from_bpr_through_rising_lambdas():
    run = {
        "dataset": "ml-1m",
        "stage": "full",
        "seed": 0,
        "method": "ile-std",
        "candidates": 0,
        "ad": 0,
        "ee": 0,
    }
    runs = [
        {**run, "method": "bpr", "lambda": 0, "ndcg": 0.3, "upd": 0.12},
        {**run, "lambda": 0.25, "ndcg": 0.2, "upd": 0.06},
        {**run, "stage": "sweep", "lambda": 0.1, "ndcg": 0.25, "upd": 0.09},
        {**run, "stage": "matched", "lambda": 0.25, "ndcg": 0.1, "upd": 0.5},
    ]
    line = trade_off(pd.DataFrame(runs)).axes[0].lines[1]
    assert line.get_xydata().tolist() == [[0.12, 0.3], [0.09, 0.25], [0.06, 0.2]]


def test_the_manuals_tables_are_those_of_the_recorded_runs():
    runs = pd.read_csv(ROOT / "benchmarks" / "results" / "ile.csv")
    page = (ROOT / "docs/papers/ile.md").read_text(encoding="utf-8")
    tables = ile_tables(runs)
    assert len(tables) == 3
    for table in tables:
        shown = page.split(f"### {table.title}\n\n")[1].split("\n\n")[0].splitlines()
        assert len(shown) > 2
        assert set(shown) <= set(table.markdown().splitlines())


def test_the_manuals_rates_are_those_of_the_recorded_rounds():
    rounds = pd.read_csv(ROOT / "benchmarks" / "results" / "ile-speed.csv")
    for trainer, rates in rounds.pivot_table("rate", "trainer", "log", "median", sort=False).iterrows():
        line = " | ".join([trainer, *(f"{rate / 1000:,.0f}" for rate in rates)])
        assert line in (ROOT / "docs/papers/ile.md").read_text(encoding="utf-8")


def test_goodreads_needs_no_columns_as_published_without_a_header(log, study):
    with_header = study(1)
    pd.read_csv(log).assign(rating=4).to_csv(log, sep="\t", header=False, index=False)
    pd.testing.assert_frame_equal(study(1), with_header)
