"""Labels, varied options and keywords, kept weights, and the files that a paper takes."""

import html
import re
import shlex
import shutil
from dataclasses import replace
from types import SimpleNamespace

import pandas as pd
import pytest
from typer.testing import CliRunner

import fairrec_gym
from fairrec_gym.cli import app
from fairrec_gym.errors import InputError
from fairrec_gym.experiments.bench import bench, report
from fairrec_gym.experiments.entrants import entrants, with_ours
from fairrec_gym.experiments.plan import Entrant, Plan
from fairrec_gym.experiments.report.drawing import plain_look
from fairrec_gym.experiments.report.plots import varied
from fairrec_gym.experiments.sweep import SweepFolder, complete
from fairrec_gym.harness.registry import online_agents
from tests.experiments.sweeps import ENV, STEPS, contents, figures, in_this_process, write_market
from tests.logs import SYNTHETIC, synthetic

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:This world has only")]

LOGGER = "tests.experiments.toy_agents:Logger"
ODD = "../λ <b>&50%"


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    home = tmp_path_factory.mktemp("variants")
    keywords = write_market(home)
    call = {
        "agents": {"Ours": LOGGER, ODD: LOGGER, "Greedy": "price"},
        "options": {ODD: {"prior": 50}, "Greedy": {"fairness_weight": 0}},
        "vary": {"Ours.prior": [10, 0.5], "history": [None, 2]},
        "seeds": 1,
        "steps": STEPS,
        **keywords,
    }
    with pytest.MonkeyPatch.context() as patch:
        in_this_process(patch)
        done = bench(ENV, out=home / "out", keep_weights=True, **call)
        rows = done.results.set_index(["setting", "agent"])
        yield SimpleNamespace(home=home, out=home / "out", keywords=keywords, call=call, rows=rows)


def test_each_label_and_value_is_the_run_that_train_gives(swept):
    labels = {"Ours", "Ours (prior=0.5)", "Ours (prior=10)", ODD, "Greedy", "quota"}
    assert set(swept.rows.index) == {(setting, label) for setting in ("", "history=2") for label in labels}
    greedy = fairrec_gym.train(
        "price", ENV, fairness_weight=0, history=2, steps=STEPS, **swept.keywords
    ).evaluate()
    assert swept.rows.loc["history=2", "Greedy"]["return"] == greedy.summary["return"]
    adaptive = fairrec_gym.train("price", ENV, history=2, steps=STEPS, **swept.keywords).evaluate()
    assert adaptive.summary["return"] != greedy.summary["return"]


def test_kept_weights_open_and_give_their_rows_score(swept):
    (folder,) = swept.out.glob(f"weights/{ENV}/Ours-prior=10*.history=2")
    run = fairrec_gym.load_run(folder)
    assert run.record["options"] == {"prior": 10}
    assert run.evaluate().summary["return"] == swept.rows.loc["history=2", "Ours (prior=10)"]["return"]


def test_every_plot_is_a_pdf_a_png_and_its_data(swept):
    folder = swept.out / "figures" / ENV
    names = {path.stem for path in folder.iterdir()}
    assert names > {
        "precision-fairness",
        "vary-prior",
        "vary-history",
        "learning",
        "scalars-Ours",
        "exposure",
    }
    for name in names:
        assert (folder / f"{name}.pdf").read_bytes().startswith(b"%PDF")
        assert (folder / f"{name}.png").read_bytes().startswith(b"\x89PNG")
    curve = pd.read_csv(folder / "vary-prior.csv").query("varied == 'prior'")
    assert curve["value"].tolist() == [0.5, 10]
    returns = [swept.rows.loc["", f"Ours (prior={prior})"]["return"] for prior in (0.5, 10)]
    assert curve["return"].tolist() == pytest.approx(returns)
    logged = pd.read_csv(folder / "scalars-Ours.csv").set_index(["agent", "scalar"])["mean"]
    assert logged[:, "prior/<b>"].to_dict() == {"Ours": 1, "Ours (prior=0.5)": 0.5, "Ours (prior=10)": 10}


def test_a_label_stays_text_and_names_no_other_folder(swept):
    assert {path.name for path in swept.home.iterdir()} == {"out", "ratings.csv", "groups.csv", "titles.csv"}
    assert len(list(swept.out.glob(f"runs/{ENV}/*.json.gz"))) == len(swept.rows)
    assert "<b>&50" not in (swept.out / "report.html").read_text("utf-8")
    assert r"../$\lambda$ \textless{}b\textgreater{}\&50\%" in (swept.out / "leaderboard.tex").read_text(
        "utf-8"
    )


def test_the_reports_command_repeats_every_row(swept, monkeypatch, no_report, tmp_path):
    command = re.search("<pre>(.*)</pre>", (swept.out / "report.html").read_text("utf-8"))[1]
    monkeypatch.chdir(shutil.copytree(swept.home, tmp_path / "home"))
    CliRunner().invoke(app, shlex.split(html.unescape(command))[1:], catch_exceptions=False)
    pd.testing.assert_frame_equal(figures(tmp_path / "home/repeat"), figures(swept.out), check_like=True)


