"""What each release played is played still, and what it stored opens whole."""

import json
import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

import envs_registry
import fairrec_gym
from fairrec_gym.agents import A2Fair
from fairrec_gym.audit.report import audit_tables
from fairrec_gym.audit.world import AUDIT_FILES
from fairrec_gym.cli import app
from fairrec_gym.records.migrations import is_same_world
from tests.released import record
from tests.released.record import RELEASES

pytestmark = pytest.mark.filterwarnings("ignore:This world has only", "ignore:.*Overriding environment")

HERE = Path(__file__).parent
EXPECTED = {version: json.loads((HERE / version / "expected.json").read_bytes()) for version in RELEASES}
TABLES = {"paper": ["a2fair.csv", "a2fair-fit.csv"], "logged": [], "audit": []}
REPORTED = [("0.1.0", "sweep"), ("0.1.0", "click-sweep"), ("0.2.0", "varied-sweep")]
first_release = pytest.mark.parametrize("version", ["0.1.0"])


def each(part):
    cases = [(version, name) for version, release in RELEASES.items() for name in getattr(release, part)]
    return pytest.mark.parametrize(("version", "name"), cases)


def fairrec(line):
    assert CliRunner().invoke(app, line.split(), catch_exceptions=False).exit_code == 0


@pytest.fixture
def modules(tmp_path, monkeypatch):
    for module in HERE.glob("released_*.py"):
        shutil.copy(module, tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    yield
    for module in HERE.glob("released_*.py"):
        sys.modules.pop(module.stem, None)


@pytest.fixture
def desk(version, tmp_path, modules):
    """The user's folder, moved to another place: what was stored, their logs and their code."""
    shutil.copytree(HERE / version, tmp_path, dirs_exist_ok=True)
    return record.write_files()


def trajectories():
    for version, release in RELEASES.items():
        for name, (env_id, keywords) in release.variants.items():
            dataset = envs_registry.PRESETS.get(env_id, {}).get("dataset")
            real = dataset not in (None, "synthetic", "custom")
            compiles = "released_task" in f"{env_id} {keywords}"
            marks = [pytest.mark.data] * real + [pytest.mark.slow] * (real or compiles)
            yield pytest.param(version, name, real and dataset, marks=marks, id=f"{version}-{name}")


@pytest.mark.parametrize(("version", "name", "dataset"), list(trajectories()))
def test_the_world_and_the_trajectory_are_the_released_ones(version, name, dataset, modules, request):
    env_id, keywords = RELEASES[version].variants[name]
    if dataset:
        request.getfixturevalue("real_data")(dataset)
    if "ratings" in keywords:
        record.write_files()
    played, expected = record.trajectory(version, env_id, keywords), EXPECTED[version]["trajectories"][name]
    sums = {part: pytest.approx(expected[part], rel=1e-5) for part in ("rewards", "observations")}
    # A world with a user's part has a second name, which does not change with that part's comments.
    assert is_same_world(expected["world"], fairrec_gym.visible(env_id, **keywords).fingerprint)
    if "released_task" in f"{env_id} {keywords}":
        sums["world"] = played["world"]
    assert played == expected | sums


@each("runs")
def test_a_run_folder_gives_its_score(version, name, desk):
    keywords = record.with_frame(RELEASES[version].runs[name][3], desk)
    moved = {key: keywords[key] for key in ("ratings", "user_groups") if key in keywords}
    result = fairrec_gym.load_run(f"runs/{name}", **moved).evaluate()
    assert result.summary["return"] == pytest.approx(EXPECTED[version]["returns"][name])
    assert (result.user_groups is not None) == ("user_groups" in moved)


@first_release
def test_a_run_on_a_data_frame_asks_for_it(desk):
    with pytest.raises(fairrec_gym.InputError, match="Pass ratings= again"):
        fairrec_gym.load_run("runs/frame")


@pytest.mark.parametrize("version", RELEASES)
def test_a_saved_model_gives_its_score(version, desk):
    ratings = RELEASES[version].model["ratings"]
    result = fairrec_gym.evaluate(A2Fair.load("model.zip"), record.CUSTOM, ratings=ratings)
    assert result.summary["return"] == pytest.approx(EXPECTED[version]["returns"]["model"])


@pytest.mark.parametrize(
    ("version", "out", "table"),
    [
        (version, out, table)
        for version, release in RELEASES.items()
        for out in release.commands
        for table in TABLES.get(out, ["results.csv"])
    ],
)
def test_a_folder_of_results_is_read_and_no_run_is_made_again(version, out, table, desk, no_report):
    before = pd.read_csv(Path(out, table)).rename(columns={"ceiling": "reads_hidden"})
    # Not pinned, since 0.3.0 had them wrong: the group spread, and Launch's gaps between users.
    wrong = "group_spread|_eta$" if out == "launch-sweep" else "group_spread"
    before = before.drop(columns=before.filter(regex=wrong).columns)
    Path(out, table).unlink()
    # Their commands would be refused, since today's defaults or checks are not those that they had.
    fairrec(
        f"report {out}" if (version, out) in REPORTED else f"{RELEASES[version].commands[out]} --out {out}"
    )
    # The seconds are among the columns, and would differ in a run that was made again.
    pd.testing.assert_frame_equal(pd.read_csv(Path(out, table))[before.columns], before)


@first_release
@pytest.mark.parametrize(
    ("out", "message"),
    [
        ("click-sweep", "rare_items='parabola', and this sweep has rare_items=None"),
        ("sweep", "another version of fairrec-gym, released_agent"),
    ],
)
def test_no_new_run_is_averaged_with_those_of_another_rule(version, out, message, desk):
    with pytest.raises(fairrec_gym.InputError, match=message):
        fairrec(f"{RELEASES[version].commands[out]} --seeds 2 --out {out}")


@first_release
@pytest.mark.slow
def test_a_report_is_made_without_the_agents_code(desk):
    Path("released_agent.py").unlink()
    fairrec("report sweep --metrics gini")
    assert "| Agent | Gini |" in Path("sweep/leaderboard.md").read_text("utf-8")
    assert "released_agent:Means" in Path("sweep/report.html").read_text("utf-8")
    learning = pd.read_csv(f"sweep/figures/{record.SYNTHETIC}/learning.csv")
    assert learning.query("agent == 'released_agent:Means'")["steps"].max() == 640


@first_release
@pytest.mark.slow
def test_a_newer_release_adds_an_agent_to_a_folder(version, desk, no_report):
    line = RELEASES[version].commands["sweep"].replace("released_agent:Means", "Greedy=mf")
    fairrec(f"{line} --out sweep")
    versions = pd.read_csv("sweep/results.csv").set_index("agent")["version"]
    assert (versions["Greedy"], versions["quota"]) == (fairrec_gym.__version__, version)


@pytest.mark.parametrize(
    ("version", "out", "ledger"),
    [(version, out, ledger) for version, release in RELEASES.items() for out, _, ledger in release.served],
)
@pytest.mark.slow
def test_a_served_folder_and_its_ledger_go_on(version, out, ledger, desk):
    known = record.served(version, fairrec_gym.Recommender(out, ledger=ledger))
    expected = EXPECTED[version][out]
    if (version, out) == ("0.3.0", "served"):  # That release put new items first. The same items are left.
        assert sorted(known["left for zoe"]) == sorted(expected["left for zoe"])
        expected = expected | {name: known[name] for name in ("zoe", "left for zoe")}
    assert known == expected


@pytest.mark.parametrize("version", ["0.3.0"])
def test_a_forgotten_user_stays_unknown_and_a_save_purges_their_plain_digest(desk):
    user = fairrec_gym.Recommender("served").visible.user_ids[0]
    [digest] = json.loads(Path("ledger.json").read_bytes())["forgotten"]
    for _ in range(2):
        recommender = fairrec_gym.Recommender("served", ledger="ledger.json")
        with pytest.raises(fairrec_gym.InputError, match="add_ratings"):
            recommender.recommend(user)
        recommender.save_ledger("ledger.json")
    assert digest not in Path("ledger.json").read_text()


@pytest.mark.parametrize("version", [name for name in RELEASES if "logged" in RELEASES[name].commands])
def test_a_logged_data_set_is_played_again(desk):
    from fairrec_gym.offline.estimate import estimate

    run = fairrec_gym.train("top-candidate", record.SYNTHETIC, horizon=4, candidates=5)
    assert estimate(run, "logged").episodes == 10


@pytest.mark.parametrize("version", RELEASES)
def test_an_audit_is_read_whole(version):
    (path,) = (HERE / version).glob("audit/*.json")
    stored, audit = json.loads(path.read_bytes()), AUDIT_FILES.read(path)
    assert audit.as_json() | {"format": stored["format"]} == {"transfer": None, "by_count": None} | stored
    (rates,) = (
        table for table in audit_tables(audit) if table.title.startswith("Cross-validated hit rate of")
    )
    assert rates.rows[0][2] == f"{stored['hit_rates'][0]['real']:.3f}"
