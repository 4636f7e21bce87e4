import json

import pandas as pd
import pytest
from typer.testing import CliRunner

from fairrec_gym.cli import app
from fairrec_gym.envs.scenario import visible
from fairrec_gym.errors import InputError
from fairrec_gym.experiments.plan import Entrant, Plan
from fairrec_gym.experiments.sweep import SweepFolder, complete
from fairrec_gym.harness.metrics import ufg
from fairrec_gym.papers import a2fair
from fairrec_gym.papers.a2fair_tables import MISPRINTS, PRINTED, a2fair_tables
from tests.experiments.report.made_up import results, runs
from tests.experiments.sweeps import ENV, contents, in_this_process, write_market


def test_each_ablation_differs_from_a2fair_in_one_thing(tmp_path):
    keywords = write_market(tmp_path) | a2fair.KEYWORDS
    variants = [entrant for entrant in a2fair.ENTRANTS.values() if entrant.agent == "a2fair"]
    jobs = Plan([ENV], variants, 2, 100, keywords).jobs()
    world = visible(ENV, world_seed=1, **keywords)
    mean_eta = sum(world.diversity[user] for user in world.splits["train"]) / len(world.splits["train"])
    plain = next(job.keywords for job in jobs if (job.key.label, job.key.seed) == ("a2fair", 1))
    apart = {
        job.key.label: dict(job.keywords.items() - plain.items()) | job.key.options
        for job in jobs
        if job.key.seed == 1
    }
    assert apart == {
        "a2fair": {},
        "a2fair-relevance": {"reward": "relevance"},
        "a2fair-fairness": {"reward": "fairness"},
        "a2fair-no-user": {"use_user": False},
        "a2fair-fairrec-reward": {"reward": "fairrec"},
        "a2fair-constant": {"fairness_weight": pytest.approx(mean_eta, rel=1e-5)},
    }


def test_runs_whose_keywords_depend_on_their_world_are_resumed(tmp_path, monkeypatch):
    in_this_process(monkeypatch)
    plan = Plan(
        [ENV],
        [Entrant("constant", "random", keywords=a2fair.constant_weight)],
        2,
        100,
        write_market(tmp_path),
    )
    folder, jobs = SweepFolder(tmp_path / "out", "bench", ()), plan.jobs()
    assert jobs[0].key.agent_keywords != jobs[1].key.agent_keywords
    assert not complete(folder, plan, jobs, 1, None)
    before = contents(folder.path)
    assert not complete(folder, plan, jobs, 1, None)
    assert contents(folder.path) == before


def test_the_papers_ufg_follows_from_its_other_figures_but_for_the_misprint():
    scores = PRINTED.dropna(subset="ufg").itertuples()
    odd = {
        row.Index for row in scores if row.ufg != pytest.approx(ufg(row.propfair, row.precision), rel=0.07)
    }
    assert odd == MISPRINTS


def test_tables_set_our_figures_beside_the_papers():
    rows = results(
        runs("a2fair", [5, 7], precision=[0.88, 0.66]),
        runs("a2fair-no-user", [4, 6], precision=[0.8, 0.6]),
        runs("a2fair-constant", [5.5, 6], precision=[0.88, 0.6]),
        runs("most-popular", [1, 1]),
        runs("quota", [1, 1]),
    )
    fits = pd.DataFrame({"env": "FairRec-ML1M-v0", "pmf": [0.4, 0.4], "bpmf": 0.3})
    tables = a2fair_tables(rows, fits)
    assert tables["1"].rows[1] == ["ml-1m", "BPMF", "0.300 ± 0.000", "0.448"]
    assert [row[1] for row in tables["2"].rows] == ["adaptive"]
    assert [row[1::2] for row in tables["3"].rows] == [
        ["most-popular", "0.767", "0.863", "0.698"],
        ["a2fair", "0.891", "0.887", "8.138"],
        ["quota", "", "", ""],
    ]
    assert "give 3.70" in tables["3"].notes[1]
    assert [row[2:4] for row in tables["4"].rows] == [["+10.0 ± 0.0% *", "+3.5%"], ["+5.0 ± 63.5%", ""]]
    assert [row[2] for row in tables["5"].rows] == ["+1.000 ± 0.000 *", "+0.250 ± 9.530"]


@pytest.mark.slow
def test_the_command_plays_the_published_protocol_and_resumes(tmp_path):
    words = ["reproduce", "a2fair", "--datasets", "synthetic", "--agents", "most-popular", "--seeds", "1"]
    words += ["--out", str(tmp_path), "--json"]
    first = json.loads(CliRunner().invoke(app, words, catch_exceptions=False).stdout)
    assert [(run["agent"], run["protocol"]) for run in first["runs"]] == [("most-popular", "published")]
    assert 0 < first["fits"][0]["bpmf"] < 0.6
    assert f"| synthetic | most-popular | {first['runs'][0]['precision']:.3f} |" in (
        tmp_path / "tables.md"
    ).read_text("utf-8")
    kept = contents(tmp_path / "runs")
    assert json.loads(CliRunner().invoke(app, words, catch_exceptions=False).stdout) == first
    assert contents(tmp_path / "runs") == kept


@pytest.mark.parametrize("wrong", [{"datasets": ["ml-2m"]}, {"agents": ["ppo"]}])
def test_unknown_names_are_refused(tmp_path, wrong):
    with pytest.raises(InputError, match="is not known"):
        a2fair.reproduce(out=tmp_path, **wrong)