def test_a_label_keeps_its_meaning_in_a_folder(swept, tmp_path, no_report):
    out = shutil.copytree(swept.out, tmp_path / "copy")
    runs = contents(out / "runs")
    for changes, message in (
        ({"agents": {"Greedy": "mmr"}, "options": {}}, "agent='price', and this sweep has agent='mmr'"),
        ({"agents": {"Greedy": "price"}, "options": {}}, "fairness_weight=0.*, and this sweep has"),
        ({"agents": {"GREEDY": "price"}, "options": {}}, "would share a file"),
    ):
        with pytest.raises(InputError, match=message):
            bench(ENV, out=out, **swept.call | {"vary": {}} | changes)
    report(out, metrics=["gini", "lead"], latex_columns=1, against="Greedy")
    assert contents(out / "runs") == runs
    assert "\\begin{table}\n" in (out / "leaderboard.tex").read_text("utf-8")
    assert "| Agent | Gini | Return vs Greedy |" in (out / "leaderboard.md").read_text("utf-8")


def test_a_report_of_no_runs_is_refused(tmp_path):
    with pytest.raises(InputError, match="holds no runs"):
        report(tmp_path)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("agent", "vary", "rows"),
    [
        ("mf", {"A.reward": [None, "relevance"]}, ["A", "A (reward=relevance)"]),
        ("mf", {"A.reward": ["adaptive"]}, ["A (reward=adaptive)"]),
        (LOGGER, {"A.prior": [2]}, ["A", "A (prior=2)"]),
        (LOGGER, {"A.prior": [1, None]}, ["A (prior=1)", "A (prior=none)"]),
        ("tests.offline.toy_agents:SlotMeans", {"A.data": ["log"]}, ["A (data=log)"]),
    ],
)
def test_a_varied_agent_has_its_default_row_once(agent, vary, rows):
    assert [entrant.label for entrant in entrants({"A": agent}, {}, vary)] == [*rows, "quota"]


def test_the_default_is_a_dozen_agents_and_all_is_every_one_that_can_play():
    assert len(with_ours(None)) <= 14
    assert with_ours(["all", "Mine=mf"]) == [*online_agents(), "Mine=mf"]
    rows = entrants(["maskable-ppo"], {}, {})
    plan = Plan([SYNTHETIC, synthetic("-Slate")], rows, 1, 100, {}, optional=online_agents())
    assert [job.key.env for job in plan.jobs() if job.key.agent == "maskable-ppo"] == [SYNTHETIC]


def test_a_weight_holds_on_every_leaderboard_of_another_varied_keyword(swept, tmp_path, no_report):
    call = {"seeds": 1, "steps": STEPS, "fairness_weight": 0.5, "vary": {"history": [2, 3]}}
    rows = bench(ENV, "quota", out=tmp_path, **call, **swept.keywords).results
    assert rows[["setting", "fairness_weight"]].values.tolist() == [["history=2", 0.5], ["history=3", 0.5]]


def test_a_varied_bound_draws_what_fairness_costs(swept, tmp_path, monkeypatch):
    drawn = {}
    monkeypatch.setattr("fairrec_gym.experiments.report.files.report_page", lambda *_: "")
    monkeypatch.setattr(
        "fairrec_gym.experiments.report.files.write_figures", lambda _, part: drawn.update(part.curves)
    )
    call = {"out": tmp_path, "seeds": 1, "steps": STEPS, **swept.keywords}
    rows = bench(ENV, "mf", vary={"bound": [0.2, 0.9]}, **call).results
    assert rows.query("missed_bound")[["agent", "bound"]].values.tolist() == [["mf", 0.2]]
    assert (tmp_path / "leaderboard.md").read_text("utf-8").count("| mf (broke the bound) |") == 1
    curves = drawn["bound"]
    with plain_look():
        plot = varied(curves[0].points[0].board, curves)
    assert plot.data.query("agent == 'mf'")["cost"].tolist() == rows.query("agent == 'mf'")["cost"].tolist()
    assert [axes.get_ylabel() for axes in plot.figure.axes] == ["Precision", "Precision"]
    assert not plot.figure.axes[0].texts  # Neither agent moves, so its labels would cover each other.
    assert len(bench(ENV, "mf", bound=0.9, **call).results) == len(rows)


def test_a_plan_may_score_validation_users_of_later_worlds(tmp_path, monkeypatch):
    in_this_process(monkeypatch)
    plan = Plan([ENV], [Entrant("mf", "mf")], 1, STEPS, write_market(tmp_path))
    dev, folder = replace(plan, dev=True), SweepFolder(tmp_path / "out", "bench", ())
    assert not complete(folder, dev, dev.jobs(), 1, None)
    (run,) = folder.records()
    trained = fairrec_gym.train("mf", ENV, steps=STEPS, seed=100, world_seed=100, **plan.keywords)
    assert run.summary == pytest.approx(trained.evaluate("validation").summary, nan_ok=True)
    with pytest.raises(InputError, match="scored_users='validation', and this sweep has scored_users='test'"):
        complete(folder, plan, plan.jobs(), 1, None)


@pytest.mark.slow
def test_a_sweep_for_tuning_says_what_it_is(tmp_path, monkeypatch, no_figures):
    in_this_process(monkeypatch)
    call = {"out": tmp_path / "out", "steps": STEPS, "dev": True, **write_market(tmp_path)}
    done = bench(ENV, "quota", **call)
    assert done.results["seed"].tolist() == [100, 101, 102]
    for name in ("leaderboard.md", "leaderboard.tex", "report.html"):
        assert "is for choosing settings, and is no result" in (tmp_path / "out" / name).read_text("utf-8")
    assert f"--seeds 3 --steps {STEPS} --dev" in done.report.read_text("utf-8")
    with pytest.raises(InputError, match="published rows are of test users"):
        bench(ENV, "quota", published=True, **call)
