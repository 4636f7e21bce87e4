import runpy
from pathlib import Path

import pandas as pd
import pytest

from fairrec_gym.errors import InputError
from fairrec_gym.records.storage import write_csv
from tests.experiments.report.made_up import results, runs

ROOT = Path(__file__).parents[1]
SCRIPT = runpy.run_path(str(ROOT / "benchmarks/tables.py"))
refresh = SCRIPT["refresh"]

BOARD = "leaderboard leaderboard FairRec-ML1M-v0"


def save(root, name, rows):
    write_csv(root / "benchmarks/results" / f"{name}.csv", rows)


def readme(root, name, after=""):
    (root / "README.md").write_text(f"Before\n<!-- table {name} -->\n<!-- end -->\n{after}", encoding="utf-8")
    return root / "README.md"


@pytest.fixture
def root(tmp_path):
    save(tmp_path, "leaderboard", results(runs("quota", [1, 3]), runs("a", [2, 4]), runs("b", [0, 0])))
    return tmp_path


@pytest.mark.slow
def test_the_docs_are_up_to_date():
    assert refresh(ROOT, check=True) == []


def test_tables_and_the_picture_follow_the_rows(root):
    rest = "![](docs/images/leaderboard.png)\n<!-- table ile -->\ntheirs\n<!-- end -->\n"
    page = readme(root, f"{BOARD} agents=a,quota metrics=return", rest)
    both, blank = [page, root / "docs/images/leaderboard.png"], page.read_bytes()
    assert refresh(root, check=True) == both
    assert page.read_bytes() == blank
    assert refresh(root, check=False) == both
    rows = "| a | **3.000 ± 12.706** | +1.000 ± 0.000 | 0.500 |\n| quota | 2.000 ± 12.706 |  | 0.500 |\n\n"
    assert rows + "Means over 2 worlds" in page.read_text("utf-8")
    assert "Bold marks" not in page.read_text("utf-8")  # The method says it once.
    assert page.read_text("utf-8").endswith("<!-- end -->\n" + rest)
    assert refresh(root, check=True) == []
    save(root, "leaderboard", results(runs("quota", [1, 3]), runs("a", [2, 5])))
    assert refresh(root, check=True) == both


def test_the_method_explains_bold_as_a_report_does(root):
    board = SCRIPT["find_board"](root, "leaderboard", "FairRec-ML1M-v0")
    [note] = [
        note for note in SCRIPT["leaderboard_table"](board).notes if "Bold marks a column's best" in note
    ]
    assert note in (ROOT / "docs/results/leaderboards.md").read_text("utf-8")


def test_a_table_of_the_reproduction(root):
    save(root, "a2fair", runs("drr", [1], precision=0.25))
    save(root, "a2fair-fit", pd.DataFrame([{"env": "FairRec-ML1M-v0", "seed": 0, "pmf": 0.5, "bpmf": 0.4}]))
    page = readme(root, "a2fair 3")
    refresh(root, check=False)
    assert "| ml-1m | drr | 0.250 | 0.784 |" in page.read_text("utf-8")


@pytest.mark.parametrize(
    ("name", "after", "message"),
    [
        (f"{BOARD} agents=c", "", "agent='c' is not known"),
        (f"{BOARD} agent=a", "", "names no table"),
        ("leaderboard leaderboard FairRec-Coat-v0", "", "no rows of FairRec-Coat-v0"),
        ("a2fair 3", "", "a2fair.csv is missing"),
        (BOARD, f"<!-- table {BOARD} -->\nprose\n<!-- table ile -->\n<!-- end -->\n", "without its"),
    ],
)
def test_a_bad_marker_is_refused_and_changes_nothing(root, name, after, message):
    before = readme(root, name, after).read_bytes()
    with pytest.raises(InputError, match=message):
        refresh(root, check=False)
    assert (root / "README.md").read_bytes() == before


@pytest.mark.parametrize(
    ("second", "message"), [(runs("a", [1]), "a run twice"), (runs("b", [1], steps=5), "steps")]
)
def test_rows_that_do_not_belong_together_are_refused(root, second, message):
    save(root, "leaderboard", results(runs("a", [1]), second))
    readme(root, BOARD)
    with pytest.raises(InputError, match=message):
        refresh(root, check=True)


def test_imported_rows_replace_their_agents_and_those_of_other_worlds(tmp_path):
    old = results(runs("quota", [1], world="w"), runs("ppo", [2], world="w"), runs("mf", [3], world="old"))
    save(tmp_path, "leaderboard", results(old, runs("mf", [4], env="other", world="old")))
    write_csv(tmp_path / "runs/leaderboard/results.csv", runs("quota", [5], world="w"))
    SCRIPT["import_rows"](tmp_path, tmp_path / "runs/leaderboard")
    rows = SCRIPT["read_rows"](tmp_path, "leaderboard")
    assert rows[["agent", "return"]].values.tolist() == [["ppo", 2], ["quota", 5], ["mf", 4]]
